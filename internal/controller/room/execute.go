package room

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// settleTime is how long the scheduler gets to see the taints, and to bind the pods that it had placed before.
	settleTime = 2 * time.Second
	// schedulingTimeout is how long the scheduler gets to place a pod that has been admitted.
	schedulingTimeout = time.Minute
)

// transition is the outcome of a step. The zero value leaves the plan in its phase.
type transition struct {
	phase   v1alpha1.PlanPhase
	message string
}

func withdraw(format string, args ...any) transition {
	return transition{v1alpha1.PlanWithdrawn, fmt.Sprintf(format, args...)}
}

// advance takes a plan through as many phases as need no waiting.
func (r *reconciler) advance(ctx context.Context, plan *v1alpha1.Plan) error {
	for !plan.Finished() {
		pod, err := getPod(ctx, r.fresh, plan.Spec.Pod)
		if err != nil {
			return err
		}
		next, err := r.step(ctx, plan, pod)
		if err != nil || next.phase == "" {
			return err
		}
		if err := r.record(ctx, plan, next); err != nil {
			return err
		}
		r.report(plan, pod)
	}
	return nil
}

// step does the work of the plan's phase. pod is the plan's pod, or nil if that has gone.
func (r *reconciler) step(ctx context.Context, plan *v1alpha1.Plan, pod *cluster.Pod) (transition, error) {
	phase := plan.Status.Phase
	switch {
	case plan.Spec.DryRun:
		return transition{v1alpha1.PlanProposed, "A dry run: would " + summary(plan)}, nil
	case !r.evicts():
		return withdraw("Evictions have been switched off"), nil
	case r.clock.Now().After(plan.Spec.Expires.Time):
		return transition{v1alpha1.PlanExpired, "Ran out of time. " + plan.Status.Message}, nil
	case phase == v1alpha1.PlanReplacing:
		return r.placeReplacements(ctx, plan)
	case pod != nil && pod.Spec.NodeName != "" && (phase == v1alpha1.PlanReleasing || phase == v1alpha1.PlanPlacing):
		return transition{v1alpha1.PlanReplacing, "Waiting for the replacements of the moved pods"}, nil
	case pod == nil || !pod.WaitsForNode():
		return withdraw("The pod no longer waits"), nil
	case phase == v1alpha1.PlanReserved:
		return r.confirm(ctx, plan)
	case phase == v1alpha1.PlanEvicting:
		return r.evictAll(ctx, plan, pod)
	case phase == v1alpha1.PlanReleasing:
		return r.awaitRelease(ctx, plan)
	case phase == v1alpha1.PlanPlacing:
		return r.placePod(ctx, plan, pod)
	}
	return r.reserve(ctx, plan)
}

// record stores a transition, and then changes plan to match.
func (r *reconciler) record(ctx context.Context, plan *v1alpha1.Plan, next transition) error {
	changed := plan.DeepCopy()
	changed.Status = v1alpha1.PlanStatus{
		Phase: next.phase, Message: next.message, Since: metav1.NewMicroTime(r.clock.Now()),
		EvictionsBegan: plan.Status.EvictionsBegan || next.phase == v1alpha1.PlanEvicting,
	}
	if err := r.client.Status().Update(ctx, changed); err != nil {
		return err
	}
	*plan = *changed
	log.FromContext(ctx).Info(next.message, "plan", plan.Name, "phase", next.phase)
	if plan.Finished() {
		plansTotal.WithLabelValues(string(next.phase)).Inc()
	}
	return nil
}

func (r *reconciler) reserve(ctx context.Context, plan *v1alpha1.Plan) (transition, error) {
	for _, name := range nodesOf(plan) {
		var node corev1.Node
		if err := r.fresh.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return withdraw("Node %s has gone", name), client.IgnoreNotFound(err)
		}
		if err := r.setReservation(ctx, &node, plan.Name); err != nil {
			return transition{}, err
		}
	}
	return transition{v1alpha1.PlanReserved, "Waiting for the scheduler to see the taints"}, r.withholdDevices(ctx, plan)
}

