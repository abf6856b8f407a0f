package defrag

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

const (
	randomNodeCPUs   = 8
	randomMinRunTime = 2 * time.Minute
)

// randomScene returns a node with two GPUs or two NPUs and up to eight pods, some of which share a claim, and a waiter.
func randomScene(random *rand.Rand) *clustertest.Scene {
	s, classes := clustertest.New(), []string{clustertest.GPU, clustertest.MIG, clustertest.Small}
	if random.IntN(2) == 0 {
		s.AddA30("gpu-0").AddA30("gpu-1")
	} else {
		s.Add310P("npu-0").Add310P("npu-1")
		classes = []string{clustertest.NPU, clustertest.VNPU}
	}
	s.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = *resource.NewQuantity(randomNodeCPUs, resource.DecimalSI)
	var pods []clustertest.Pod
	n := s.Cluster().Nodes[0]
	for _, i := range random.Perm(len(n.Devices)) {
		if d := n.Devices[i]; d.Fits() && len(pods) < 6 {
			n.FreeCounters.Consume(d)
			pods = append(pods, s.Run(d.Name, classes[0], d.Name))
		}
	}
	pods = append(pods, runWithoutDevice(s, "plain"))
	if random.IntN(2) == 0 {
		pods = append(pods, share(s, "sharer", pods[0]))
	}
	for _, pod := range pods {
		askFor(rank(pod, random.Int32N(4), time.Duration(1+random.IntN(20))*time.Minute), "cpu", random.Int64N(3))
	}
	guard(s, random.Int32N(3), slices.DeleteFunc(pods, func(clustertest.Pod) bool { return random.IntN(3) > 0 })...)
	waiter := s.Wait("waiter", classes[random.IntN(len(classes))], 1+random.Int64N(2))
	askFor(waiter, "cpu", random.Int64N(5)).Spec.Priority = new(2 + random.Int32N(4))
	return s
}

// startsWaiter is the rules of preemption for a randomScene, written without the code under test.
func startsWaiter(t *testing.T, s *clustertest.Scene, c *cluster.Cluster, victims []*cluster.Pod) bool {
	waiter, guarded := c.Pod(clustertest.Namespace, "waiter"), int32(0)
	cpu := c.Nodes[0].Available.MilliCPU
	for _, victim := range victims {
		if victim.Priority() >= waiter.Priority() || testNow.Sub(victim.Status.StartTime.Time) < randomMinRunTime {
			return false
		}
		if victim.Labels["budget-0"] != "" {
			guarded++
		}
		cpu += victim.Requests().MilliCPU
	}
	if guarded > s.Budgets[0].Status.DisruptionsAllowed || waiter.Requests().MilliCPU > max(cpu, 0) {
		return false
	}
	released := slices.DeleteFunc(c.Nodes[0].Claims(), func(claim *cluster.Claim) bool {
		return slices.ContainsFunc(claim.Pods, func(pod *cluster.Pod) bool { return !slices.Contains(victims, pod) })
	})
	fits, err := c.CanAllocate(t.Context(), c.Nodes[0], c.UnallocatedClaims(waiter), cluster.SimulateOptions{Released: released})
	require.NoError(t, err)
	return fits
}

// score is the highest priority, the number of victims and the greatest age. Lower is better.
func score(victims []*cluster.Pod) []int64 {
	priority, age := int64(math.MinInt64), time.Duration(0)
	for _, victim := range victims {
		priority, age = max(priority, int64(victim.Priority())), max(age, testNow.Sub(victim.Status.StartTime.Time))
	}
	return []int64{priority, int64(len(victims)), int64(age)}
}

func TestPreemptionIsAsGoodAsBruteForce(t *testing.T) { compareWithBruteForce(t, randomScene) }

func compareWithBruteForce(t *testing.T, newScene func(*rand.Rand) *clustertest.Scene) {
	outcomes := map[string]int{}
	for seed := range uint64(80) {
		s := newScene(rand.New(rand.NewPCG(seed, 0)))
		c := s.Cluster()
		subsets := [][]*cluster.Pod{nil}
		for _, pod := range c.Pods(func(pod *cluster.Pod) bool { return !pod.WaitsForNode() }) {
			for _, subset := range subsets {
				subsets = append(subsets, append(slices.Clip(subset), pod))
			}
		}
		slices.SortFunc(subsets, func(a, b []*cluster.Pod) int { return slices.Compare(score(a), score(b)) })
		best := slices.IndexFunc(subsets, func(victims []*cluster.Pod) bool { return startsWaiter(t, s, c, victims) })

		plan := makeRoom(t, s, everyMeans, Policy{MinRunTime: randomMinRunTime})
		require.Equal(t, best >= 0, plan.Room != nil, "seed %d: %v", seed, plan.Obstacles)
		if best < 0 {
			outcomes["no plan"]++
			continue
		}
		var victims []*cluster.Pod
		for _, move := range plan.Moves {
			require.Nil(t, move.To, "seed %d: no pod is movable", seed)
			victims = append(victims, c.Pod(move.Pod.Namespace, move.Pod.Name))
		}
		require.True(t, startsWaiter(t, s, c, victims), "seed %d: %s", seed, summary(plan))
		require.Equal(t, score(subsets[best]), score(victims), "seed %d: %v in place of %v", seed, victims, subsets[best])
		outcomes[fmt.Sprint(min(len(victims), 3), " victims")]++
	}
	require.Len(t, outcomes, 5, "the seeds must reach every kind of outcome: %v", outcomes)
}
