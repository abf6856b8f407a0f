package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TaintReserved keeps other pods out of the room that a Plan makes. Its value is the Plan's name.
// It is set on devices, where DeviceTaintRules are served, and on nodes for as long as that is not enough.
const TaintReserved = "kerf.dev/reserved"

// AnnotationReservedFor has, on the DeviceTaintRules of a Plan, the UID of the pod that waits.
const AnnotationReservedFor = "kerf.dev/reserved-for"

// Plan makes room for one waiting pod by evicting others. Only kerf-controller writes Plans. Deleting one withdraws it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.pod.namespace`
// +kubebuilder:printcolumn:name=Pod,type=string,JSONPath=`.spec.pod.name`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.room.node`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expires`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Plan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a plan cannot be changed; delete it to withdraw it"
	Spec   PlanSpec   `json:"spec"`
	Status PlanStatus `json:"status,omitempty"`
}

// PlanList is a list of Plans.
//
// +kubebuilder:object:root=true
type PlanList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Plan `json:"items"`
}

// PlanSpec is what a Plan does.
//
// +kubebuilder:object:generate=true
type PlanSpec struct {
	// Pod is the pod that waits.
	Pod PodReference `json:"pod"`
	// Priority is the pod's priority.
	Priority int32 `json:"priority,omitempty"`
	// Room is what the pod can have after the evictions.
	Room Place `json:"room"`
	// Evictions are the pods that must leave. There are none if the plan only holds the room that other pods are leaving.
	Evictions []Eviction `json:"evictions,omitempty"`
	// After names the earlier plans on the same nodes that this plan takes as done. It evicts only after they have.
	After []string `json:"after,omitempty"`
	// Expires is when the plan is withdrawn, if it has not finished. It allows for the grace periods of the pods that leave.
	Expires metav1.Time `json:"expires"`
	// DryRun marks a plan that is only reported.
	DryRun bool `json:"dryRun,omitempty"`
}

// PodReference names one pod, and not a later pod of the same name.
type PodReference struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Place is some devices of one node.
//
// +kubebuilder:object:generate=true
type Place struct {
	Node    string            `json:"node"`
	Devices []DeviceReference `json:"devices"`
}

// DeviceReference names a device of a ResourceSlice, or a share of one.
//
// +kubebuilder:object:generate=true
type DeviceReference struct {
	Driver string `json:"driver"`
	Pool   string `json:"pool"`
	Device string `json:"device"`
	// Share is what a share consumes of each of the device's capacities.
	Share map[string]int64 `json:"share,omitempty"`
}

// Eviction is a pod that must leave.
//
// +kubebuilder:object:generate=true
type Eviction struct {
	Pod  PodReference `json:"pod"`
	Kind EvictionKind `json:"kind"`
	// Controller is the UID of the pod's controller, by which a replacement is recognized.
	Controller types.UID `json:"controller,omitempty"`
	// Destination is kept for the replacement of a pod that is moved.
	Destination *Place `json:"destination,omitempty"`
}

// EvictionKind is why a pod may be evicted.
//
// +kubebuilder:validation:Enum=Preempt;Move
type EvictionKind string

const (
	// EvictionPreempt ends a pod of lower priority.
	EvictionPreempt EvictionKind = "Preempt"
	// EvictionMove ends a movable pod whose replacement has a destination.
	EvictionMove EvictionKind = "Move"
)

// PlanStatus is how far a Plan has come.
//
// +kubebuilder:object:generate=true
type PlanStatus struct {
	// Phase is empty until the room is reserved.
	Phase PlanPhase `json:"phase,omitempty"`
	// Since is when the phase began.
	Since metav1.MicroTime `json:"since,omitempty,omitzero"`
	// Message says what the plan waits for, or how it ended.
	Message string `json:"message,omitempty"`
	// EvictionsBegan stays true once the plan has reached the phase Evicting.
	EvictionsBegan bool `json:"evictionsBegan,omitempty"`
	// ClosedNodes are the nodes that the plan keeps tainted.
	ClosedNodes []string `json:"closedNodes,omitempty"`
	// ClosedAt is when the last of ClosedNodes was tainted.
	ClosedAt metav1.MicroTime `json:"closedAt,omitempty,omitzero"`
	// AdmittedAt is when a pod was last let in.
	AdmittedAt metav1.MicroTime `json:"admittedAt,omitempty,omitzero"`
	// Refused is the UID of the pod that could not be evicted or would not be replaced, if the plan was withdrawn for that.
	Refused types.UID `json:"refused,omitempty"`
	// DisplacedBy names the plan of higher priority for which this plan was withdrawn, if any.
	DisplacedBy string `json:"displacedBy,omitempty"`
}

// PlanPhase is a step of a Plan.
//
// +kubebuilder:validation:Enum=Reserved;Evicting;Releasing;Placing;Replacing;Succeeded;Withdrawn;Expired;Proposed
type PlanPhase string

// The phases of a live plan, in order.
const (
	// PlanReserved has set its taints, and gives the scheduler time to see them.
	PlanReserved PlanPhase = "Reserved"
	// PlanEvicting has been checked again, and evicts.
	PlanEvicting PlanPhase = "Evicting"
	// PlanReleasing waits for the evicted pods to release their devices.
	PlanReleasing PlanPhase = "Releasing"
	// PlanPlacing lets the waiting pod into the room.
	PlanPlacing PlanPhase = "Placing"
	// PlanReplacing lets the replacements of moved pods into their destinations.
	PlanReplacing PlanPhase = "Replacing"
)

// The phases of a finished plan.
const (
	// PlanSucceeded has seen the waiting pod scheduled.
	PlanSucceeded PlanPhase = "Succeeded"
	// PlanWithdrawn was overtaken by a change in the cluster.
	PlanWithdrawn PlanPhase = "Withdrawn"
	// PlanExpired ran out of time.
	PlanExpired PlanPhase = "Expired"
	// PlanProposed is a dry run that has been reported.
	PlanProposed PlanPhase = "Proposed"
)

// Finished reports whether the plan will do nothing more.
func (p *Plan) Finished() bool {
	phase := p.Status.Phase
	return phase == PlanSucceeded || phase == PlanWithdrawn || phase == PlanExpired || phase == PlanProposed
}
