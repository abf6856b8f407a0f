package room

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// check says why a plan that was made from the cache does not hold in the cluster as it is, or returns "".
// It searches again on the plan's nodes and must find the same victims, so each eviction is still allowed and needed.
func (r *reconciler) check(ctx context.Context, plan *v1alpha1.Plan) (objection string, err error) {
	s, err := r.readAround(ctx, plan)
	if err != nil {
		return "", err
	}
	nodes := nodesOf(plan)
	if !liftOwnTaints(s, plan) {
		return "A node has gone, or has lost the plan's taint", nil
	}
	c := cluster.New(s)
	pod := c.Pod(plan.Spec.Pod.Namespace, plan.Spec.Pod.Name)
	if pod == nil {
		return "The pod no longer waits", nil
	}
	if !freeWithout(c, noObstacleTo(plan), placesOf(plan)...) {
		return "A planned device has been taken", nil
	}
	moves := len(movesOf(plan))
	allow := defrag.Allow{Moves: r.Moves && moves > 0, Preemption: r.Preemption && moves < len(plan.Spec.Evictions)}
	found := defrag.MakeRoom(ctx, c, s.Budgets, pod, allow, defrag.Policy{
		MinRunTime: r.MinRunTime, Now: r.clock.Now(),
		Protected:   func(other *cluster.Pod) bool { return !evicts(plan, other) },
		ExcludeNode: func(n *cluster.Node) bool { return !slices.Contains(nodes, n.Name) },

		IgnoreSchedulerReport: true,
	}, SearchLimits)
	unplanned := func(move defrag.Move) bool { return !evicts(plan, move.Pod) }
	if found.Room == nil || len(found.Moves) != len(plan.Spec.Evictions) || slices.ContainsFunc(found.Moves, unplanned) {
		return "The evictions are no longer all allowed and needed, or would no longer make room", ctx.Err()
	}
	return "", nil
}

// liftOwnTaints removes the plan's taints from a snapshot, where they would hide the room. It reports whether each node had its taint.
func liftOwnTaints(s *snapshot.Snapshot, plan *v1alpha1.Plan) bool {
	s.TaintRules = slices.DeleteFunc(s.TaintRules, func(rule *resourceapi.DeviceTaintRule) bool {
		return rule.Spec.Taint.Key == v1alpha1.TaintReserved
	})
	reserved := 0
	for i, node := range s.Nodes {
		if reservedBy(node) == plan.Name {
			s.Nodes[i] = node.DeepCopy()
			s.Nodes[i].Spec.Taints = slices.DeleteFunc(s.Nodes[i].Spec.Taints, isReservation)
			reserved++
		}
	}
	return reserved == len(nodesOf(plan))
}

// readAround returns a snapshot that has the devices of the plan's nodes only. The claims, the budgets,
// and those nodes with their pods come from the API server, and the rest from the cache.
func (r *reconciler) readAround(ctx context.Context, plan *v1alpha1.Plan) (*snapshot.Snapshot, error) {
	s, err := model.ReadSnapshot(ctx, r.client, r.hasTaintRules)
	if err != nil {
		return nil, err
	}
	s.Claims, s.Budgets = nil, nil
	errs := []error{
		model.List(ctx, r.fresh, &resourceapi.ResourceClaimList{}, &s.Claims),
		model.List(ctx, r.fresh, &policyv1.PodDisruptionBudgetList{}, &s.Budgets),
	}
	nodes := nodesOf(plan)
	s.Slices = slices.DeleteFunc(s.Slices, func(slice *resourceapi.ResourceSlice) bool {
		return slice.Spec.NodeName != nil && !slices.Contains(nodes, *slice.Spec.NodeName)
	})
	s.Nodes = slices.DeleteFunc(s.Nodes, func(node *corev1.Node) bool { return slices.Contains(nodes, node.Name) })
	var current []*corev1.Pod
	for _, name := range nodes {
		errs = append(errs,
			model.List(ctx, r.fresh, &corev1.NodeList{}, &s.Nodes, client.MatchingFields{"metadata.name": name}),
			model.List(ctx, r.fresh, &corev1.PodList{}, &current, client.MatchingFields{"spec.nodeName": name}))
	}
	s.Pods = append(slices.DeleteFunc(s.Pods, func(cached *corev1.Pod) bool {
		same := func(pod *corev1.Pod) bool { return pod.Name == cached.Name && pod.Namespace == cached.Namespace }
		return slices.Contains(nodes, cached.Spec.NodeName) || slices.ContainsFunc(current, same)
	}), current...)
	return s, errors.Join(errs...)
}
