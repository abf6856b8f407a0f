package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// NamespaceLoadName is the name of the one NamespaceLoad of a namespace.
	NamespaceLoadName = "devices"
	// LabelDriverNamespace is on the chart's DeviceClasses, and names the namespace of the node driver's pods.
	LabelDriverNamespace = "kerf.dev/driver-namespace"
)

// NamespaceLoad says how busy the devices of one namespace are, for users who may not ask the nodes.
// kerf-controller keeps one in each namespace that holds devices, and `kubectl kerf top` shows it.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Collected,type=date,JSONPath=`.time`
type NamespaceLoad struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Time is when the figures were collected. They are not written again while they stay about the same.
	Time metav1.Time `json:"time"`
	// ValidUntil is when a controller that runs will long have written the object again. After it, the figures are stale.
	ValidUntil metav1.Time `json:"validUntil"`
	// Devices has an entry for each whole chip, partition and share that is allocated to a claim of the namespace.
	//
	// +kubebuilder:validation:MaxItems=1000
	Devices []HeldLoad `json:"devices,omitempty"`
	// Omitted counts the devices for which the list has no room.
	Omitted int32 `json:"omitted,omitempty"`
}

// NamespaceLoadList is a list of NamespaceLoads.
//
// +kubebuilder:object:root=true
type NamespaceLoadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NamespaceLoad `json:"items"`
}

// HeldLoad is what one claim has of one device, and how busy that is.
//
// +kubebuilder:object:generate=true
type HeldLoad struct {
	HeldDevice `json:",inline"`
	// Profile is that of a partition, "whole" or "pair". Like MemoryBytes, it is known only for a device that is published.
	Profile     string `json:"profile,omitempty"`
	MemoryBytes int64  `json:"memoryBytes,omitempty"`
	// ComputePercent is the cap of a share that has one.
	ComputePercent int64 `json:"computePercent,omitempty"`

	Load `json:",inline"`
	// IdleSince is absent while the device is busy, and where the hardware does not tell.
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
	// Problem says why the device has no reading.
	Problem LoadProblem `json:"problem,omitempty"`
}

// HeldDevice names what one claim has of one device.
type HeldDevice struct {
	Claim    string    `json:"claim"`
	ClaimUID types.UID `json:"claimUID"`
	Driver   string    `json:"driver"`
	Device   string    `json:"device"`
	ShareID  string    `json:"shareID,omitempty"`
}

// LoadProblem is why a chip or a device has no reading.
type LoadProblem string

const (
	// LoadNotPrepared is a device that its node has not prepared for the claim yet, or has released already.
	LoadNotPrepared LoadProblem = "NotPrepared"
	// LoadNoDriver is a node on which no pod of the node driver runs.
	LoadNoDriver LoadProblem = "NoDriver"
	// LoadNoAnswer is a node that could not be reached, or whose answer could not be read.
	LoadNoAnswer LoadProblem = "NoAnswer"
	// LoadNotServed is a node whose driver is of an older release, or has its readings switched off.
	LoadNotServed LoadProblem = "NotServed"
	// LoadStale is a chip of which its node has no recent reading.
	LoadStale LoadProblem = "Stale"
)
