package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

var errNoLongerWaits = errors.New("what the room was for no longer waits")

// currentCluster is the cluster as it is at some moment of a run. The pods and devices that are passed to its methods
// belong to the older cluster from which the plan was made.
type currentCluster struct {
	// Cluster lacks the run's own taints, which would make the room itself look unavailable.
	*cluster.Cluster
	budgets []*policyv1.PodDisruptionBudget
	taints  runTaints
}

func newCurrentCluster(s *snapshot.Snapshot, own runTaints) *currentCluster {
	others := *s
	others.TaintRules = slices.DeleteFunc(slices.Clone(s.TaintRules), func(rule *resourceapi.DeviceTaintRule) bool {
		return rule.Labels[v1alpha1.LabelRun] == own.run
	})
	return &currentCluster{Cluster: cluster.New(&others), budgets: s.Budgets, taints: own}
}

// findPod returns a pod as it is now, or nil if the pod has gone.
func (s *currentCluster) findPod(pod *cluster.Pod) *cluster.Pod {
	if now := s.Pod(pod.Namespace, pod.Name); now != nil && now.UID == pod.UID {
		return now
	}
	return nil
}

func sameController(a, b metav1.Object) bool {
	first, second := metav1.GetControllerOf(a), metav1.GetControllerOf(b)
	return first != nil && second != nil && first.UID == second.UID
}

func (s *currentCluster) siblingsOf(pod *cluster.Pod) []*cluster.Pod {
	return s.Pods(func(other *cluster.Pod) bool { return sameController(pod, other) })
}

// check fails unless the remaining moves are still wanted, are still allowed, and would still make the room.
// unreplaced are the pods that have been evicted and have no replacement yet.
func (s *currentCluster) check(ctx context.Context, plan Plan, unreplaced []*cluster.Pod, remaining []Move) error {
	if !s.stillWaits(plan.For) {
		return errNoLongerWaits
	}
	if plan.For.Pod != nil {
		if blocker := s.SchedulingBlocker(s.findPod(plan.For.Pod)); blocker != "" {
			return fmt.Errorf("the room would not start pod %s, since %s", plan.For.Pod, blocker)
		}
	}
	if err := s.checkEvictable(plan.For, remaining); err != nil {
		return err
	}
	var moves []Move
	for _, move := range remaining {
		moves = append(moves, Move{Pod: s.findPod(move.Pod), To: move.To})
	}
	if _, err := CheckQuotaBudgets(ctx, s.Cluster, moves, EnforcedBudgets(s.Cluster)); err != nil {
		return err
	}

	leaving := slices.Clone(unreplaced)
	for _, move := range remaining {
		leaving = append(leaving, move.Pod)
	}
	target := newPlacement(plan.For)
	target.restriction = func(d *cluster.Device) bool {
		return slices.ContainsFunc(plan.Room, func(planned *cluster.Device) bool { return planned.ID == d.ID })
	}
	if !s.fitWithout(ctx, leaving, target) {
		return fmt.Errorf("the room on %s has been taken or withheld", plan.Room[0].Node.Name)
	}
	if !s.fitWithout(ctx, leaving, append(replacementsOf(leaving, s.taints.devices), target)...) {
		return errors.New("a place that an evicted pod needs has been taken or withheld")
	}
	return nil
}

// checkEvictable fails unless the pods of all of the moves may still be evicted for the demand.
func (s *currentCluster) checkEvictable(demand *Demand, moves []Move) error {
	policy := evictionPolicy{cluster: s.Cluster, budgets: s.budgets, maxPriority: demand.priority()}
	var evicted []*cluster.Pod
	for _, move := range moves {
		pod := s.findPod(move.Pod)
		if pod == nil {
			return fmt.Errorf("pod %s has gone", move.Pod)
		}
		for _, held := range pod.HeldDevices() {
			if obstacle := policy.obstacle(held, evicted); obstacle != "" {
				return errors.New(obstacle)
			}
		}
		evicted = append(evicted, pod)
	}
	return nil
}

func (s *currentCluster) stillWaits(demand *Demand) bool {
	if demand.Pod != nil {
		pod := s.findPod(demand.Pod)
		return pod != nil && pod.WaitsForNode()
	}
	for _, wanted := range demand.Claims {
		claim := s.Claim(wanted.Namespace, wanted.Name)
		if claim == nil || claim.UID != wanted.UID || claim.Status.Allocation != nil {
			return false
		}
	}
	return true
}

// canReplace reports whether each pod's replacement has a place, on the devices that are open by now, once these pods have gone.
func (s *currentCluster) canReplace(ctx context.Context, pods []*cluster.Pod) bool {
	return s.fitWithout(ctx, pods, replacementsOf(pods, s.taints.devices.Union(s.taints.closed))...)
}

// replacementsOf returns what the pods' replacements will ask for. They cannot have the tainted devices.
func replacementsOf(pods []*cluster.Pod, tainted sets.Set[structured.DeviceID]) (placements []*placement) {
	for _, pod := range pods {
		p := newReplacement(pod)
		p.restriction = func(d *cluster.Device) bool { return !tainted.Has(d.ID) }
		placements = append(placements, p)
	}
	return placements
}

// fitWithout reports whether all of the demands have a place, with no further eviction,
// once the leaving pods and the pods that are ending anyway have gone.
func (s *currentCluster) fitWithout(ctx context.Context, leaving []*cluster.Pod, demands ...*placement) bool {
	freed := sets.New(releasingDevices(s.Cluster)...)
	for _, pod := range leaving {
		for _, held := range pod.Claims {
			if claim := s.Claim(held.Namespace, held.Name); claim != nil && claim.UID == held.UID {
				freed.Insert(claim.HeldDevices...)
			}
		}
		current, n := s.findPod(pod), s.Node(pod.Spec.NodeName)
		if current != nil && !current.Ended() && n != nil {
			n.Available = n.Available.Plus(current.Requests())
			defer func() { n.Available = n.Available.Minus(current.Requests()) }()
		}
	}
	search := newSearch(s.Cluster, DefaultSteps)
	search.queue = demands
	return search.release(freed.UnsortedList(), func() bool { return search.placeQueue(ctx) })
}
