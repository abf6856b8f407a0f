package room

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const (
	// retention is how long a finished plan is kept. The limit on moves per hour needs it to be at least an hour.
	retention = time.Hour
	// RestAfterMove is how long a workload is not moved again.
	RestAfterMove = 10 * time.Minute
	// restAfterRefusal is how long a pod is not chosen again after its eviction was refused.
	restAfterRefusal = 10 * time.Minute
	// maxPlansInVain is how many plans for one pod may evict pods of one workload.
	maxPlansInVain = 2
	// firstBackoff is how long a pod waits for its second plan. The time doubles with each plan, maxDoublings times.
	firstBackoff = 5 * time.Second
	maxDoublings = 7
)

// history is the stored plans, live and finished. The limits derive from it, so they outlast a restart.
type history []*v1alpha1.Plan

func live(plan *v1alpha1.Plan) bool { return !plan.Finished() && !plan.Spec.DryRun }

// moves returns the moves that are under way, and those of plans that have finished since a time.
func (h history) moves(since time.Time) (moves []v1alpha1.Eviction) {
	for _, plan := range h {
		if live(plan) || plan.Status.EvictionsBegan && plan.Status.Since.After(since) {
			moves = append(moves, movesOf(plan)...)
		}
	}
	return moves
}

// movedWorkloads returns the UIDs of the controllers of the pods that moves returns.
func (h history) movedWorkloads(since time.Time) sets.Set[types.UID] {
	moved := sets.New[types.UID]()
	for _, move := range h.moves(since) {
		moved.Insert(move.Controller)
	}
	return moved
}

// refused returns the UIDs of the pods for which an eviction of one kind has been refused since a time.
func (h history) refused(kind v1alpha1.EvictionKind, since time.Time) sets.Set[types.UID] {
	pods := sets.New[types.UID]()
	for _, plan := range h {
		for _, eviction := range plan.Spec.Evictions {
			if eviction.Pod.UID == plan.Status.Refused && eviction.Kind == kind && plan.Status.Since.After(since) {
				pods.Insert(eviction.Pod.UID)
			}
		}
	}
	return pods
}

// inVain reports whether a finished plan counts against maxPlansInVain, given that its pod still waits.
func inVain(plan *v1alpha1.Plan) bool {
	return plan.Status.EvictionsBegan && len(plan.Spec.Evictions) > 0 && plan.Status.DisplacedBy == ""
}

// sparedWorkloads returns the UIDs of the controllers that have lost enough pods for a pod that still waits.
func (h history) sparedWorkloads(pod types.UID) sets.Set[types.UID] {
	spared, losses := sets.New[types.UID](), map[types.UID]int{}
	for _, plan := range h {
		if plan.Spec.Pod.UID != pod || !inVain(plan) {
			continue
		}
		workloads := sets.New[types.UID]()
		for _, eviction := range plan.Spec.Evictions {
			workloads.Insert(eviction.Controller)
		}
		for workload := range workloads.Delete("") {
			if losses[workload]++; losses[workload] >= maxPlansInVain {
				spared.Insert(workload)
			}
		}
	}
	return spared
}

// underWay returns the live plans for which keep is true.
func (h history) underWay(keep func(*v1alpha1.Plan) bool) history {
	return slices.DeleteFunc(slices.Clone(h), func(plan *v1alpha1.Plan) bool { return !live(plan) || !keep(plan) })
}

// beside returns the other live plans that have a node in common with a plan.
func (h history) beside(plan *v1alpha1.Plan) history {
	nodes := sets.New(nodesOf(plan)...)
	return h.underWay(func(other *v1alpha1.Plan) bool { return other != plan && nodes.HasAny(nodesOf(other)...) })
}

// honouredBy returns the plans that a plan takes as done: those that it comes after, and those that outrank it.
func (h history) honouredBy(plan *v1alpha1.Plan) history {
	return h.beside(plan).underWay(func(other *v1alpha1.Plan) bool { return comesAfter(plan, other) || outranks(other, plan) })
}

func comesAfter(plan, other *v1alpha1.Plan) bool { return slices.Contains(plan.Spec.After, other.Name) }

// outranks reports whether a plan may have been made without regard to another, which must then give way.
func outranks(plan, other *v1alpha1.Plan) bool {
	return plan.Spec.Priority > other.Spec.Priority && !comesAfter(plan, other) && !comesAfter(other, plan)
}

// hasEvicted reports whether a live plan is past its evictions.
func hasEvicted(plan *v1alpha1.Plan) bool {
	return plan.Status.Phase == v1alpha1.PlanReleasing || admitting(plan)
}

// admitting reports whether a plan is letting pods in. On each node only one plan at a time is, or their pods could mix up their rooms.
func admitting(plan *v1alpha1.Plan) bool {
	return plan.Status.Phase == v1alpha1.PlanPlacing || plan.Status.Phase == v1alpha1.PlanReplacing
}

// allowsPlanFor reports whether a pod may have another plan now. A dry run is reported once.
func (h history) allowsPlanFor(pod types.UID, dryRun bool, now time.Time) bool {
	var count int
	var last time.Time
	for _, plan := range h {
		if plan.Spec.Pod.UID != pod || plan.Spec.DryRun != dryRun {
			continue
		}
		if dryRun || live(plan) {
			return false
		}
		// After a refusal the next plan has other victims, so it need not wait longer.
		if plan.Status.Refused == "" {
			count++
		}
		if plan.Status.Since.After(last) {
			last = plan.Status.Since.Time
		}
	}
	return now.Sub(last) >= firstBackoff<<min(max(count-1, 0), maxDoublings)
}

// deleteOld deletes the plans that finished long ago. A dry run or a plan in vain stays while its pod waits, or it would be repeated.
func (r *reconciler) deleteOld(ctx context.Context, plans history) error {
	for _, plan := range plans {
		if !plan.Finished() || r.clock.Since(plan.Status.Since.Time) < retention {
			continue
		}
		if plan.Spec.DryRun || inVain(plan) {
			pod, err := getPod(ctx, r.client, plan.Spec.Pod)
			if err != nil {
				return err
			}
			if pod != nil && pod.WaitsForNode() {
				continue
			}
		}
		if err := r.client.Delete(ctx, plan); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func movesOf(plan *v1alpha1.Plan) []v1alpha1.Eviction {
	return slices.DeleteFunc(slices.Clone(plan.Spec.Evictions), func(e v1alpha1.Eviction) bool { return e.Destination == nil })
}

// controllerOf returns the UID of an object's controller, or "".
func controllerOf(object metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return owner.UID
	}
	return ""
}
