package room

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// maxWait bounds the grace period that a plan waits for, so that no tenant's pod can keep a node tainted for days.
	maxWait = time.Hour
	// maxPlansPerNode lets the plans of a node take their turns at placing pods within planTime.
	maxPlansPerNode = 8
)

// SearchLimits bound one search. The limit on evictions applies only to moves.
var SearchLimits = defrag.Limits{Evictions: 8, Steps: 2_000_000}

// unschedulable reports whether the default scheduler has found no node for a pod that still wants one.
func unschedulable(object *corev1.Pod) bool {
	pod := cluster.Pod{Pod: object}
	return pod.WaitsForNode() && len(pod.Spec.SchedulingGates) == 0 && pod.UsesDefaultScheduler() &&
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
		if postponed || r.overQuota(pod.UID) || beingMoved.Has(controllerOf(pod)) || !plans.allowsPlanFor(pod.UID, r.DryRun, start) {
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
	var leaving []v1alpha1.PodReference
	timer := prometheus.NewTimer(searchSeconds)
	err := r.viewer.WithView(ctx, func(view *model.View) {
		if pod := findPod(view.Cluster, ref); pod != nil && pod.WaitsForNode() && !plans.serveClaimOf(pod) {
			plan, leaving = r.decide(ctx, view, pod, plans)
		}
	})
	timer.ObserveDuration()
	if err != nil || plan == nil {
		return nil, err
	}
	wait, err := r.timeToEnd(ctx, leaving)
	if err != nil || wait > maxWait && len(plan.Spec.Evictions) == 0 {
		return nil, err
	}
	plan.Spec.Expires = metav1.NewTime(r.clock.Now().Add(min(wait, maxWait) + planTime))
	return plan, r.client.Create(ctx, plan)
}

// serveClaimOf reports whether a live plan makes room for a claim that its pod shares with this pod.
func (h history) serveClaimOf(pod *cluster.Pod) bool {
	planned := func(other *cluster.Pod) bool {
		return slices.ContainsFunc(h, func(plan *v1alpha1.Plan) bool { return live(plan) && plan.Spec.Pod.UID == other.UID })
	}
	return slices.ContainsFunc(pod.Claims, func(claim *cluster.Claim) bool {
		return claim.Status.Allocation == nil && slices.ContainsFunc(claim.Pods, planned)
	})
}

// decide returns a plan for a pod and the pods for whose end the plan may have to wait, or nil.
func (r *reconciler) decide(
	ctx context.Context, view *model.View, pod *cluster.Pod, plans history,
) (plan *v1alpha1.Plan, leaving []v1alpha1.PodReference) {
	// As in the scheduler, a pod that may preempt may also take the room that is being made for a pod of lower priority.
	preempts := r.Preemption && pod.MayPreempt()
	honoured := plans.underWay(func(other *v1alpha1.Plan) bool {
		return !preempts || other.Spec.Priority >= pod.Priority() || admitting(other)
	})
	pending, busy := pendingOf(view.Cluster, honoured...), r.busyNodes(honoured)
	plan = r.search(ctx, view, pod, plans, defrag.Policy{Pending: pending})
	if plan != nil && busy.HasAny(nodesOf(plan)...) {
		if len(plan.Spec.Evictions) == 0 {
			return nil, nil
		}
		plan = r.search(ctx, view, pod, plans, defrag.Policy{
			Pending: pending, ExcludeNode: func(n *cluster.Node) bool { return busy.Has(n.Name) },
		})
	}
	if plan == nil {
		return nil, nil
	}
	for _, earlier := range honoured.beside(plan) {
		plan.Spec.After = append(plan.Spec.After, earlier.Name)
	}
	contested := slices.ContainsFunc(plans.beside(plan), func(other *v1alpha1.Plan) bool { return other.Spec.Priority < pod.Priority() })
	for _, other := range leavingAround(view.Cluster, plan, pending) {
		leaving = append(leaving, referenceTo(other.Pod))
		contested = contested || other.Priority() < pod.Priority() && !freeNow(view.Cluster, plan.Spec.Room)
	}
	// A room that needs no eviction is held only against pods of lower priority, which would take it piece by piece.
	if len(plan.Spec.Evictions) == 0 && (!contested || !preempts || r.DryRun) {
		return nil, nil
	}
	return plan, leaving
}

// busyNodes returns the nodes that can have no further plan. Without rules, nothing keeps the rooms of two plans on a node apart.
func (r *reconciler) busyNodes(plans history) sets.Set[string] {
	busy, count := sets.New[string](), map[string]int{}
	for _, plan := range plans {
		for _, node := range nodesOf(plan) {
			count[node]++
			if !r.hasTaintRules || count[node] >= maxPlansPerNode {
				busy.Insert(node)
			}
		}
	}
	return busy
}

// search looks for room on Kerf's devices, within a policy and the limits on moves. It returns nil if there is none.
func (r *reconciler) search(ctx context.Context, view *model.View, pod *cluster.Pod, plans history, policy defrag.Policy) *v1alpha1.Plan {
	now := r.clock.Now()
	resting := plans.movedWorkloads(now.Add(-RestAfterMove))
	movesLeft := int(r.MovesPerHour) - len(plans.moves(now.Add(-time.Hour)))
	limits := SearchLimits
	limits.Evictions = min(limits.Evictions, max(movesLeft, 0))
	allow := defrag.Allow{Moves: r.Moves && movesLeft > 0, Preemption: r.Preemption}
	policy.MinRunTime, policy.Now, policy.OverdueAfter = r.MinRunTime, now, planTime
	lately, spared := now.Add(-restAfterRefusal), plans.sparedWorkloads(pod.UID)
	unmovable, unevictable := plans.refused(v1alpha1.EvictionMove, lately), plans.refused(v1alpha1.EvictionPreempt, lately)
	policy.Protected = func(other *cluster.Pod) bool { return unmovable.Has(other.UID) || resting.Has(controllerOf(other)) }
	policy.Spared = func(other *cluster.Pod) bool { return unevictable.Has(other.UID) || spared.Has(controllerOf(other)) }
	found := r.makeAffordableRoom(ctx, view, pod, allow, policy, limits)
	if !slices.ContainsFunc(found.Room, func(d *cluster.Device) bool { return view.Serves(d.Driver()) }) {
		return nil
	}
	plan := &v1alpha1.Plan{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "room-"},
		Spec:       v1alpha1.PlanSpec{Pod: referenceTo(pod.Pod), Priority: pod.Priority(), Room: newPlace(found.Room), DryRun: r.DryRun},
	}
	for _, move := range found.Moves {
		eviction := v1alpha1.Eviction{Pod: referenceTo(move.Pod.Pod), Kind: kindOf(move), Controller: controllerOf(move.Pod)}
		if eviction.Kind == v1alpha1.EvictionMove {
			eviction.Destination = new(newPlace(move.To))
		}
		plan.Spec.Evictions = append(plan.Spec.Evictions, eviction)
	}
	return plan
}

