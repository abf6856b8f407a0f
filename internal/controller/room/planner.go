package room

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// searchInterval spaces the searches for one pod. With many waiting pods the interval is longer, by timePerPod for each.
	searchInterval = 5 * time.Second
	timePerPod     = 100 * time.Millisecond
	// searchTimePerPass is when a pass stops searching, so that the live plans do not wait.
	searchTimePerPass = 500 * time.Millisecond
	// planTime is how long a plan may take, besides the longest grace period.
	planTime = 3 * time.Minute
	// maxGraceSeconds bounds the grace period that a plan waits for, so that no tenant's pod can keep a node tainted for days.
	maxGraceSeconds = 3600
)

// SearchLimits bound one search. The limit on evictions applies only to moves.
var SearchLimits = defrag.Limits{Evictions: 8, Steps: 2_000_000}

// unschedulable reports whether the default scheduler has found no node for a pod that still wants one.
func unschedulable(object *corev1.Pod) bool {
	pod := cluster.Pod{Pod: object}
	return pod.WaitsForNode() && len(pod.Spec.SchedulingGates) == 0 &&
		cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) == corev1.DefaultSchedulerName &&
		pod.Condition(corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

// makePlans searches for the waiting pods that are due, and returns the time until the next search.
func (r *reconciler) makePlans(ctx context.Context, plans history) (time.Duration, error) {
	if !r.Preemption && !r.Moves {
		return idleInterval, nil
	}
	waiting, err := r.waitingPods(ctx)
	if err != nil || len(waiting) == 0 {
		return idleInterval, err
	}
	start := r.clock.Now()
	maps.DeleteFunc(r.nextSearch, func(_ types.UID, next time.Time) bool { return !next.After(start) })
	beingMoved := plans.movedWorkloads(start)
	for _, pod := range waiting {
		_, postponed := r.nextSearch[pod.UID]
		if postponed || beingMoved.Has(controllerOf(pod)) || !plans.allowsPlanFor(pod.UID, r.DryRun, start) {
			continue
		}
		if r.clock.Since(start) > searchTimePerPass {
			return pollInterval, nil
		}
		r.nextSearch[pod.UID] = start.Add(searchInterval + time.Duration(len(waiting)-1)*timePerPod)
		plan, err := r.makePlan(ctx, referenceTo(pod), plans)
		if err != nil {
			return 0, fmt.Errorf("make a plan for pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
		if plan != nil {
			plans = append(plans, plan)
		}
	}
	return searchInterval, nil
}

// waitingPods returns the unschedulable pods that ask for devices, in the scheduler's order: by priority, and then by age.
func (r *reconciler) waitingPods(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = model.List(ctx, r.client, &corev1.PodList{}, &pods)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !unschedulable(pod) || len(pod.Spec.ResourceClaims) == 0 && len((&cluster.Pod{Pod: pod}).ExtendedResources()) == 0
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	return pods, err
}

// makePlan stores a plan for a pod, or returns nil if the pod needs none or can have none.
func (r *reconciler) makePlan(ctx context.Context, ref v1alpha1.PodReference, plans history) (*v1alpha1.Plan, error) {
	var plan *v1alpha1.Plan
	timer := prometheus.NewTimer(searchSeconds)
	err := r.viewer.WithView(ctx, func(view *model.View) {
		pod := view.Pod(ref.Namespace, ref.Name)
		if pod == nil || pod.UID != ref.UID || !pod.WaitsForNode() {
			return
		}
		found := r.search(ctx, view, pod, plans)
		if len(found.Moves) > 0 && slices.ContainsFunc(found.Room, func(d *cluster.Device) bool { return view.Serves(d.Driver()) }) {
			plan = newPlan(ref, found)
			plan.Spec.DryRun = r.DryRun
		}
	})
	timer.ObserveDuration()
	if err != nil || plan == nil {
		return nil, err
	}
	grace, err := r.longestGracePeriod(ctx, plan)
	if err != nil {
		return nil, err
	}
	plan.Spec.Expires = metav1.NewTime(r.clock.Now().Add(grace + planTime))
	return plan, r.client.Create(ctx, plan)
}

// search looks for room outside the nodes of live plans, and within the limits on moves.
func (r *reconciler) search(ctx context.Context, view *model.View, pod *cluster.Pod, plans history) defrag.Plan {
	now := r.clock.Now()
	reserved, resting := plans.reservedNodes(), plans.movedWorkloads(now.Add(-RestAfterMove))
	movesLeft := int(r.MovesPerHour) - len(plans.moves(now.Add(-time.Hour)))
	limits := SearchLimits
	limits.Evictions = min(limits.Evictions, max(movesLeft, 0))
	allow := defrag.Allow{Moves: r.Moves && movesLeft > 0, Preemption: r.Preemption}
	return defrag.MakeRoom(ctx, view.Cluster, view.Budgets, pod, allow, defrag.Policy{
		MinRunTime: r.MinRunTime, Now: now,
		Protected:   func(other *cluster.Pod) bool { return resting.Has(controllerOf(other)) },
		ExcludeNode: func(n *cluster.Node) bool { return reserved.Has(n.Name) },
	}, limits)
}

func newPlan(pod v1alpha1.PodReference, found defrag.Plan) *v1alpha1.Plan {
	plan := &v1alpha1.Plan{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "room-"},
		Spec:       v1alpha1.PlanSpec{Pod: pod, Room: newPlace(found.Room)},
	}
	for _, move := range found.Moves {
		eviction := v1alpha1.Eviction{Pod: referenceTo(move.Pod.Pod), Kind: v1alpha1.EvictionPreempt, Controller: controllerOf(move.Pod)}
		if len(move.To) > 0 {
			eviction.Kind, eviction.Destination = v1alpha1.EvictionMove, new(newPlace(move.To))
		}
		plan.Spec.Evictions = append(plan.Spec.Evictions, eviction)
	}
	return plan
}

// longestGracePeriod reads the victims from the API server, because the cache does not keep their grace periods.
func (r *reconciler) longestGracePeriod(ctx context.Context, plan *v1alpha1.Plan) (time.Duration, error) {
	var seconds int64
	for _, eviction := range plan.Spec.Evictions {
		victim, err := getPod(ctx, r.fresh, eviction.Pod)
		if err != nil {
			return 0, err
		}
		if victim != nil {
			seconds = max(seconds, ptr.Deref(victim.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
		}
	}
	return time.Duration(min(seconds, maxGraceSeconds)) * time.Second, nil
}

func referenceTo(pod *corev1.Pod) v1alpha1.PodReference {
	return v1alpha1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