// confirm is the last step at which withdrawing harms nobody.
func (r *reconciler) confirm(ctx context.Context, plan *v1alpha1.Plan) (transition, error) {
	if r.clock.Since(plan.Status.Since.Time) < settleTime {
		return transition{}, nil
	}
	if objection, err := r.check(ctx, plan); err != nil || objection != "" {
		return withdraw("%s", objection), err
	}
	for _, eviction := range plan.Spec.Evictions {
		if err := r.evict(ctx, eviction.Pod, metav1.DryRunAll); err != nil {
			return withdrawIfRefused(eviction, err)
		}
	}
	return transition{v1alpha1.PlanEvicting, "Evicting"}, nil
}

func (r *reconciler) awaitRelease(ctx context.Context, plan *v1alpha1.Plan) (next transition, err error) {
	err = r.viewer.WithView(ctx, func(view *model.View) {
		lingers := func(e v1alpha1.Eviction) bool {
			pod := view.Pod(e.Pod.Namespace, e.Pod.Name)
			return pod != nil && pod.UID == e.Pod.UID && !pod.Ended()
		}
		noClaim := func(*cluster.Claim) bool { return false }
		switch {
		case !freeWithout(view.Cluster, noObstacleTo(plan), plan.Spec.Room):
			next = withdraw("The room has been taken")
		case !slices.ContainsFunc(plan.Spec.Evictions, lingers) && freeWithout(view.Cluster, noClaim, plan.Spec.Room):
			next = transition{v1alpha1.PlanPlacing, "Waiting for the scheduler to place the pod"}
		}
	})
	return next, err
}

func (r *reconciler) placePod(ctx context.Context, plan *v1alpha1.Plan, pod *cluster.Pod) (transition, error) {
	if admitted(plan, pod.Pod) && r.clock.Since(plan.Status.Since.Time) > schedulingTimeout {
		return transition{v1alpha1.PlanExpired, "The scheduler has not placed the pod in the room; see `kubectl kerf why`"}, nil
	}
	return transition{}, r.admit(ctx, plan, []*corev1.Pod{pod.Pod}, plan.Spec.Room)
}

func (r *reconciler) placeReplacements(ctx context.Context, plan *v1alpha1.Plan) (transition, error) {
	waiting, missing, err := r.findReplacements(ctx, plan)
	switch {
	case err != nil:
		return transition{}, err
	case missing == 0:
		return transition{v1alpha1.PlanSucceeded, "The pod is scheduled. The plan was to " + summary(plan)}, nil
	case r.clock.Since(plan.Status.Since.Time) > schedulingTimeout:
		return transition{v1alpha1.PlanExpired, "The pod is scheduled, but the replacement of a moved pod is not"}, nil
	}
	return transition{}, r.admit(ctx, plan, waiting, destinationsOf(plan)...)
}

// findReplacements counts the moved pods that have no replacement on a node, and returns the replacements that wait.
func (r *reconciler) findReplacements(ctx context.Context, plan *v1alpha1.Plan) (waiting []*corev1.Pod, missing int, err error) {
	counted := map[types.UID]bool{plan.Spec.Pod.UID: true}
	for _, move := range movesOf(plan) {
		var pods corev1.PodList
		if err := r.client.List(ctx, &pods, client.InNamespace(move.Pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, 0, err
		}
		var best *corev1.Pod
		bestRank := noReplacement
		for i := range pods.Items {
			pod := &pods.Items[i]
			if rank := rankReplacement(plan, move, &cluster.Pod{Pod: pod}); rank > bestRank && !counted[pod.UID] {
				best, bestRank = pod, rank
			}
		}
		if bestRank != placed {
			missing++
		}
		if best != nil {
			counted[best.UID] = true
		}
		if bestRank == waitsOutside {
			waiting = append(waiting, best)
		}
	}
	return waiting, missing, nil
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

// getPod returns a pod without its claims, or nil if the pod has gone.
func getPod(ctx context.Context, reader client.Reader, ref v1alpha1.PodReference) (*cluster.Pod, error) {
	var pod corev1.Pod
	if err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pod); err != nil || pod.UID != ref.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return &cluster.Pod{Pod: &pod}, nil
}
