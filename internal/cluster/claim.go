package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Claim is a ResourceClaim with its pods and its devices.
type Claim struct {
	*resourceapi.ResourceClaim
	// Pods are the pods that refer to the claim.
	Pods []*Pod
	// AllocatedDevices are those devices of the claim's allocation that a node publishes.
	AllocatedDevices []*Device
	// HeldDevices are what the claim keeps from others: all AllocatedDevices but those for admin access,
	// with the claim's shares in place of the devices that it shares.
	HeldDevices []*Device

	anonymous bool
}

func (c *Claim) String() string {
	if c.Anonymous() {
		return AnotherNamespace
	}
	return c.Namespace + "/" + c.Name
}

// Results returns the devices of the claim's allocation, or nil if the claim is not allocated.
func (c *Claim) Results() []resourceapi.DeviceRequestAllocationResult {
	if c.Status.Allocation == nil {
		return nil
	}
	return c.Status.Allocation.Devices.Results
}

// Counts reports whether an allocated device counts as held in quotas, usage and load, given the DRA
// drivers whose devices do. A device for admin access does not, since it stays free for others.
func Counts(result resourceapi.DeviceRequestAllocationResult, drivers []string) bool {
	return slices.Contains(drivers, result.Driver) && !ptr.Deref(result.AdminAccess, false)
}

// Phase is how far a claim has come.
type Phase string

// The phases, in order.
const (
	Pending   Phase = "Pending"
	Allocated Phase = "Allocated"
	Ready     Phase = "Ready"
	Failed    Phase = "Failed"
	Releasing Phase = "Releasing"
)

// Phase returns the claim's phase.
func (c *Claim) Phase() Phase {
	switch {
	case c.Status.Allocation == nil:
		return Pending
	case c.releasing():
		return Releasing
	case c.Failure() != nil:
		return Failed
	case c.prepared():
		return Ready
	}
	return Allocated
}

// releasing reports whether the claim is about to give up its devices.
func (c *Claim) releasing() bool {
	if len(c.Pods) == 0 {
		return c.DeletionTimestamp != nil
	}
	return !slices.ContainsFunc(c.Pods, (*Pod).Active)
}

// prepared reports whether the node has prepared all of the claim's devices.
func (c *Claim) prepared() bool {
	ready := 0
	for _, status := range c.Status.Devices {
		if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) {
			ready++
		}
	}
	// Drivers other than Kerf report no status, but a pod runs only once its claims are prepared.
	running := slices.ContainsFunc(c.Pods, func(p *Pod) bool { return p.Status.Phase == corev1.PodRunning })
	return running || ready >= len(c.Results())
}

// Failure is why a claim's device does not work.
type Failure struct {
	// Reason is one of the reasons of v1alpha1.ConditionReady.
	Reason, Message string
}

// Failure returns what is wrong with an allocated claim, or nil. A fault of the chip takes precedence, since a fault
// explains any other failure. An unhealthy taint counts as a fault too, because the driver may not have written the
// claim's status yet.
func (c *Claim) Failure() *Failure {
	var first *Failure
	for _, status := range c.Status.Devices {
		condition := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		if condition == nil || condition.Status != metav1.ConditionFalse {
			continue
		}
		failure := &Failure{Reason: condition.Reason, Message: condition.Message}
		if failure.Reason == v1alpha1.ReasonUnhealthy {
			return failure
		}
		if first == nil {
			first = failure
		}
	}
	for _, d := range c.AllocatedDevices {
		for _, taint := range d.UntoleratedTaints(nil) {
			if taint.IsFault() {
				return &Failure{Reason: v1alpha1.ReasonUnhealthy, Message: fmt.Sprintf("%s has the taint %s", d.DisplayName(), taint)}
			}
		}
	}
	return first
}
