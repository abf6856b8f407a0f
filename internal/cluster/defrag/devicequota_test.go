package defrag

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

func TestReplacementMustFitItsQuota(t *testing.T) {
	const small, large = "gpu-0-1g-1", "gpu-0-2g-2"
	for name, test := range map[string]struct {
		budget, destination string
		// rival is the class of another pod that waits, behind these gates.
		rival   string
		gates   []string
		refusal string
	}{
		"just enough":          {budget: "6Gi", destination: small},
		"a lowered quota":      {budget: "5Gi", destination: small, refusal: "0 is used, 5Gi is left, and the replacement needs 6Gi"},
		"a larger destination": {budget: "11Gi", destination: large, refusal: "the replacement needs 12Gi"},
		"a gated pod would take its part": {budget: "6Gi", destination: small, rival: clustertest.Small, gates: []string{v1alpha1.GateQuota},
			refusal: "6Gi is used (6Gi of that"},
		"a gated pod that needs more": {budget: "6Gi", destination: small, rival: clustertest.GPU, gates: []string{v1alpha1.GateQuota}},
		"a pod that a queue holds": {budget: "6Gi", destination: small, rival: clustertest.Small,
			gates: []string{v1alpha1.GateQuota, "kueue.x-k8s.io/admission"}},
		"a pod that has passed the gate": {budget: "17Gi", destination: large, rival: clustertest.Small, refusal: "6Gi is used (6Gi of that"},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New().AddA30("gpu-0")
			s.AddQuota(v1alpha1.QuotaGPUMemory, test.budget)
			s.Run("mover", clustertest.MIG, "gpu-0-1g-0")
			if test.rival != "" {
				s.Wait("rival", test.rival, 1).Gated(test.gates...)
			}
			c := s.Cluster()
			to := c.Device(resourceapi.DeviceRequestAllocationResult{
				Driver: clustertest.GPUDriver, Pool: clustertest.Node, Device: test.destination,
			})
			moves := []Move{{Pod: c.Pod(clustertest.Namespace, "mover"), To: []*cluster.Device{to}}}
			_, err := CheckQuotaBudgets(t.Context(), c, moves, EnforcedBudgets(c))
			if test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		})
	}
}

func TestApplyStopsAtAQuotaThatWasLowered(t *testing.T) {
	f := &fakeCluster{change: func(s scene) { s.AddQuota(v1alpha1.QuotaGPUMemory, "1Gi") }}
	synctest.Test(t, func(t *testing.T) {
		_, err := f.apply(t)
		require.ErrorContains(t, err, "would wait for quota")
		require.Empty(t, f.rulesAtEviction)
	})
}
