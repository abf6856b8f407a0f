package defrag

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// How many steps some work counts as.
const (
	// stepsPerGlance is for a look whether any device of a node is free.
	stepsPerGlance = 20
	// stepsPerCheck is for a check by the package fit.
	stepsPerCheck = 100
	// stepsPerAllocation is for a call of the allocator.
	stepsPerAllocation = 5000
)

// enoughObstacles is how many examples tell why pods are not moved. From then on, the search looks only where a move could help.
const enoughObstacles = 20

// planMoves is Find with the stricter rules of MakeRoom.
func (r *roomRequest) planMoves(ctx context.Context, s *search, evictions int) Plan {
	for _, pod := range r.cluster.Pods(func(pod *cluster.Pod) bool { return !pod.Active() && !pod.Ended() }) {
		if n := r.cluster.Node(pod.Spec.NodeName); n != nil {
			n.Available = n.Available.Plus(pod.Requests())
			defer func() { n.Available = n.Available.Minus(pod.Requests()) }()
		}
	}
	s.policy = evictionPolicy{cluster: r.cluster, budgets: r.budgets, maxPriority: r.demand.priority(), veto: r.moveObstacle}
	s.mayUse = func(p *placement, n *cluster.Node) bool { return r.mayUse(p.Pod, n) }
	s.skip, s.vacancies = r.hopeless(s), newVacancies(s)
	s.accept = func() bool { return r.podsFit(s) && r.allocatorAcceptsMoves(ctx, s) }
	return s.find(ctx, r.demand, evictions)
}

// hopeless returns a function that reports whether a node has no device with room, and the search can free none there.
func (r *roomRequest) hopeless(s *search) func(*cluster.Node) bool {
	hasMovable := map[*cluster.Node]bool{}
	for _, n := range r.cluster.Nodes {
		hasMovable[n] = slices.ContainsFunc(r.fit.PodsOn(n), func(pod *cluster.Pod) bool {
			return len(pod.Claims) > 0 && labelledMovable(pod, r.cluster.Namespace(pod.Namespace))
		})
	}
	return func(n *cluster.Node) bool {
		s.stepsLeft -= stepsPerGlance
		switch {
		case slices.ContainsFunc(n.Devices, (*cluster.Device).HasRoom):
			return false
		case s.evictionsLeft == 0:
			s.hitEvictionLimit = s.hitEvictionLimit || len(n.Devices) > 0
			return true
		}
		return !hasMovable[n] && len(s.obstacles) >= enoughObstacles
	}
}

// moveObstacle says why a pod that `kubectl kerf defrag` would move is not moved unattended, or returns "".
func (r *roomRequest) moveObstacle(pod *cluster.Pod) string {
	switch {
	case !labelledMovable(pod, r.cluster.Namespace(pod.Namespace)):
		return fmt.Sprintf("pod %s is not labelled %s=true", pod, v1alpha1.LabelMovable)
	case r.policy.Protected != nil && r.policy.Protected(pod):
		return fmt.Sprintf("pod %s may not be moved for now", pod)
	case pod.Spec.NodeName == "":
		return fmt.Sprintf("pod %s is still being scheduled", pod)
	}
	return r.evictionObstacle(pod)
}

// podsFit reports whether the target and each replacement fit where the search has put them. The order in which
// the scheduler will take them is unknown, so each must fit both as the first and as the last to arrive.
func (r *roomRequest) podsFit(s *search) bool {
	var planned []fit.Placement
	for _, p := range s.placements() {
		planned = append(planned, fit.Placement{Pod: p.Pod, Node: p.node})
	}
	gone := sets.New(s.evicted...)
	for i, p := range planned {
		for _, earlier := range [][]fit.Placement{nil, slices.Concat(planned[:i], planned[i+1:])} {
			s.stepsLeft -= stepsPerCheck
			if conflict := r.fit.Check(p.Pod, p.Node, fit.Change{Gone: gone, Added: earlier}); conflict != nil {
				s.rejections.Insert(describeConflict(p.Pod, p.Node, conflict))
				return false
			}
		}
	}
	return true
}

// allocatorAcceptsMoves reports whether the allocator grants the target and each replacement their claims, once the
// evicted pods have gone. That they also fit together is left to the counters, since the allocator can take
// exponential time over many claims at once.
func (r *roomRequest) allocatorAcceptsMoves(ctx context.Context, s *search) bool {
	var released []*cluster.Claim
	for _, pod := range s.evicted {
		released = append(released, pod.Claims...)
	}
	for _, p := range s.placements() {
		s.stepsLeft -= stepsPerAllocation
		if !r.allocatorAgrees(ctx, p.node, p.Claims, released) {
			s.rejections.Insert(describeRefusal(p.Pod, p.node))
			return false
		}
	}
	return true
}

func describeRefusal(pod *cluster.Pod, n *cluster.Node) string {
	return fmt.Sprintf("the scheduler's allocator would not give pod %s the room on node %s", pod, n.Name)
}
