//go:build !race

// The soak has one goroutine, and is ten times slower under the race detector.

package room

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

var soakSeeds = flag.Uint64("seeds", 8, "how many seeds TestSoak tries")

const (
	// busySeconds is how long pods come and go.
	busySeconds = 240
	// maxLag is the most changes of one type that the controller's cache lacks.
	maxLag = 12
	// quietSeconds without a change mean that the controller has searched for every pod, unless one backs off.
	quietSeconds = 15
	// settlingSeconds is how many ticks the evictions get to end.
	settlingSeconds = 1500
)

// soak is a world in which random things happen.
type soak struct {
	*world
	workloads int
	// classes and priorities are what a workload's are picked from.
	classes    []string
	priorities []int32
	// ignores, if set, says which of the controller's writes have no effect.
	ignores func(verb string, object client.Object) bool
}

// newSoak returns three nodes of two A30s. For every fourth seed the cluster serves no DeviceTaintRules.
// Every third seed has mostly small pods of one priority, for which only moves make room.
func newSoak(t *testing.T, seed uint64) *soak {
	return newSoakOn(t, seed, clustertest.New().AddA30("gpu-0").AddA30("gpu-1"))
}

// newSoakOn is newSoak for three nodes like the scene's.
func newSoakOn(t *testing.T, seed uint64, scene *clustertest.Scene) *soak {
	// Proving that no long chain of moves helps in a full cluster would take most of the time.
	limits := SearchLimits
	SearchLimits.Evictions = 3
	t.Cleanup(func() { SearchLimits = limits })
	random := rand.New(rand.NewPCG(seed, 0))
	scene.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(pick(random, "6", "10", "100"))
	addNode(scene, "node-2")
	addNode(scene, "node-3")
	const quarter, half, whole = clustertest.Small, clustertest.MIG, clustertest.GPU
	s := &soak{world: newWorld(t, scene)}
	s.classes, s.priorities = []string{quarter, quarter, half, half, whole}, []int32{-10, -10, 0, 0, 0, 10, 100}
	if seed%3 == 2 {
		s.classes, s.priorities = []string{quarter, quarter, quarter, quarter, quarter, quarter, half, half, whole}, []int32{0}
	}
	s.random, s.hasRules, s.faultOf, s.expectsSuccess = random, seed%4 != 3, s.randomFault, true
	return s
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *soak) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *soak) randomFault(verb string, object client.Object) fault {
	switch {
	case s.ignores != nil && s.ignores(verb, object):
		return ignored
	case verb == "evict" && len(s.evictingPlans(object.(*corev1.Pod))) > 0 && s.oneIn(3):
		s.downtime = 5
		return killedAfter
	case s.oneIn(25):
		s.downtime = pick(s.random, 0, 0, 3, 20)
		return pick(s.random, failsBefore, failsAfter, killedAfter)
	}
	return noFault
}

// addWorkload adds up to three equal pods.
func (s *soak) addWorkload() {
	s.workloads++
	name, namespace := fmt.Sprint("w", s.workloads), pick(s.random, namespaces...)
	class := pick(s.random, s.classes...)
	owner := pick(s.random, "ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet", "")
	labels := map[string]string{"app": name, v1alpha1.LabelMovable: fmt.Sprint(!s.oneIn(3))}
	spec := corev1.PodSpec{
		Priority: new(pick(s.random, s.priorities...)), TerminationGracePeriodSeconds: new(pick[int64](s.random, 0, 1, 5, 30)),
		Containers: cpus(pick(s.random, 0, 1, 1, maxCPUs)),
	}
	switch s.random.IntN(14) {
	case 0, 1:
		spec.PreemptionPolicy = new(corev1.PreemptNever)
	case 2:
		spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	case 3:
		spec.SchedulerName = "volcano"
	case 4:
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	var gib, compute int
	if class == clustertest.SharedGPU {
		gib, compute = pick(s.random, 4, 6, 10, 14), pick(s.random, 0, 0, 40)
	}
	replicas := pick[int32](s.random, 1, 1, 2, 3)
	// The most tempting victims are the best guarded.
	if guarded := *spec.Priority < 0; guarded || s.oneIn(3) {
		available := replicas - 1
		if guarded {
			available = replicas
		}
		s.put(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
				MinAvailable: new(intstr.FromInt32(available)),
			},
		})
	}
	for i := range replicas {
		pod := waitFor(clustertest.New(), fmt.Sprint(name, "-", i), class, 0).OwnedBy(owner, name)
		if gib > 0 {
			pod.Sharing(gib, compute)
		}
		if owner == "" {
			pod.OwnerReferences = nil
		}
		spec.ResourceClaims = pod.Spec.ResourceClaims
		pod.Labels, pod.Spec, pod.Status.Conditions = labels, spec, nil
		pod.Namespace, pod.Claim.Namespace = namespace, namespace
		s.add(pod)
	}
}

