package defrag

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// randomShares returns a node whose two GPUs have up to eight shares and partitions, and a waiter.
func randomShares(random *rand.Rand) *clustertest.Scene {
	s := clustertest.New().AddA30("gpu-0").AddTwin("gpu-0").AddTwin("gpu-0-2g-0").AddT4("gpu-1")
	var pods []clustertest.Pod
	for i := 0; i < 30 && len(pods) < 8; i++ {
		n, name := s.Cluster().Nodes[0], fmt.Sprint("p", i)
		d := n.Devices[len(n.Devices)-1-random.IntN(5)]
		gib, compute := 1+random.IntN(7), random.IntN(3)*20
		amounts := cluster.Amounts{
			v1alpha1.CapacityMemory: int64(gib) << 30, v1alpha1.CapacityCompute: int64(compute), v1alpha1.CapacityShares: 1,
		}
		switch {
		case d.IsTwin() && d.Share(amounts).Fits():
			pods = append(pods, s.Run(name, clustertest.SharedGPU, d.Name).Sharing(gib, compute))
		case d.Profile() != cluster.Whole && d.Fits():
			pods = append(pods, s.Run(name, clustertest.MIG, d.Name))
		}
	}
	for _, pod := range pods {
		rank(pod, random.Int32N(4), time.Duration(1+random.IntN(40))*time.Minute)
	}
	guard(s, 1, pods[:2]...)
	class := []string{clustertest.GPU, clustertest.MIG, clustertest.SharedMIG, clustertest.SharedGPU, clustertest.SharedGPU}[random.IntN(5)]
	waiter := s.Wait("waiter", class, 1)
	if class == clustertest.SharedGPU || class == clustertest.SharedMIG {
		waiter.Sharing(2+random.IntN(11), random.IntN(4)*25)
	}
	waiter.Spec.Priority = new(2 + random.Int32N(4))
	return s
}

func TestPreemptionOfSharesIsAsGoodAsBruteForce(t *testing.T) { compareWithBruteForce(t, randomShares) }

// movableShares returns T4s, each with movable shares of so many GiB. They are named like gpu-1-0.
func movableShares(gpus ...[]int) *clustertest.Scene {
	s := clustertest.New()
	for i, shares := range gpus {
		gpu := fmt.Sprint("gpu-", i)
		s.AddT4(gpu)
		for j, gib := range shares {
			s.RunShare(fmt.Sprint(gpu, "-", j), gpu, gib, 0).Labels[v1alpha1.LabelMovable] = "true"
		}
	}
	return s
}

func TestMovesOfShares(t *testing.T) {
	for name, test := range map[string]struct {
		gpus [][]int
		// share is the waiter's, or 0 for a whole GPU.
		share int
		want  string
	}{
		"the GPU with the fewest shares is emptied": {[][]int{{2, 2, 2}, {4, 4}}, 0, "move gpu-1-0, move gpu-1-1"},
		"onto two others":                   {[][]int{{4, 6}, {12}, {10}}, 0, "move gpu-0-0, move gpu-0-1"},
		"the others have too little memory": {[][]int{{9}, {9}}, 0, "no plan"},
		"the others have too few shares":    {[][]int{{1, 1, 1, 1}, {1, 1, 1}}, 0, "no plan"},
		"one share makes room for another":  {[][]int{{8, 3}, {12}}, 8, "move gpu-0-1"},
		"a share that fits":                 {[][]int{{8, 3}, {12}}, 5, "fits"},
	} {
		t.Run(name, func(t *testing.T) {
			s := movableShares(test.gpus...)
			if test.share == 0 {
				s.Wait("waiter", clustertest.GPU, 1)
			} else {
				s.WaitForShare("waiter", test.share, 0)
			}
			require.Equal(t, test.want, summary(makeRoom(t, s, everyMeans, Policy{})))
			require.Equal(t, test.want, summary(findForWaiter(t, s)))
		})
	}
}

func TestDefragOpensOneSharedDestinationAfterAnother(t *testing.T) {
	s := movableShares([]int{3, 4, 3}, []int{10}, []int{12})
	for _, pod := range s.Pods[3:] {
		pod.Labels[v1alpha1.AnnotationDoNotMove] = "true"
	}
	plan := Find(t.Context(), s.Cluster(), nil, &Demand{Profile: cluster.Whole}, roomLimits)
	require.Equal(t, "move gpu-0-0, move gpu-0-1, move gpu-0-2", summary(plan))

	taints := newRunTaints(plan)
	require.Len(t, taints.rules, 6, "every device starts tainted")
	var opened []string
	ordered, _ := inOrderOfEviction(plan.Moves)
	for _, move := range ordered {
		for _, rule := range taints.open(move) {
			require.Contains(t, taints.rules, rule)
		}
		require.False(t, taints.devices.Has(move.To[0].ID))
		opened = append(opened, move.To[0].Name)
	}
	require.Equal(t, []string{"gpu-1-shared", "gpu-1-shared", "gpu-2-shared"}, opened)
	require.Empty(t, taints.closed)
}

