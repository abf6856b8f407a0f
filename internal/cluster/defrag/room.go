package defrag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/fit"
)

// Policy is what the caller of MakeRoom puts out of its reach. The zero value puts nothing out of reach.
type Policy struct {
	// IgnoreSchedulerReport is for checking a plan whose nodes are tainted. The scheduler then refuses those nodes
	// before it looks at their devices, so its report suggests that something other than devices holds the pod up.
	IgnoreSchedulerReport bool
	// MinRunTime is how long a pod must have run, by Now, before it may be moved or preempted.
	MinRunTime time.Duration
	Now        time.Time
	// Protected, if set, says which pods must not be moved. They can still be preempted.
	Protected func(*cluster.Pod) bool
	// Spared, if set, says which pods must be neither moved nor preempted.
	Spared func(*cluster.Pod) bool
	// ExcludeNode, if set, says which nodes are used neither for the room nor as destinations.
	ExcludeNode func(*cluster.Node) bool
	// Pending is taken as done.
	Pending Pending
	// OverdueAfter, if set, is how long after the end of its grace period a pod is no longer expected to go.
	OverdueAfter time.Duration
}

// combinedShare divides the steps for a plan that both moves and preempts. That search is made for each pod that cannot be helped.
const combinedShare = 4

// Allow is the means by which MakeRoom may make room.
type Allow struct{ Moves, Preemption bool }

// MakeRoom plans the evictions that would start a waiting pod, where no person looks at the plan before it is carried out.
// It moves pods that are labelled movable if that is enough, and otherwise preempts pods of lower priority on one node.
// If neither is enough, it does both. The pod then fits in every respect that the package fit knows, and by the
// scheduler's own allocator. The taint kerf.dev/reserved hides no room, since that taint ends with its plan.
//
// The plan has no Room if there is no way, and no Moves if the pod fits already or will once the ending pods have gone.
// limits.Evictions bounds only the plans that move pods, and each of the two means gets limits.Steps beyond what it
// takes to evaluate selectors on every device, so that the size of a cluster alone does not end the search.
func MakeRoom(
	ctx context.Context, c *cluster.Cluster, budgets []*policyv1.PodDisruptionBudget, pod *cluster.Pod,
	allow Allow, policy Policy, limits Limits,
) Plan {
	r := &roomRequest{
		cluster: c, budgets: budgets, policy: policy, demand: &Demand{Pod: pod, Claims: c.UnallocatedClaims(pod)},
	}
	if obstacle := r.waiterObstacle(); obstacle != "" {
		return Plan{For: r.demand, Obstacles: []string{obstacle}}
	}
	defer r.anticipate()()
	r.fit = fit.NewChecker(c, policy.Pending.Arrivals...)
	if !allow.Moves {
		limits.Evictions = 0
	}
	s := newSearch(c, limits.Steps)
	s.freeSelections = r.freeSelections()
	s.tolerations = []resourceapi.DeviceToleration{reservedToleration}
	plan := r.planMoves(ctx, s, limits.Evictions)
	plan.HitEvictionLimit = plan.HitEvictionLimit && allow.Moves
	if plan.Room != nil || !allow.Preemption {
		return plan
	}
	if !pod.MayPreempt() {
		plan.Obstacles = append(plan.Obstacles, fmt.Sprintf("pod %s has the preemptionPolicy Never", pod))
		return plan
	}
	s.stepsLeft = limits.Steps
	preemption := r.planPreemption(ctx, s)
	if preemption.Room != nil {
		return preemption
	}
	if limits.Evictions > 1 && r.mayCombine() {
		s.stepsLeft, s.mayPreempt = limits.Steps/combinedShare, r.mayPreemptAlone
		if combined := r.planMoves(ctx, s, limits.Evictions); combined.Room != nil {
			return combined
		}
	}
	plan.StoppedShort = plan.StoppedShort || preemption.StoppedShort
	plan.Obstacles = sets.List(sets.New(slices.Concat(plan.Obstacles, preemption.Obstacles)...))
	return plan
}

// MayEvict reports whether MakeRoom would be allowed to move some pods and preempt others. It does not ask whether that helps.
func MayEvict(
	c *cluster.Cluster, budgets []*policyv1.PodDisruptionBudget, pod *cluster.Pod, moved, preempted []*cluster.Pod, policy Policy,
) bool {
	r := &roomRequest{cluster: c, budgets: budgets, policy: policy, demand: &Demand{Pod: pod, Claims: c.UnallocatedClaims(pod)}}
	defer r.anticipate()()
	rules := evictionPolicy{cluster: c, budgets: r.budgets, maxPriority: pod.Priority()}
	obstacle, victims := r.waiterObstacle(), slices.Concat(moved, preempted)
	for _, victim := range moved {
		obstacle = cmp.Or(obstacle, rules.podObstacle(victim), r.moveObstacle(victim))
	}
	for _, victim := range preempted {
		obstacle = cmp.Or(obstacle, r.victimObstacle(victim))
	}
	for i, victim := range victims {
		obstacle = cmp.Or(obstacle, rules.budgetObstacle(victim, victims[:i]))
	}
	return obstacle == ""
}

// roomRequest is one call of MakeRoom.
type roomRequest struct {
	cluster *cluster.Cluster
	budgets []*policyv1.PodDisruptionBudget
	policy  Policy
	demand  *Demand
	fit     *fit.Checker
	// overdue are the pods that should have ended long ago.
	overdue sets.Set[*cluster.Pod]
}

