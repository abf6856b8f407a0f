package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Pod is a pod with those of its claims that exist.
type Pod struct {
	*corev1.Pod
	Claims []*Claim

	// requests is the result of Requests for a pod that has been charged to its node, and otherwise zero.
	requests Resources
}

func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

// Ended reports whether the pod has succeeded or failed, and so will not run again.
func (p *Pod) Ended() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod has not ended and is not being deleted.
func (p *Pod) Active() bool { return !p.Ended() && p.DeletionTimestamp == nil }

// WaitsForNode reports whether the pod is active and not scheduled yet.
func (p *Pod) WaitsForNode() bool { return p.Active() && p.Spec.NodeName == "" }

// Priority returns the pod's priority, which is 0 without a PriorityClass.
func (p *Pod) Priority() int32 { return ptr.Deref(p.Spec.Priority, 0) }

// HeldDevices returns the devices that the pod's claims hold.
func (p *Pod) HeldDevices() (devices []*Device) {
	for _, claim := range p.Claims {
		devices = append(devices, claim.HeldDevices...)
	}
	return devices
}

// Condition returns one of the pod's conditions, or the zero value.
func (p *Pod) Condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range p.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}