func kindOf(move defrag.Move) v1alpha1.EvictionKind {
	if len(move.To) > 0 {
		return v1alpha1.EvictionMove
	}
	return v1alpha1.EvictionPreempt
}

// leavingAround returns the plan's victims, and the other pods that are leaving devices which compete with the planned ones.
func leavingAround(c *cluster.Cluster, plan *v1alpha1.Plan, others defrag.Pending) []*cluster.Pod {
	leaving := pendingOf(c, plan).Victims
	for _, d := range competingDevices(c, plan) {
		for _, claim := range d.Holders {
			leaving.Insert(slices.DeleteFunc(slices.Clone(claim.Pods), others.Stays)...)
		}
	}
	return leaving.UnsortedList()
}

// timeToEnd returns the longest grace period that is left to some pods. It asks the API server, since the cache lacks grace periods.
func (r *reconciler) timeToEnd(ctx context.Context, pods []v1alpha1.PodReference) (longest time.Duration, err error) {
	for _, ref := range pods {
		switch pod, err := getPod(ctx, r.fresh, ref); {
		case err != nil:
			return 0, err
		case pod == nil:
		case pod.DeletionTimestamp != nil:
			longest = max(longest, pod.DeletionTimestamp.Sub(r.clock.Now()))
		default:
			seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
			longest = max(longest, time.Duration(min(seconds, math.MaxInt32))*time.Second)
		}
	}
	return longest, nil
}

func referenceTo(pod *corev1.Pod) v1alpha1.PodReference {
	return v1alpha1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}
