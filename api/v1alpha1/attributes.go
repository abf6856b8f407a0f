package v1alpha1

// AttributeGroupFree is the attribute of a whole chip that says how many chips of its
// group of linked chips are idle, as far as the node knows. It changes with the order
// of the devices, some seconds after an allocation, so it suits only preferences.
const AttributeGroupFree = "groupFree"
