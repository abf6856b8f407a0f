package room

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
)

// reasonEvicted is the reason of the condition DisruptionTarget that the Eviction API gives a pod.
const reasonEvicted = "EvictionByEvictionAPI"

// evictAll evicts those of the plan's victims that are not ending yet.
func (r *reconciler) evictAll(ctx context.Context, plan *v1alpha1.Plan, waiting *cluster.Pod, plans history) (transition, error) {
	var victims []*cluster.Pod
	for _, eviction := range plan.Spec.Evictions {
		victim, err := getPod(ctx, r.fresh, eviction.Pod)
		if err != nil {
			return transition{}, err
		}
		victims = append(victims, victim)
	}
	// After a restart the plan's check can be old. Once a victim has been evicted, stopping would only waste that eviction.
	leaves := func(victim *cluster.Pod) bool { return victim == nil || !victim.Active() }
	if r.clock.Since(plan.Status.Since.Time) > settleTime && !slices.ContainsFunc(victims, leaves) {
		if objection, err := r.check(ctx, plan, waiting, plans); err != nil || objection != "" {
			return withdraw("%s", objection), err
		}
	}
	for i, victim := range victims {
		eviction := plan.Spec.Evictions[i]
		if leaves(victim) {
			// An earlier attempt may have evicted the pod without learning of its success.
			if victim != nil && victim.Condition(corev1.DisruptionTarget).Reason == reasonEvicted {
				r.reportEviction(plan, eviction, victim, waiting)
			}
			continue
		}
		if err := r.evict(ctx, eviction.Pod); err != nil {
			return withdrawIfRefused(eviction, err)
		}
		evictionsTotal.WithLabelValues(string(eviction.Kind)).Inc()
		r.reportEviction(plan, eviction, victim, waiting)
	}
	return transition{v1alpha1.PlanReleasing, "Waiting for the evicted pods to release their devices"}, nil
}

// evict goes through the Eviction API, which honours disruption budgets and the pod's grace period.
func (r *reconciler) evict(ctx context.Context, ref v1alpha1.PodReference, dryRun ...string) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
	return r.client.SubResource("eviction").Create(ctx, pod, cordon.Eviction(pod, dryRun...))
}

// withdrawIfRefused withdraws the plan if a budget or an admission check forbids an eviction. Any other error is retried.
func withdrawIfRefused(eviction v1alpha1.Eviction, err error) (transition, error) {
	if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) ||
		apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return withdraw("The eviction of %s/%s was refused: %v", eviction.Pod.Namespace, eviction.Pod.Name, err), nil
	}
	return transition{}, fmt.Errorf("evict pod %s/%s: %w", eviction.Pod.Namespace, eviction.Pod.Name, err)
}

// reportEviction tells a victim why it ends. It names the waiting pod only within that pod's namespace.
func (r *reconciler) reportEviction(plan *v1alpha1.Plan, eviction v1alpha1.Eviction, victim, waiting *cluster.Pod) {
	beneficiary := "a pod of another namespace"
	if waiting.Namespace == victim.Namespace {
		beneficiary = "pod " + waiting.Name
	}
	if eviction.Destination == nil {
		r.recorder.Eventf(victim.Pod, plan, corev1.EventTypeNormal, "Preempted", "Evict",
			"Preempted on node %s for %s, which has a higher priority and waits for devices (plan %s)",
			victim.Spec.NodeName, beneficiary, plan.Name)
		return
	}
	r.recorder.Eventf(victim.Pod, plan, corev1.EventTypeNormal, "Moved", "Evict",
		"Evicted as a movable pod, to make room for %s. Node %s has a place for its replacement (plan %s)",
		beneficiary, eviction.Destination.Node, plan.Name)
}

// report tells the waiting pod of the phase that its plan has reached. It leaves out the plan's message, which can name other pods.
func (r *reconciler) report(plan *v1alpha1.Plan, pod *cluster.Pod) {
	if pod == nil || !pod.WaitsForNode() {
		return
	}
	switch phase := plan.Status.Phase; phase {
	case v1alpha1.PlanEvicting:
		r.recorder.Eventf(pod.Pod, plan, corev1.EventTypeNormal, "MakingRoom", "Evict", "Plan %s will %s", plan.Name, summary(plan))
	case v1alpha1.PlanProposed:
		r.recorder.Eventf(pod.Pod, plan, corev1.EventTypeNormal, "RoomProposed", "Plan",
			"Plan %s is a dry run. It would %s", plan.Name, summary(plan))
	case v1alpha1.PlanWithdrawn, v1alpha1.PlanExpired:
		r.recorder.Eventf(pod.Pod, plan, corev1.EventTypeWarning, "RoomNotMade", "Plan",
			"Plan %s has ended as %s; `kubectl get plans.kerf.dev %s` says why", plan.Name, phase, plan.Name)
	default:
	}
}

// summary says what a plan does, as in "preempt 2 pods and move 1 pod for room on node a".
func summary(plan *v1alpha1.Plan) string {
	if len(plan.Spec.Evictions) == 0 {
		return "hold the room that other pods leave on node " + plan.Spec.Room.Node
	}
	var parts []string
	add := func(verb string, count int) {
		if count == 1 {
			parts = append(parts, verb+" 1 pod")
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%s %d pods", verb, count))
		}
	}
	moves := len(movesOf(plan))
	add("preempt", len(plan.Spec.Evictions)-moves)
	add("move", moves)
	return strings.Join(parts, " and ") + " for room on node " + plan.Spec.Room.Node
}
