package room

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// check says why a plan that was made from the cache does not hold in the cluster as it is, or returns "".
// Each eviction must still be allowed, and a search among the plan's victims must need them all.
func (r *reconciler) check(ctx context.Context, plan *v1alpha1.Plan, waiting *cluster.Pod, plans history) (objection string, err error) {
	if r.overQuota(waiting.UID) {
		return "The pod is over its namespace's quota", nil
	}
	s, err := r.readAround(ctx, plan, waiting.Pod)
	if err != nil {
		return "", err
	}
	c, nodes := cluster.New(s), nodesOf(plan)
	others := pendingOf(c, plans.honouredBy(plan)...)
	// A claim can be allocated for a pod that the cache has not seen yet.
	noObstacle := noObstacleTo(plan, others)
	released := func(claim *cluster.Claim) bool {
		return noObstacle(claim) && (len(claim.Pods) > 0 || claim.Phase() == cluster.Releasing)
	}
	if !freeWithout(c, released, others.Unclaimed(), placesOf(plan)...) {
		return "A planned device has been taken", nil
	}
	staying := map[v1alpha1.EvictionKind][]*cluster.Pod{}
	for _, eviction := range plan.Spec.Evictions {
		if victim := findPod(c, eviction.Pod); victim != nil && others.Stays(victim) {
			staying[eviction.Kind] = append(staying[eviction.Kind], victim)
		}
	}
	pod, moved, preempted := findPod(c, plan.Spec.Pod), staying[v1alpha1.EvictionMove], staying[v1alpha1.EvictionPreempt]
	allow := defrag.Allow{Moves: len(moved) > 0, Preemption: len(preempted) > 0}
	policy := defrag.Policy{
		MinRunTime: r.MinRunTime, Now: r.clock.Now(), Pending: others, OverdueAfter: planTime, IgnoreSchedulerReport: true,
		Protected:   func(other *cluster.Pod) bool { return !slices.Contains(moved, other) },
		Spared:      func(other *cluster.Pod) bool { return !evicts(plan, other) },
		ExcludeNode: func(n *cluster.Node) bool { return !slices.Contains(nodes, n.Name) },
	}
	if allow.Moves && !r.Moves || allow.Preemption && !r.Preemption || !defrag.MayEvict(c, s.Budgets, pod, moved, preempted, policy) {
		return "The evictions are no longer all allowed", nil
	}
	// Once a pod has been moved, its replacement depends on the rest of the plan. A search would give its place away.
	if midMove := plan.Status.EvictionsBegan && len(moved) < len(movesOf(plan)); !midMove {
		found := defrag.MakeRoom(ctx, c, s.Budgets, pod, allow, policy, SearchLimits)
		unplanned := func(move defrag.Move) bool { return !slices.Contains(staying[kindOf(move)], move.Pod) }
		if found.Room == nil || len(found.Moves) != len(moved)+len(preempted) || slices.ContainsFunc(found.Moves, unplanned) {
			return "The evictions are no longer all needed, or would no longer make room", ctx.Err()
		}
	}
	return "", r.checkMoves(ctx, plan, moved)
}

// checkMoves fails unless each pod that is to be moved would get a replacement that can be let in.
func (r *reconciler) checkMoves(ctx context.Context, plan *v1alpha1.Plan, moved []*cluster.Pod) error {
	for _, pod := range moved {
		// Admission is likely to treat the replacement as it treats the pod.
		if err := errors.Join(r.checkReplaceable(ctx, pod), r.tolerate(ctx, plan, pod.Pod, client.DryRunAll)); err != nil {
			return victimError{referenceTo(pod.Pod), err}
		}
	}
	return r.checkQuotaBudgets(ctx, plan)
}

// readAround returns a snapshot that has the devices of the plan's nodes only. Those nodes, their pods and claims,
// and the victims' budgets are as the API server has them, and the rest comes from the cache.
func (r *reconciler) readAround(ctx context.Context, plan *v1alpha1.Plan, waiting *corev1.Pod) (*snapshot.Snapshot, error) {
	s, err := model.ReadSnapshot(ctx, r.client, r.hasTaintRules)
	if err != nil {
		return nil, err
	}
	var errs []error
	namespaces := sets.New[string]()
	for _, eviction := range plan.Spec.Evictions {
		namespaces.Insert(eviction.Pod.Namespace)
	}
	s.Budgets = nil
	for namespace := range namespaces {
		errs = append(errs, model.List(ctx, r.fresh, &policyv1.PodDisruptionBudgetList{}, &s.Budgets, client.InNamespace(namespace)))
	}
	nodes := nodesOf(plan)
	s.Slices = slices.DeleteFunc(s.Slices, func(slice *resourceapi.ResourceSlice) bool {
		return slice.Spec.NodeName != nil && !slices.Contains(nodes, *slice.Spec.NodeName)
	})
	s.Nodes = slices.DeleteFunc(s.Nodes, func(node *corev1.Node) bool { return slices.Contains(nodes, node.Name) })
	current := []*corev1.Pod{waiting}
	for _, name := range nodes {
		errs = append(errs,
			model.List(ctx, r.fresh, &corev1.NodeList{}, &s.Nodes, client.MatchingFields{"metadata.name": name}),
			model.List(ctx, r.fresh, &corev1.PodList{}, &current, client.MatchingFields{"spec.nodeName": name}))
	}
	s.Pods = append(slices.DeleteFunc(s.Pods, func(cached *corev1.Pod) bool {
		same := func(pod *corev1.Pod) bool { return pod.Name == cached.Name && pod.Namespace == cached.Namespace }
		return slices.Contains(nodes, cached.Spec.NodeName) || slices.ContainsFunc(current, same)
	}), current...)
	s.Claims, err = r.currentClaims(ctx, s, current)
	return s, errors.Join(append(errs, err)...)
}

// currentClaims returns the claims of some pods, and those that the cache shows on the snapshot's devices. The API server
// cannot list claims by node. But a claim keeps its devices for as long as a pod for which it is reserved, so most need no reading.
func (r *reconciler) currentClaims(ctx context.Context, s *snapshot.Snapshot, pods []*corev1.Pod) ([]*resourceapi.ResourceClaim, error) {
	unknown, running, pools := sets.New[client.ObjectKey](), sets.New[types.UID](), sets.New[string]()
	for _, pod := range pods {
		for name := range resourceclaim.PodClaims(pod) {
			unknown.Insert(client.ObjectKey{Namespace: pod.Namespace, Name: name})
		}
		if pod.Spec.NodeName != "" && (&cluster.Pod{Pod: pod}).Active() {
			running.Insert(pod.UID)
		}
	}
	for _, slice := range s.Slices {
		pools.Insert(slice.Spec.Pool.Name)
	}
	inUse := func(consumer resourceapi.ResourceClaimConsumerReference) bool { return running.Has(consumer.UID) }
	nearby := func(result resourceapi.DeviceRequestAllocationResult) bool { return pools.Has(result.Pool) }
	var claims []*resourceapi.ResourceClaim
	for _, cached := range s.Claims {
		switch key := client.ObjectKeyFromObject(cached); {
		case len(cached.Status.ReservedFor) == 1 && inUse(cached.Status.ReservedFor[0]):
			claims = append(claims, cached)
			unknown.Delete(key)
		case cached.Status.Allocation != nil && slices.ContainsFunc(cached.Status.Allocation.Devices.Results, nearby):
			unknown.Insert(key)
		}
	}
	for key := range unknown {
		claim := &resourceapi.ResourceClaim{}
		switch err := r.fresh.Get(ctx, key, claim); {
		case err == nil:
			claims = append(claims, claim)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return claims, nil
}
