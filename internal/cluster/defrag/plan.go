// Package defrag makes room for a pod by evicting other pods, each of which has a place to go.
// Find searches for the plan with the fewest evictions, and Apply carries a plan out.
// MakeRoom plans for the controller, by stricter rules, and can also preempt pods of lower priority.
package defrag

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// Limits bound a search.
type Limits struct {
	Evictions int
	// Steps is about how many placements may be tried.
	Steps int
}

// DefaultSteps is a limit on steps that a search reaches in a few seconds.
const DefaultSteps = 50_000_000

// stepsPerSelection is how many steps the evaluation of a request's selectors on one device counts as.
const stepsPerSelection = 20

// Move is an eviction, with a place that its replacement can have. A Move without To is a preemption.
type Move struct {
	Pod      *cluster.Pod
	From, To []*cluster.Device
}

// Plan is the evictions that make room for a demand.
type Plan struct {
	// For is the demand that the room is for.
	For *Demand
	// Room is the devices that the demand can have after the moves. It is nil if no plan was found.
	Room []*cluster.Device
	// Moves are in the order of the search: a later move makes room for the replacement of an earlier one.
	Moves []Move
	// Caveats are what the user should know before applying the plan.
	Caveats []string
	// Obstacles say why pods that were in the way may not be evicted.
	// If no plan was found, they also say why nodes would not take the demand.
	Obstacles []string
	// StoppedShort says that the steps ran out, so a plan may exist.
	StoppedShort bool
	// HitEvictionLimit says that a plan with more evictions may exist.
	HitEvictionLimit bool
}

// Find returns a plan with the fewest evictions. The replacement of an evicted pod may in turn need evictions.
func Find(ctx context.Context, c *cluster.Cluster, budgets []*policyv1.PodDisruptionBudget, demand *Demand, limits Limits) Plan {
	s := newSearch(c, limits.Steps)
	s.policy = evictionPolicy{cluster: c, budgets: budgets, maxPriority: demand.priority()}
	s.accept = func() bool {
		_, safe := inOrderOfEviction(s.moves())
		if !safe {
			s.rejections.Insert(sharesWouldTrade)
		}
		return safe
	}
	plan := s.find(ctx, demand, limits.Evictions)
	plan.Caveats = caveats(plan)
	return plan
}

// find allows at most this many evictions.
func (s *search) find(ctx context.Context, demand *Demand, evictions int) Plan {
	plan := Plan{For: demand}
	s.target = newPlacement(demand)
	s.queue = []*placement{s.target}
	s.onFound = func() { plan.Room, plan.Moves = slices.Clone(s.target.chosen), s.moves() }

	// Each round allows one more eviction, so the first plan that is found has the fewest.
	releasing := releasingDevices(s.cluster)
	for allowed := 0; allowed <= evictions; allowed++ {
		s.evictionsLeft = allowed
		s.hitEvictionLimit = false
		if s.release(releasing, func() bool { return s.placeQueue(ctx) }) {
			plan.Obstacles = sets.List(s.obstacles)
			return plan
		}
		if !s.hitEvictionLimit || s.stepsLeft <= 0 {
			break
		}
	}
	plan.StoppedShort = s.stepsLeft <= 0
	plan.HitEvictionLimit = s.hitEvictionLimit
	s.noteExcludedNodes(ctx)
	plan.Obstacles = slices.Concat(sets.List(s.obstacles), sets.List(s.rejections))
	return plan
}

// noteExcludedNodes adds a rejection for each node that has the target's devices, and on which the target may not run.
func (s *search) noteExcludedNodes(ctx context.Context) {
	for _, n := range s.cluster.Nodes {
		if s.stepsLeft <= 0 || ctx.Err() != nil {
			return
		}
		if reason := n.ExclusionReason(s.target.Pod); reason != "" && len(s.deviceVariants(ctx, s.target, n)) > 0 {
			s.rejections.Insert(fmt.Sprintf("node %s has such devices, but %s", n.Name, reason))
		}
	}
}

// releasingDevices returns the devices that will be free without an eviction, because their only claim is ending.
func releasingDevices(c *cluster.Cluster) (devices []*cluster.Device) {
	hasOneHolder := func(d *cluster.Device) bool { return len(d.Holders) == 1 }
	for _, claim := range c.Claims {
		if claim.Phase() == cluster.Releasing {
			devices = append(devices, cluster.FilterDevices(claim.HeldDevices, hasOneHolder)...)
		}
	}
	return devices
}

func caveats(plan Plan) (notes []string) {
	if pod := plan.For.Pod; pod != nil && len(plan.Moves) > 0 && HasUnmodelledConstraints(pod) {
		notes = append(notes, fmt.Sprintf("The volumes, host ports, pod affinity and spreading of %s were not checked, "+
			"and may keep it off that node.", pod))
	}
	for _, move := range plan.Moves {
		if runsToCompletion(move.Pod) {
			notes = append(notes, fmt.Sprintf("%s is labelled movable, but its Job may take the eviction for a failure or a completion, "+
				"and not replace it.", move.Pod))
		}
		if slices.ContainsFunc(move.Pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			notes = append(notes, fmt.Sprintf("%s loses what is in its emptyDir.", move.Pod))
		}
	}
	return notes
}

// Blockers returns the fewest claims whose end would make room for a demand on a node, or nil if it finds none within
// the limits. Unlike Find, it does not ask whether the claims' pods may be evicted, or where those pods would go.
func Blockers(ctx context.Context, c *cluster.Cluster, n *cluster.Node, demand *Demand, limits Limits) (blockers []*cluster.Claim) {
	s := newSearch(c, limits.Steps)
	var ended []*cluster.Claim
	endClaim := func(held *cluster.Device, then func() bool) bool {
		claim := held.Holders[0]
		ended = append(ended, claim)
		defer func() { ended = ended[:len(ended)-1] }()
		return s.spendEviction(claim.HeldDevices, then)
	}
	record := func([]*cluster.Device) bool {
		blockers = slices.Clone(ended)
		return true
	}
	variants := s.variants(ctx, newPlacement(demand), n)
	for allowed := 1; allowed <= limits.Evictions && blockers == nil; allowed++ {
		s.evictionsLeft = allowed
		for _, v := range variants {
			s.chooseDevices(v, nil, 0, endClaim, record)
		}
	}
	return blockers
}
