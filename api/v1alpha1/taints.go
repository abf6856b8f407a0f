package v1alpha1

// The keys of the taints that Kerf puts on devices. The value gives the cause.
const (
	// TaintUnhealthy marks every device of a chip that has a fault.
	TaintUnhealthy = "kerf.dev/unhealthy"
	// TaintWithheld marks a device that could not be prepared now.
	TaintWithheld = "kerf.dev/withheld"
)
