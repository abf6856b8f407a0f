package defrag

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// Pending is what the plans that are under way have yet to do.
type Pending struct {
	// Victims are the active pods that the plans will evict.
	Victims sets.Set[*cluster.Pod]
	// Devices are what the plans keep for their pods and for replacements.
	Devices []*cluster.Device
	// Arrivals are the pods for which the devices are kept. A moved pod stands for its replacement.
	Arrivals []fit.Placement
}

// Stays reports whether a pod is neither ending nor a victim.
func (p Pending) Stays(pod *cluster.Pod) bool { return pod.Active() && !p.Victims.Has(pod) }

// Unclaimed returns those of the kept devices that have not been allocated to a pod that stays.
func (p Pending) Unclaimed() []*cluster.Device {
	stays := func(claim *cluster.Claim) bool { return slices.ContainsFunc(claim.Pods, p.Stays) }
	return cluster.FilterDevices(p.Devices, func(d *cluster.Device) bool { return !slices.ContainsFunc(d.Holders, stays) })
}

// reservedToleration lets a search see the devices that plans withhold. Pending says which of those are spoken for.
var reservedToleration = resourceapi.DeviceToleration{Key: v1alpha1.TaintReserved, Operator: resourceapi.DeviceTolerationOpExists}

// withReservedToleration returns copies of claims in which each request has reservedToleration.
func withReservedToleration(claims []*resourceapi.ResourceClaim) (copies []*resourceapi.ResourceClaim) {
	for _, claim := range claims {
		claim = claim.DeepCopy()
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil {
				request.Exactly.Tolerations = append(request.Exactly.Tolerations, reservedToleration)
			}
			for i := range request.FirstAvailable {
				request.FirstAvailable[i].Tolerations = append(request.FirstAvailable[i].Tolerations, reservedToleration)
			}
		}
		copies = append(copies, claim)
	}
	return copies
}

// anticipate changes the cluster into what the search should reckon with, until the returned function is called:
// the pending victims are ending, the kept devices are taken, and the pods that are overdue in ending stay.
func (r *roomRequest) anticipate() (undo func()) {
	var undos []func()
	setDeletion := func(pod *cluster.Pod, deletion *metav1.Time) {
		stored, changed := pod.Pod, *pod.Pod
		changed.DeletionTimestamp, pod.Pod = deletion, &changed
		undos = append(undos, func() { pod.Pod = stored })
	}
	r.overdue = sets.New(r.cluster.Pods(func(pod *cluster.Pod) bool {
		deletion, patience := pod.DeletionTimestamp, r.policy.OverdueAfter
		return patience > 0 && deletion != nil && !pod.Ended() && pod.Spec.NodeName != "" && r.policy.Now.Sub(deletion.Time) > patience
	})...)
	for pod := range r.overdue {
		setDeletion(pod, nil)
	}
	for _, d := range r.policy.Pending.Unclaimed() {
		d.Node.FreeCounters.Consume(d)
		undos = append(undos, func() { d.Node.FreeCounters.Release(d) })
	}
	r.budgets = slices.Clone(r.budgets)
	for pod := range r.policy.Pending.Victims {
		setDeletion(pod, &metav1.Time{Time: r.policy.Now})
		for i, budget := range r.budgets {
			if covers(budget, pod) {
				r.budgets[i] = budget.DeepCopy()
				r.budgets[i].Status.DisruptionsAllowed--
			}
		}
	}
	return func() {
		for _, undo := range slices.Backward(undos) {
			undo()
		}
	}
}
