package room

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

func (r *reconciler) placeReplacements(ctx context.Context, plan *v1alpha1.Plan) (transition, error) {
	found, err := r.findReplacements(ctx, plan)
	if err != nil || found.placed == len(movesOf(plan)) {
		return succeed(plan), err
	}
	switch {
	case !r.hasTaintRules:
		// Nothing but its node's taint holds a destination.
		found.destinations = destinationsOf(plan)
	case len(found.waiting) == 0:
		found.destinations = nil
	}
	nodes := nodesIn(append(closedShareDestinations(plan), found.destinations...))
	if open, err := r.admit(ctx, plan, nodes, found.waiting, found.destinations...); !open || !r.overdue(plan) {
		return transition{}, err
	}
	return enter(v1alpha1.PlanExpired, "The pod is scheduled, but the replacement of a moved pod is not"), nil
}

// replacements is how far the replacements of a plan's moved pods have come.
type replacements struct {
	placed int
	// waiting are the replacements that have no node, and whose turn it is.
	waiting []*corev1.Pod
	// destinations are those of the placed and the waiting replacements. A replacement can take another's destination.
	destinations []v1alpha1.Place
}

func (r *reconciler) findReplacements(ctx context.Context, plan *v1alpha1.Plan) (found replacements, err error) {
	counted := sets.New(plan.Spec.Pod.UID)
	var turn shareTurn
	for _, move := range movesInTurn(plan) {
		var pods []*corev1.Pod
		if err := model.List(ctx, r.client, &corev1.PodList{}, &pods, client.InNamespace(move.Pod.Namespace)); err != nil {
			return found, err
		}
		var best *corev1.Pod
		bestRank := noReplacement
		for _, pod := range pods {
			if rank := rankReplacement(plan, move, &cluster.Pod{Pod: pod}); rank > bestRank && !counted.Has(pod.UID) {
				best, bestRank = pod, rank
			}
		}
		if bestRank == noReplacement {
			continue
		}
		counted.Insert(best.UID)
		switch {
		case bestRank == placed:
			found.placed++
		case turn.take(move):
			found.waiting = append(found.waiting, best)
		default:
			continue
		}
		found.destinations = append(found.destinations, *move.Destination)
	}
	return found, nil
}

// replacementRank is how far a pod has come as the replacement of a moved pod.
type replacementRank int

const (
	noReplacement replacementRank = iota
	waitsOutside
	waitsAdmitted
	placed
)

// rankReplacement takes any waiting pod of the same controller for a replacement, since a controller's pods are interchangeable.
func rankReplacement(plan *v1alpha1.Plan, move v1alpha1.Eviction, pod *cluster.Pod) replacementRank {
	switch {
	case controllerOf(pod) != move.Controller || !pod.Active() || evicts(plan, pod):
		return noReplacement
	case pod.WaitsForNode() && admitted(plan, pod.Pod):
		return waitsAdmitted
	case pod.WaitsForNode():
		return waitsOutside
	case admitted(plan, pod.Pod) || pod.CreationTimestamp.After(plan.CreationTimestamp.Time):
		return placed
	}
	return noReplacement
}
