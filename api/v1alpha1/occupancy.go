package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Occupancy says which devices are taken, and not by whom. It stands in for the claims, pods, Nodes and DeviceTaintRules
// that a tenant may not read. kerf-controller spreads the cluster over several of these objects, and overwrites any change.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type Occupancy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Shards is how many Occupancies describe the cluster together.
	Shards int `json:"shards"`
	// Lease is the controller's. While nobody renews that Lease, the object may be out of date.
	Lease LeaseReference `json:"lease"`

	Nodes  []NodeOccupancy `json:"nodes,omitempty"`
	Pools  []PoolOccupancy `json:"pools,omitempty"`
	Taints []RuleTaint     `json:"taints,omitempty"`
}

// OccupancyList is a list of Occupancies.
//
// +kubebuilder:object:root=true
type OccupancyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Occupancy `json:"items"`
}

// LeaseReference names a Lease.
type LeaseReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// NodeOccupancy is what decides whether a pod may run on a node. A value of a label or of a taint that is the name of a
// namespace is replaced by its digest. A node that cannot serve any device has only its name, and the taints of a node that is not ready.
//
// +kubebuilder:object:generate=true
type NodeOccupancy struct {
	Name          string              `json:"name"`
	Labels        map[string]string   `json:"labels,omitempty"`
	Taints        []Taint             `json:"taints,omitempty"`
	Unschedulable bool                `json:"unschedulable,omitempty"`
	Allocatable   corev1.ResourceList `json:"allocatable,omitempty"`
	// Available is what the node's pods leave of its CPU, its memory and its number of pods.
	Available corev1.ResourceList `json:"available,omitempty"`
}

// Taint is the taint of a node or of a device.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// PoolOccupancy is what claims hold of one resource pool.
//
// +kubebuilder:object:generate=true
type PoolOccupancy struct {
	Driver string `json:"driver"`
	Name   string `json:"name"`
	// Devices are those that a claim has to itself.
	Devices []string         `json:"devices,omitempty"`
	Shares  []ShareOccupancy `json:"shares,omitempty"`
}

// ShareOccupancy is one share of a device.
//
// +kubebuilder:object:generate=true
type ShareOccupancy struct {
	Device string `json:"device"`
	// Digest is that of the share's ID, by which a tenant recognizes a share of its own.
	Digest   string                                          `json:"digest"`
	Consumed map[resourceapi.QualifiedName]resource.Quantity `json:"consumed,omitempty"`
}

// RuleTaint is a taint that DeviceTaintRules put on devices. An empty Driver, Pool or Devices selects all.
//
// +kubebuilder:object:generate=true
type RuleTaint struct {
	Taint   `json:",inline"`
	Driver  string   `json:"driver,omitempty"`
	Pool    string   `json:"pool,omitempty"`
	Devices []string `json:"devices,omitempty"`
	// Chip is the chip that a cordon is for.
	Chip string `json:"chip,omitempty"`
	// ReservedFor is the digest of the UID of the pod for which a plan keeps the devices.
	ReservedFor string `json:"reservedFor,omitempty"`
}