// kindsOfMovedPods is how many different requests of moved pods a search can select for on every node at no charge.
const kindsOfMovedPods = 8

// freeSelections returns on how many devices a search may evaluate selectors before that takes steps.
func (r *roomRequest) freeSelections() int {
	alternatives, devices := kindsOfMovedPods, 0
	for _, claim := range r.demand.Claims {
		for _, request := range claim.Spec.Devices.Requests {
			alternatives += len(cluster.Alternatives(request))
		}
	}
	for _, n := range r.cluster.Nodes {
		devices += len(n.Devices)
	}
	return alternatives * devices
}

// waiterObstacle says why no room would start the pod, or returns "".
func (r *roomRequest) waiterObstacle() string {
	pod := r.demand.Pod
	switch {
	case !pod.WaitsForNode():
		return fmt.Sprintf("pod %s does not wait for a node", pod)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Sprintf("pod %s is gated", pod)
	case r.lacksClaim(pod):
		return fmt.Sprintf("a claim of pod %s does not exist or is being deleted", pod)
	case r.schedulerPreemptsFor(pod):
		return fmt.Sprintf("the scheduler is making room for pod %s on node %s", pod, pod.Status.NominatedNodeName)
	}
	if blocker := r.cluster.SchedulingBlocker(pod); blocker != "" && !r.policy.IgnoreSchedulerReport {
		return fmt.Sprintf("room would not start pod %s, since %s", pod, blocker)
	}
	if len(r.demand.Claims) == 0 {
		return fmt.Sprintf("pod %s waits for no device", pod)
	}
	return ""
}

// schedulerPreemptsFor is the test by which the scheduler itself refrains from a second preemption for a pod.
func (r *roomRequest) schedulerPreemptsFor(pod *cluster.Pod) bool {
	node := pod.Status.NominatedNodeName
	return node != "" && len(r.cluster.Pods(func(other *cluster.Pod) bool {
		return other.Spec.NodeName == node && other.Priority() < pod.Priority() && other.DeletionTimestamp != nil &&
			other.Condition(corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler
	})) > 0
}

func (r *roomRequest) lacksClaim(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool {
		name, _, err := resourceclaim.Name(pod.Pod, &entry)
		if err != nil || name == nil { // no name and no error: the pod needs no claim for this entry
			return err != nil
		}
		claim := r.cluster.Claim(pod.Namespace, *name)
		return claim == nil || claim.DeletionTimestamp != nil
	})
}

// evictionObstacle says why a pod may be neither moved nor preempted, or returns "".
func (r *roomRequest) evictionObstacle(pod *cluster.Pod) string {
	holds := func(d *cluster.Device) bool {
		return slices.ContainsFunc(d.Holders, func(claim *cluster.Claim) bool { return slices.Contains(pod.Claims, claim) })
	}
	switch {
	case r.overdue.Has(pod):
		return fmt.Sprintf("pod %s should have ended long ago", pod)
	case len(pod.Claims) > 0 && slices.ContainsFunc(r.policy.Pending.Devices, holds):
		return fmt.Sprintf("pod %s has only just been placed by a plan that is still under way", pod)
	case r.policy.Spared != nil && r.policy.Spared(pod):
		return fmt.Sprintf("pod %s is spared", pod)
	case pod.Scheduler() != r.demand.Pod.Scheduler():
		return fmt.Sprintf("pod %s belongs to the scheduler %s", pod, pod.Scheduler())
	case r.policy.MinRunTime > 0 && r.policy.Now.Sub(startOf(pod, r.policy.Now)) < r.policy.MinRunTime:
		return fmt.Sprintf("pod %s has run for less than %s", pod, r.policy.MinRunTime)
	}
	return ""
}

// startOf returns when a pod started. As in the scheduler, a pod that its kubelet has not started yet starts now.
func startOf(pod *cluster.Pod, now time.Time) time.Time {
	if pod.Status.StartTime == nil {
		return now
	}
	return pod.Status.StartTime.Time
}

// mayUse reports whether a node may take a pod's devices. It may not if a device plugin serves one of the pod's extended
// resources there in place of a DeviceClass: the scheduler then allocates no device for that, and preempts by itself.
func (r *roomRequest) mayUse(pod *cluster.Pod, n *cluster.Node) bool {
	if n.Object == nil || r.policy.ExcludeNode != nil && r.policy.ExcludeNode(n) || fit.ExclusionReason(pod, n) != "" {
		return false
	}
	for name := range pod.ExtendedResources() {
		if n.HasDevicePluginFor(name) && r.cluster.ClassFor(name) != "" {
			return false
		}
	}
	return true
}

// allocatorAgrees asks the scheduler's allocator whether claims fit on a node without the released and the ending claims.
func (r *roomRequest) allocatorAgrees(
	ctx context.Context, n *cluster.Node, claims []*resourceapi.ResourceClaim, released []*cluster.Claim,
) bool {
	ending := slices.DeleteFunc(n.Claims(), func(claim *cluster.Claim) bool { return claim.Phase() != cluster.Releasing })
	options := cluster.SimulateOptions{Released: slices.Concat(released, ending)}
	fits, err := r.cluster.CanAllocate(ctx, n, withReservedToleration(claims), options)
	return fits && err == nil
}

func describeConflict(pod *cluster.Pod, n *cluster.Node, conflict *fit.Conflict) string {
	return fmt.Sprintf("node %s would not take pod %s, since %s", n.Name, pod, conflict.Reason)
}
