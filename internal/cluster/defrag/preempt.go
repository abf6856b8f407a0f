package defrag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// enoughCandidates is how many nodes that could make room are compared. It is the scheduler's minCandidateNodesAbsolute.
const enoughCandidates = 100

// harm is what a set of victims costs. Each further victim makes it greater.
type harm struct {
	highestPriority int32
	victims         int
	earliestStart   time.Time
}

func (h harm) with(victim *cluster.Pod, now time.Time) harm {
	start := startOf(victim, now)
	if h.victims == 0 {
		return harm{victim.Priority(), 1, start}
	}
	if h.earliestStart.Before(start) {
		start = h.earliestStart
	}
	return harm{max(h.highestPriority, victim.Priority()), h.victims + 1, start}
}

// compare puts first the lowest highest priority, then the fewest victims, then the youngest.
func (h harm) compare(other harm) int {
	if h.victims == 0 || other.victims == 0 {
		return cmp.Compare(h.victims, other.victims)
	}
	return cmp.Or(
		cmp.Compare(h.highestPriority, other.highestPriority),
		cmp.Compare(h.victims, other.victims),
		other.earliestStart.Compare(h.earliestStart),
	)
}

// preemption is a way to make room on one node.
type preemption struct {
	victims []*cluster.Pod
	harm    harm
	room    []*cluster.Device
}

// planPreemption returns the plan that does the least harm. It goes on from the search for moves, whose caches it uses.
func (r *roomRequest) planPreemption(ctx context.Context, s *search) Plan {
	s.obstacles = sets.New[string]()
	var found []*preemption
	var best *preemption
	for _, n := range r.nodesByLowestPriority() {
		if len(found) == enoughCandidates || s.stepsLeft <= 0 || ctx.Err() != nil {
			break
		}
		if p := r.preemptOn(ctx, s, n, best); p != nil {
			found = append(found, p)
			best = slices.MinFunc(found, func(a, b *preemption) int { return a.harm.compare(b.harm) })
		}
	}
	plan := Plan{For: r.demand, Obstacles: sets.List(s.obstacles)}
	if best == nil {
		plan.StoppedShort = s.stepsLeft <= 0 || s.abandonedNode || ctx.Err() != nil
		return plan
	}
	plan.Room = best.room
	for _, victim := range best.victims {
		plan.Moves = append(plan.Moves, Move{Pod: victim, From: victim.HeldDevices()})
	}
	return plan
}