// disturb is one second's worth of what users do.
func (s *soak) disturb() {
	s.disturbOldPlans()
	pods := slices.DeleteFunc(all[*corev1.Pod](s.api), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(pods) < 10 || len(pods) < 20 && s.oneIn(5) {
		s.addWorkload()
		return
	}
	switch pod := pick(s.random, pods...); {
	case s.oneIn(4):
		s.noteChange(pod)
		s.terminate(pod, "")
	case s.oneIn(12) && len(s.evictingPlans(pod)) == 0:
		s.pin(pod)
	case s.oneIn(60) && len(s.plans()) > 0:
		deleted := s.plans()[len(s.plans())-1]
		s.excuse(func(plan *v1alpha1.Plan) bool { return comesAfter(plan, deleted) })
		s.remove(deleted)
	}
}

func (s *soak) pin(pod *corev1.Pod) {
	s.noteChange(pod)
	update(s.world, pod, func(pod *corev1.Pod) { pod.Labels[v1alpha1.AnnotationDoNotMove] = "true" })
}

// disturbOldPlans forbids moves that a killed controller has checked, and not made.
func (s *soak) disturbOldPlans() {
	for _, plan := range s.plans() {
		if plan.Status.Phase != v1alpha1.PlanEvicting || s.clock.Since(plan.Status.Since.Time) <= settleTime {
			continue
		}
		for _, move := range movesOf(plan) {
			if pod := s.pod(move.Pod.Name); pod != nil && pod.DeletionTimestamp == nil && s.oneIn(2) {
				s.pin(pod)
			}
		}
	}
}

// run lets pods come and go, then lets the cluster settle, and checks the result.
func (s *soak) run() {
	for range busySeconds {
		s.disturb()
		if s.tick(maxLag); len(s.violations) > 0 {
			return
		}
	}
	if !s.settle() {
		s.violate(evictionsEnd, "%d pods have been evicted, and plans are still being made", len(s.evicted))
		return
	}
	s.checkNoTaints()
	s.checkEvents()
	if !slices.Contains(s.classes, clustertest.SharedGPU) { // this check knows only positions
		s.checkNobodyStarves()
	}
}

// settle runs until nothing happens, not even after a jump of the clock that ends all backoffs and limits on moves.
func (s *soak) settle() bool {
	quiet, evictedAtJump := 0, -1
	for range settlingSeconds {
		version, writes := s.version, s.writes
		s.tick(pick(s.random, 0, maxLag))
		busy := version != s.version || writes != s.writes && s.ignores == nil || s.controller == nil ||
			slices.ContainsFunc(s.plans(), func(plan *v1alpha1.Plan) bool { return !plan.Finished() }) ||
			slices.ContainsFunc(all[*corev1.Pod](s.api), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		if quiet++; busy {
			quiet = 0
		}
		if quiet < quietSeconds {
			continue
		}
		if evictedAtJump == len(s.evicted) {
			return true
		}
		quiet, evictedAtJump = 0, len(s.evicted)
		s.clock.Step(time.Hour)
	}
	return false
}

// tally counts the plans by how they ended, and the evicted pods by their last event.
func (s *soak) tally(counts map[string]int) {
	for _, c := range s.log[reflect.TypeFor[*v1alpha1.Plan]()] {
		if plan := c.object.(*v1alpha1.Plan); plan.Finished() && !c.deleted {
			counts[string(plan.Status.Phase)]++
		}
	}
	for _, name := range s.evicted {
		if events := s.events[name]; len(events) > 0 {
			reason, _, _ := strings.Cut(events[len(events)-1], ":")
			counts[reason]++
		}
	}
}

func TestSoak(t *testing.T) { trySeeds(t, newSoak) }

func TestSoakWithShares(t *testing.T) {
	trySeeds(t, func(t *testing.T, seed uint64) *soak {
		s := newSoakOn(t, seed, clustertest.New().AddA30("gpu-0").AddTwin("gpu-0").AddA30("gpu-1").AddTwin("gpu-1"))
		const share = clustertest.SharedGPU
		s.classes = []string{share, share, share, share, clustertest.MIG, clustertest.GPU}
		return s
	})
}

func trySeeds(t *testing.T, newSoak func(*testing.T, uint64) *soak) {
	counts := map[string]int{}
	for seed := range *soakSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := newSoak(t, seed)
			s.run()
			require.Empty(t, s.violations)
			s.tally(counts)
		})
	}
	t.Log(counts)
}

