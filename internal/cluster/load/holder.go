package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// Holder is a pod or a namespace, with the devices that it holds.
type Holder struct {
	Namespace string `json:"namespace"`
	// Pod is absent for a namespace, and for a claim that no pod uses.
	Pod string `json:"pod,omitempty"`
	Total
	Devices []Holding `json:"devices"`
}

// holderKey has a claim only if the claim has no pod.
type holderKey struct{ namespace, pod, claim string }

// ByPod returns a holder for each pod, and for each claim without one. A claim that pods share is under each of them.
func ByPod(c *cluster.Cluster, holdings []Holding) []Holder {
	groups := map[holderKey][]Holding{}
	for _, h := range holdings {
		for _, pod := range h.Pods {
			key := holderKey{namespace: h.Namespace, pod: pod}
			groups[key] = append(groups[key], heldBy(c.Pod(h.Namespace, pod), h))
		}
		if len(h.Pods) == 0 {
			key := holderKey{namespace: h.Namespace, claim: h.Claim}
			groups[key] = append(groups[key], h)
		}
	}
	return holders(groups)
}

// heldBy returns a holding as one pod has it. A pod that joins an idle claim has been idle only since its own start.
func heldBy(pod *cluster.Pod, h Holding) Holding {
	if pod != nil {
		h.idleAtMostSince(ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp))
	}
	return h
}

// ByNamespace returns a holder for each namespace. A claim that pods share counts once.
func ByNamespace(holdings []Holding) []Holder {
	groups := map[holderKey][]Holding{}
	for _, h := range holdings {
		key := holderKey{namespace: h.Namespace}
		groups[key] = append(groups[key], h)
	}
	return holders(groups)
}

func holders(groups map[holderKey][]Holding) (all []Holder) {
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b holderKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.claim, b.claim), cmp.Compare(a.pod, b.pod))
	}) {
		all = append(all, Holder{Namespace: key.namespace, Pod: key.pod, Total: totalOf(groups[key]), Devices: groups[key]})
	}
	return all
}

// Idle returns the holders of which no device has worked since the given time, the longest idle first.
// A holder is unjudged if none of its devices is known to have worked, and some do not tell.
func Idle(all []Holder, since time.Time) (idle, unjudged []Holder) {
	hasWorked := func(h Holding) bool {
		if h.IdleSince != nil {
			return h.IdleSince.After(since)
		}
		return h.UtilizationPercent != nil
	}
	for _, holder := range all {
		switch {
		case slices.ContainsFunc(holder.Devices, hasWorked):
		case holder.IdleSince != nil:
			idle = append(idle, holder)
		default:
			unjudged = append(unjudged, holder)
		}
	}
	slices.SortStableFunc(idle, func(a, b Holder) int { return a.IdleSince.Compare(b.IdleSince.Time) })
	return idle, unjudged
}
