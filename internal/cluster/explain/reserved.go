package explain

import (
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// Reservation says, in a sentence that names no other workload, for whom a plan keeps some room.
type Reservation string

const (
	reservedForThisPod Reservation = "Room is being made for this pod."
	reservedForAnother Reservation = "The devices that would do are reserved for another pod."
	reservedForSomePod Reservation = "The devices that would do are reserved for a waiting pod, which may be this one."
)

func (r Reservation) answer(cause Cause, plan string) Answer {
	return Answer{Cause: cause, Reservation: r, Message: string(r), Remedy: followPlan(plan)}
}

func followPlan(plan string) string {
	return fmt.Sprintf("A plan keeps the room until its pod has a node; `kubectl get plans.kerf.dev %s` shows how far it is.", plan)
}

// withOwnPlan replaces an answer that a plan for the pod is about to end.
func (e Explainer) withOwnPlan(pod *cluster.Pod, a Answer) Answer {
	plan := e.PlanFor(pod)
	if plan == "" || a.Reservation == "" && !slices.Contains([]Cause{Tainted, Full, Fragmented}, a.Cause) {
		return a
	}
	own := reservedForThisPod.answer(a.Cause, plan)
	own.Groups = a.Groups
	return own
}

// answerReserved is for a pod that only a plan's taints keep out.
func (q query) answerReserved(cause Cause, plan string) Answer {
	if q.KnowsPodOf(plan) {
		return reservedForAnother.answer(cause, plan)
	}
	return reservedForSomePod.answer(cause, plan)
}

// closingPlan names the plan whose taint is all that excludes the pod from a node, or returns "".
func (q query) closingPlan(n *cluster.Node) string {
	if q.pod == nil || n.Object == nil || n.ExclusionReason(q.pod) == "" || fit.ExclusionReason(q.pod, n) != "" {
		return ""
	}
	for _, taint := range n.Object.Spec.Taints {
		if taint.Key == v1alpha1.TaintReserved {
			return taint.Value
		}
	}
	return ""
}