func misreadPods(change func(*corev1.Pod)) func(*soak) {
	return func(s *soak) {
		s.distort = func(object client.Object) {
			if pod, isPod := object.(*corev1.Pod); isPod {
				change(pod)
			}
		}
	}
}

func ignoreWrites[T client.Object](ignoredVerb string) func(*soak) {
	return func(s *soak) {
		s.ignores = func(verb string, object client.Object) bool {
			_, matches := object.(T)
			return matches && verb == ignoredVerb
		}
	}
}

// TestSoakFindsPlantedBugs shows that each invariant can fail.
func TestSoakFindsPlantedBugs(t *testing.T) {
	for name, test := range map[string]struct {
		plant  func(*soak)
		broken invariant
		// seed is where the search for a seed that shows the bug begins.
		seed uint64
	}{
		"preemptionPolicy is overlooked": {misreadPods(func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = nil }), evictionsAreJustified, 3},
		"every pod seems movable": {
			misreadPods(func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelMovable] = "true" }), evictionsAreJustified, 5,
		},
		"budgets seem generous": {func(s *soak) {
			s.distort = func(object client.Object) {
				if budget, isBudget := object.(*policyv1.PodDisruptionBudget); isBudget {
					budget.Status.DisruptionsAllowed *= 10
				}
			}
		}, budgetsHold, 41},
		"events are lost":          {func(s *soak) { s.deaf = true }, victimsAreTold, 0},
		"no device is tainted":     {ignoreWrites[*resourceapi.DeviceTaintRule]("create"), roomGoesToItsPod, 0},
		"no rule is swept away":    {ignoreWrites[*resourceapi.DeviceTaintRule]("deletecollection"), noTaintIsLeft, 0},
		"nobody preempts":          {func(s *soak) { s.options.Preemption = false }, nobodyStarves, 3},
		"nothing is moved":         {func(s *soak) { s.options.Moves = false }, nobodyStarves, 29},
		"pods seem to need no CPU": {misreadPods(func(pod *corev1.Pod) { pod.Spec.Containers = nil }), evictionsPayOff, 7},
		"no pod is let in":         {ignoreWrites[*corev1.Pod]("patch"), evictionsPayOff, 0},
		"plans never end":          {ignoreWrites[*v1alpha1.Plan]("update"), evictionsEnd, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := test.seed; seed < test.seed+200; seed++ {
				s := newSoak(t, seed)
				test.plant(s)
				if s.run(); s.violations[test.broken] != "" {
					t.Logf("seed %d: %s", seed, s.violations[test.broken])
					return
				}
			}
			t.Errorf("no seed has broken the invariant %q", test.broken)
		})
	}
}