// tradingShares returns a scene in which the waiter fits only if gpu-0-0 and gpu-1-0 trade their devices.
func tradingShares() *clustertest.Scene {
	s := movableShares([]int{8}, []int{4})
	s.RunShare("x", "gpu-0", 6, 0).Labels[v1alpha1.AnnotationDoNotMove] = "true"
	s.RunShare("y", "gpu-1", 8, 50).Labels[v1alpha1.AnnotationDoNotMove] = "true"
	s.WaitForShare("waiter", 6, 60)
	return s
}

func findForWaiter(t *testing.T, s *clustertest.Scene) Plan {
	c := s.Cluster()
	waiter := c.Pod(clustertest.Namespace, "waiter")
	return Find(t.Context(), c, nil, &Demand{Pod: waiter, Claims: c.UnallocatedClaims(waiter)}, roomLimits)
}

func TestOnlyTheControllerLetsSharesTradeDevices(t *testing.T) {
	require.Equal(t, "move gpu-0-0, move gpu-1-0", summary(makeRoom(t, tradingShares(), everyMeans, Policy{})))
	plan := findForWaiter(t, tradingShares())
	require.Equal(t, "no plan", summary(plan))
	require.Contains(t, plan.Obstacles, sharesWouldTrade)
}

func TestSharesLeaveADeviceBeforeOthersArrive(t *testing.T) {
	s := tradingShares().AddT4("gpu-2")
	s.RunShare("z", "gpu-2", 12, 0).Labels[v1alpha1.AnnotationDoNotMove] = "true"
	plan := findForWaiter(t, s)
	require.Equal(t, "move gpu-0-0, move gpu-1-0", summary(plan))
	for range 2 {
		ordered, _ := inOrderOfEviction(plan.Moves)
		require.Equal(t, []string{"gpu-2-shared", "gpu-1-shared"}, []string{ordered[0].To[0].Name, ordered[1].To[0].Name})
		slices.Reverse(plan.Moves)
	}

	// The pod's old device is the next destination, so it is no place for the replacement while it is tainted.
	ordered, _ := inOrderOfEviction(plan.Moves)
	taints, evicted := newRunTaints(plan), []*cluster.Pod{ordered[0].Pod}
	now := newCurrentCluster(&s.Snapshot, taints)
	require.False(t, now.canReplace(t.Context(), evicted))
	taints.open(ordered[0])
	require.True(t, now.canReplace(t.Context(), evicted))
}

func TestAMovedPodMayKeepOneOfItsSharedDevices(t *testing.T) {
	s := movableShares([]int{4}, nil, nil)
	mover := s.Claims[0]
	second := mover.Status.Allocation.Devices.Results[0]
	second.Device, mover.Spec.Devices.Requests[0].Exactly.Count = "gpu-1-shared", 2
	mover.Status.Allocation.Devices.Results = append(mover.Status.Allocation.Devices.Results, second)
	s.RunShare("x", "gpu-1", 4, 0).Labels[v1alpha1.AnnotationDoNotMove] = "true"
	s.RunShare("y", "gpu-2", 4, 0).Labels[v1alpha1.AnnotationDoNotMove] = "true"
	s.Wait("waiter", clustertest.GPU, 1)
	require.Equal(t, "move gpu-0-0", summary(findForWaiter(t, s)))
}

func TestAKeptShareKeepsItsDeviceShared(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	s.RunShare("a", "gpu-0", 4, 0)
	s.Wait("waiter", clustertest.GPU, 1).Spec.Priority = new(int32(10))
	c := s.Cluster()
	plan := func(kept ...*cluster.Device) string {
		policy := Policy{Pending: Pending{Devices: kept}}
		return summary(MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), everyMeans, policy, roomLimits))
	}
	require.Equal(t, "no plan", plan(c.Nodes[0].Devices[1].Share(cluster.Amounts{v1alpha1.CapacityMemory: 1 << 30})))
	require.Equal(t, "preempt a", plan())
}

func TestMoveOfAShareIsFoundOnTheLastOfManyNodes(t *testing.T) {
	const nodes = 100
	s, _ := cloneNodesOf(clustertest.New().AddT4("gpu-0").AddT4("gpu-1"), nodes)
	for i, node := range s.Nodes {
		// Every GPU has room for some share. But only the last has one that fits elsewhere, beside the pod that stays.
		sizes := []int{12, 12}
		if i == nodes-1 {
			sizes = []int{11, 5}
		}
		for gpu, gib := range sizes {
			pod := s.RunShare(fmt.Sprint(node.Name, "-", gpu), fmt.Sprint("gpu-", gpu), gib, 0)
			pod.Labels[v1alpha1.LabelMovable] = fmt.Sprint(gib != 11)
			pod.Spec.NodeName, pod.Claim.Status.Allocation.Devices.Results[0].Pool = node.Name, node.Name
		}
	}
	s.Wait("waiter", clustertest.GPU, 1)
	c := s.Cluster()
	limits := Limits{Evictions: 8, Steps: 500 * nodes}
	plan := MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), Allow{Moves: true}, Policy{}, limits)
	require.Equal(t, "move n099-1", summary(plan))
}
