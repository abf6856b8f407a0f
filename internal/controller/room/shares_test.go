package room

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func waitForShare(s *clustertest.Scene, name string, gib int, priority int32) clustertest.Pod {
	return waitFor(s, name, clustertest.SharedGPU, priority).Sharing(gib, 0)
}

func runMovableShare(s *clustertest.Scene, name, gpu string, gib int) clustertest.Pod {
	pod := s.RunShare(name, gpu, gib, 0)
	pod.Labels[v1alpha1.LabelMovable] = "true"
	return pod
}

func TestPreemptionForAShareLeavesTheOtherShares(t *testing.T) {
	for _, hasRules := range []bool{true, false} {
		for killAt, writes := 0, 0; killAt <= writes; killAt++ {
			s := clustertest.New().AddT4("gpu-0")
			s.RunShare("a", "gpu-0", 2, 0)
			s.RunShare("b", "gpu-0", 6, 0)
			s.RunShare("c", "gpu-0", 6, 0).Spec.Priority = new(int32(10))
			waitForShare(s, "waiter", 8, 100)
			w := newWorld(t, s)
			w.hasRules = hasRules
			w.killAt(killAt)
			w.run(planSeconds)
			w.requireOutcome(1, v1alpha1.PlanSucceeded, "b")
			require.Equal(t, []string{"gpu-0-shared", ""}, []string{w.deviceOf("waiter"), w.deviceOf("b-next")})
			if killAt == 0 {
				writes = w.writes
			}
		}
	}
}

func TestOpeningASharedDeviceGivesAwayNoOtherPlansRoom(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	s.RunShare("quick", "gpu-0", 8, 0)
	s.RunShare("slow", "gpu-0", 8, 0)
	waitForShare(s, "waiter", 8, 100)
	waitForShare(s, "waiter-2", 8, 100)
	w := newWorld(t, s)
	w.linger(2*grace, "slow")
	w.run(3 * planSeconds)
	w.requireOutcome(2, v1alpha1.PlanSucceeded, "quick", "slow")
	require.Equal(t, []string{"gpu-0-shared", "gpu-0-shared"}, []string{w.deviceOf("waiter"), w.deviceOf("waiter-2")})
}

func TestEachMovedShareGetsItsOwnDestination(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0").AddT4("gpu-1").AddT4("gpu-2")
	// The scheduler tries the small share first, and would put it on gpu-1, which alone has room for the large one.
	runMovableShare(s, "a-small", "gpu-0", 4)
	runMovableShare(s, "b-large", "gpu-0", 6)
	s.RunShare("c", "gpu-1", 10, 0)
	s.RunShare("d", "gpu-2", 12, 0)
	waitFor(s, "waiter", clustertest.GPU, 0)
	w := newWorld(t, s)
	w.run(2 * planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a-small", "b-large")
	for pod, device := range map[string]string{"waiter": "gpu-0", "a-small-next": "gpu-2-shared", "b-large-next": "gpu-1-shared"} {
		require.Equal(t, device, w.deviceOf(pod), pod)
	}
}

func TestALateReplacementFindsItsShareKept(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0").AddT4("gpu-1")
	runMovableShare(s, "early", "gpu-0", 4)
	runMovableShare(s, "late", "gpu-0", 4).OwnedBy("Operator", "late")
	s.RunShare("c", "gpu-1", 8, 0)
	waitFor(s, "waiter", clustertest.GPU, 0)
	w := newWorld(t, s)
	w.run(planSeconds)
	require.Equal(t, "gpu-1-shared", w.deviceOf("early-next"))

	w.add(waitForShare(clustertest.New(), "a-rival", 4, 0))
	w.run(3)
	w.add(waitForShare(clustertest.New(), "late-next", 4, 0).OwnedBy("Operator", "late"))
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "early", "late")
	require.Equal(t, []string{"gpu-1-shared", ""}, []string{w.deviceOf("late-next"), w.deviceOf("a-rival")})
}

func TestAShareThatHasBeenPlacedIsNoLongerKept(t *testing.T) {
	s := clustertest.New().AddT4("gpu-0")
	s.RunShare("other", "gpu-0", 4, 0)
	replacement := s.RunShare("replacement", "gpu-0", 4, 0).OwnedBy("ReplicaSet", "moved")
	plan := &v1alpha1.Plan{}
	place := newPlace(s.Cluster().Nodes[0].HeldDevices()[:1])
	plan.Spec.Evictions = []v1alpha1.Eviction{{Controller: "moved", Destination: &place}, {Controller: "moved", Destination: &place}}
	require.Len(t, pendingOf(s.Cluster(), plan).Unclaimed(), 2)
	replacement.Spec.Tolerations = []corev1.Toleration{tolerationOf(plan)}
	require.Len(t, pendingOf(s.Cluster(), plan).Unclaimed(), 1)
}

func TestTheRoomsDeviceHasTheFirstTurn(t *testing.T) {
	// The scheduler tries gpu-2 first. It opens for the waiter, and what the waiter leaves of it is for b-medium.
	s := clustertest.New().AddT4("gpu-2").AddT4("gpu-0").AddT4("gpu-1")
	runMovableShare(s, "a-large", "gpu-2", 8)
	runMovableShare(s, "c-small", "gpu-2", 2)
	runMovableShare(s, "b-medium", "gpu-0", 4)
	s.RunShare("x", "gpu-2", 6, 0)
	s.RunShare("y", "gpu-0", 8, 50) // keeps the waiter off gpu-0
	s.RunShare("z", "gpu-1", 14, 0)
	waitFor(s, "waiter", clustertest.SharedGPU, 0).Sharing(6, 60)
	w := newWorld(t, s)
	w.run(2 * planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a-large", "b-medium", "c-small")
	for pod, gpu := range map[string]string{"waiter": "gpu-2", "a-large-next": "gpu-0", "b-medium-next": "gpu-2", "c-small-next": "gpu-1"} {
		require.Equal(t, gpu+v1alpha1.TwinSuffix, w.deviceOf(pod), pod)
	}
}
