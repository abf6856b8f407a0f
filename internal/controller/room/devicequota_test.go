package room

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func TestPodAtTheQuotasGatePreemptsNobody(t *testing.T) {
	s, waiter := crowded()
	waiter.Gated(v1alpha1.GateQuota)
	w := newWorld(t, s)
	w.run(planSeconds)
	require.Zero(t, w.writes, "no plan, no taint and no eviction")

	w.change("waiter", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a", "b")
}

func TestPodThatFallsOverQuotaPreemptsNobody(t *testing.T) {
	w := crowdedWorld(t)
	// The pod has passed the gate. Its quota is lowered just after its plan has been made.
	w.options.OverQuota = func(types.UID) bool { return len(w.plans()) > 0 }
	for range 4 * planSeconds {
		w.run(1)
		require.Empty(t, w.closedNodes())
	}
	w.requireOutcome(1, v1alpha1.PlanWithdrawn)
}

// fragmentedByATeam is fragmented with the waiting pod in another namespace, and a budget for the two running pods.
func fragmentedByATeam(budget string) *clustertest.Scene {
	s, waiter := fragmented()
	waiter.Namespace, waiter.Claim.Namespace = "second", "second"
	s.AddQuota(v1alpha1.QuotaGPUMemory, budget)
	return s
}

func TestPodIsNotMovedIntoAWaitForQuota(t *testing.T) {
	withRival := fragmentedByATeam("12Gi")
	withRival.Wait("rival", clustertest.Small, 1).Gated(v1alpha1.GateQuota)
	for name, s := range map[string]*clustertest.Scene{"a lowered quota": fragmentedByATeam("11Gi"), "a gated rival": withRival} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			for range 4 * planSeconds {
				w.run(1)
				require.Empty(t, w.closedNodes())
			}
			w.requireOutcome(1, v1alpha1.PlanWithdrawn)
			require.Contains(t, w.plans()[0].Status.Message, "the replacement of default/a would wait for quota")
		})
	}
}

func TestReplacementThatIsGatedForAWhileKeepsItsPlace(t *testing.T) {
	w := newWorld(t, fragmentedByATeam("12Gi"))
	for i := 0; i < planSeconds && w.pod("a-next") == nil; i++ {
		w.run(1)
	}
	w.change("a-next", func(pod *corev1.Pod) { clustertest.Pod{Pod: pod}.Gated(v1alpha1.GateQuota) })
	w.run(planSeconds)
	require.Equal(t, v1alpha1.PlanReplacing, w.plans()[0].Status.Phase)

	w.change("a-next", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a")
	require.Equal(t, "gpu-0-1g-3", w.deviceOf("a-next"))
}

func TestNoRoomIsMadeOnADeviceThatTheBudgetCannotPayFor(t *testing.T) {
	for name, test := range map[string]struct {
		budget       string
		priorityOnL4 int32
		evicted      []string
	}{
		"only the H100 can be had":  {"40Gi", 1000, nil},
		"the L4 costs a higher pod": {"40Gi", 50, []string{"on-l4"}},
		"the budget pays for both":  {"80Gi", 50, []string{"on-h100"}},
	} {
		t.Run(name, func(t *testing.T) {
			// The waiting pod is charged for the L4, which the scheduler would pick on the idle node.
			s := clustertest.New().AddL4("gpu-0").AddH100("gpu-1")
			onL4 := s.Run("on-l4", clustertest.GPU, "gpu-0")
			onL4.Spec.Priority, onL4.Spec.PreemptionPolicy = &test.priorityOnL4, new(corev1.PreemptNever)
			s.Run("on-h100", clustertest.GPU, "gpu-1")
			waitFor(s, "waiter", clustertest.GPU, 100).MoveTo("second")
			s.AddQuota(v1alpha1.QuotaGPUMemory, test.budget).Namespace = "second"
			w := newWorld(t, s)
			w.run(planSeconds)
			require.ElementsMatch(t, test.evicted, w.evicted)
		})
	}
}