// nodesByLowestPriority returns the nodes that may be used, first those on which a pod of the lowest priority has a claim.
func (r *roomRequest) nodesByLowestPriority() (nodes []*cluster.Node) {
	lowest := map[*cluster.Node]int32{}
	for _, n := range r.cluster.Nodes {
		if len(n.Devices) == 0 || !r.mayUse(r.demand.Pod, n) {
			continue
		}
		nodes, lowest[n] = append(nodes, n), r.demand.priority()
		for _, pod := range r.fit.PodsOn(n) {
			if len(pod.Claims) > 0 {
				lowest[n] = min(lowest[n], pod.Priority())
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(lowest[a], lowest[b]) })
	return nodes
}

// preemptOn returns the least harmful preemption on a node whose victims have no higher priority than those of
// the best one so far, or nil. The allocator is slow, so it is asked only about a preemption that would become the best.
func (r *roomRequest) preemptOn(ctx context.Context, s *search, n *cluster.Node, best *preemption) *preemption {
	ceiling := r.demand.priority()
	if best != nil && best.harm.victims > 0 {
		ceiling = best.harm.highestPriority
	}
	variants := s.variants(ctx, s.target, n)
	if len(variants) == 0 {
		return nil
	}
	var eligible []*cluster.Pod
	priorities := sets.New[int32]()
	for _, pod := range r.fit.PodsOn(n) {
		switch obstacle := r.victimObstacle(pod); {
		case obstacle == "" && pod.Priority() <= ceiling:
			eligible = append(eligible, pod)
			priorities.Insert(pod.Priority())
		case obstacle != "" && len(pod.HeldDevices()) > 0:
			s.obstacles.Insert(obstacle)
		}
	}
	for _, priority := range sets.List(priorities) {
		higher := func(pod *cluster.Pod) bool { return pod.Priority() > priority }
		v := newVictimSearch(r, s, n, slices.DeleteFunc(slices.Clone(eligible), higher))
		p := v.run(variants)
		if p == nil {
			continue
		}
		if best != nil && p.harm.compare(best.harm) >= 0 {
			return p
		}
		s.stepsLeft -= stepsPerAllocation
		if r.allocatorAgrees(ctx, n, r.demand.Claims, v.claimsFreedBy(p.victims)) {
			return p
		}
		s.obstacles.Insert(describeRefusal(r.demand.Pod, n))
	}
	return nil
}

// victimObstacle says why a pod may not be preempted, or returns "".
func (r *roomRequest) victimObstacle(pod *cluster.Pod) string {
	switch owner := metav1.GetControllerOf(pod); {
	case pod.Priority() >= r.demand.priority():
		return fmt.Sprintf("pod %s has priority %d, and the room is for priority %d", pod, pod.Priority(), r.demand.priority())
	case owner != nil && (owner.Kind == "Node" || owner.Kind == "DaemonSet"):
		// Such a pod comes straight back, and often tolerates every taint.
		return fmt.Sprintf("pod %s belongs to its node", pod)
	}
	return cmp.Or(r.evictionObstacle(pod), evictionPolicy{budgets: r.budgets}.budgetObstacle(pod, nil))
}

// mayCombine reports whether the cluster has both a pod to move and a pod to preempt.
func (r *roomRequest) mayCombine() bool {
	var movable, lower bool
	for _, n := range r.cluster.Nodes {
		for _, pod := range r.fit.PodsOn(n) {
			movable = movable || len(pod.Claims) > 0 && labelledMovable(pod, r.cluster.Namespace(pod.Namespace))
			lower = lower || len(pod.Claims) > 0 && pod.Priority() < r.demand.priority()
		}
	}
	return movable && lower
}

// mayPreemptAlone reports whether a pod may be preempted, and its eviction alone frees all of its devices.
func (r *roomRequest) mayPreemptAlone(pod *cluster.Pod) bool {
	kept := func(claim *cluster.Claim) bool { return len(claim.Pods) > 1 || keptClaimObstacle(claim) != "" }
	shared := func(d *cluster.Device) bool { return len(d.Holders) > 1 }
	return pod.Active() && r.victimObstacle(pod) == "" &&
		!slices.ContainsFunc(pod.Claims, kept) && !slices.ContainsFunc(pod.HeldDevices(), shared)
}

// keptClaimObstacle says why a claim would keep its devices even if the pods that run with it were evicted, or returns "".
func keptClaimObstacle(claim *cluster.Claim) string {
	notOfPod := func(consumer resourceapi.ResourceClaimConsumerReference) bool {
		return !slices.ContainsFunc(claim.Pods, func(pod *cluster.Pod) bool { return pod.UID == consumer.UID })
	}
	if len(claim.Pods) == 0 || slices.ContainsFunc(claim.Status.ReservedFor, notOfPod) {
		return fmt.Sprintf("claim %s is held by something other than a known pod", claim)
	}
	for _, pod := range claim.Pods {
		switch {
		case pod.WaitsForNode():
			return fmt.Sprintf("claim %s would be kept by pod %s, which is not scheduled yet", claim, pod)
		case pod.Active() && metav1.GetControllerOf(pod) != nil && !metav1.IsControlledBy(claim, pod):
			// The replacement appears while the pod still terminates, and is scheduled onto the claim as it is allocated.
			return fmt.Sprintf("the named claim %s would be kept by the replacement of pod %s", claim, pod)
		}
	}
	return ""
}
