package defrag

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// cloneNodes returns a scene of so many nodes with two A30s each, and a function that runs a movable pod on one of them.
func cloneNodes(count int) (s *clustertest.Scene, run func(node int, profile, device string)) {
	return cloneNodesOf(clustertest.New().AddA30("gpu-0").AddA30("gpu-1"), count)
}

// cloneNodesOf is cloneNodes for nodes like that of a scene.
func cloneNodesOf(s *clustertest.Scene, count int) (_ *clustertest.Scene, run func(node int, profile, device string)) {
	model, published := s.Nodes[0], slices.Clone(s.Slices)
	s.Nodes, s.Slices = nil, nil
	nameOf := func(node int) string { return fmt.Sprintf("n%03d", node) }
	for i := range count {
		node := model.DeepCopy()
		node.Name = nameOf(i)
		s.Nodes = append(s.Nodes, node)
		for _, slice := range published {
			own := *slice
			own.Name, own.Spec.NodeName, own.Spec.Pool.Name = slice.Name+node.Name, &node.Name, node.Name
			s.Slices = append(s.Slices, &own)
		}
	}
	return s, func(node int, profile, device string) {
		pod := s.Run(nameOf(node)+"-"+device, clustertest.MIG, device, clustertest.Selector("profile", profile))
		pod.Labels[v1alpha1.LabelMovable] = "true"
		pod.Spec.NodeName, pod.Claim.Status.Allocation.Devices.Results[0].Pool = nameOf(node), nameOf(node)
	}
}

func TestSelectorsOfMovedPodsDoNotUseUpTheSteps(t *testing.T) {
	const nodes = 100
	s, run := cloneNodes(nodes)
	for node := range nodes {
		for _, gpu := range []string{"gpu-0", "gpu-1"} {
			run(node, "2g.12gb", gpu+"-2g-0")
			run(node, "1g.6gb", gpu+"-1g-2")
		}
	}
	// This selects as the running 2g pods do, but in other words.
	s.Wait("waiter", clustertest.MIG, 1, clustertest.Selector("type", "mig"), clustertest.Selector("profile", "2g.12gb"))
	c := s.Cluster()
	limits := Limits{Evictions: 8, Steps: stepsPerSelection * nodes * len(c.Nodes[0].Devices) / 2}
	plan := MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), Allow{Moves: true}, Policy{}, limits)
	require.Len(t, plan.Moves, 1)
}

func TestMoveIsFoundOnTheLastOfManyNodes(t *testing.T) {
	const nodes = 200
	s, run := cloneNodes(nodes)
	for node := range nodes {
		for _, gpu := range []string{"gpu-0", "gpu-1"} {
			run(node, "2g.12gb", gpu+"-2g-0")
			run(node, "1g.6gb", gpu+"-1g-2")
			// Only on the last node is a 1g the only pod in the way of a 2g.
			if node < nodes-1 {
				run(node, "1g.6gb", gpu+"-1g-3")
			}
		}
	}
	s.Wait("waiter", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	c := s.Cluster()
	limits := Limits{Evictions: 8, Steps: 500 * nodes}
	plan := MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), Allow{Moves: true}, Policy{}, limits)
	require.Len(t, plan.Moves, 1)
	require.Equal(t, c.Nodes[nodes-1].Name, plan.Room[0].Node.Name)
}

func TestVacanciesChangeNoPlan(t *testing.T) {
	random, moves := rand.New(rand.NewPCG(1, 1)), 0
	for range 60 {
		const nodes = 3
		s, run := cloneNodes(nodes)
		for half := range nodes * 4 {
			node, gpu, start := half/4, half/2%2, half%2*2
			if random.IntN(3) == 0 {
				run(node, "2g.12gb", fmt.Sprintf("gpu-%d-2g-%d", gpu, start))
				continue
			}
			for i := range 1 + random.IntN(2) {
				run(node, "1g.6gb", fmt.Sprintf("gpu-%d-1g-%d", gpu, start+i))
			}
		}
		s.Wait("waiter", clustertest.MIG, 1+random.Int64N(2), clustertest.Selector("profile", "2g.12gb"))
		c := s.Cluster()
		waiter := c.Pod(clustertest.Namespace, "waiter")
		demand := &Demand{Pod: waiter, Claims: c.UnallocatedClaims(waiter)}
		want := Find(t.Context(), c, nil, demand, Limits{Evictions: 2, Steps: DefaultSteps})

		narrowed := newSearch(c, DefaultSteps)
		narrowed.policy, narrowed.vacancies = evictionPolicy{cluster: c}, newVacancies(narrowed)
		got := narrowed.find(t.Context(), demand, 2)
		require.True(t, slices.Equal(want.Room, got.Room))
		require.True(t, slices.EqualFunc(want.Moves, got.Moves, func(a, b Move) bool { return a.Pod == b.Pod && slices.Equal(a.To, b.To) }))
		moves += len(got.Moves)
	}
	require.Greater(t, moves, 30)
}
