package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim/ascend"
)

// recordVNPUsOnHost lists the node's vNPUs for the replay at boot, as a Kerf did
// whose chart mounted the host's /etc/vnpu.cfg.
func (c *cluster) recordVNPUsOnHost() {
	c.t.Helper()
	for _, p := range c.partitions() {
		if strings.HasPrefix(p.Chip, "npu-") {
			require.NoError(c.t, c.Node().RecordOnHost(p.Chip, p.ID))
		}
	}
}

func TestDestroyedVNPUsDoNotReturnAtBoot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("910b3:2"))
	c.startResidents("old-vnpu")
	c.recordVNPUsOnHost()
	c.startResidents("new-vnpu")
	// npu-smi replaces the host's file while Kerf runs.
	byHand, err := c.Node().Carve("npu-1", "vir10_3c_32g", -1)
	require.NoError(t, err)
	c.stop("old-vnpu", "new-vnpu")

	require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{NoDriver: true}))
	replayed := c.partitions()
	require.Len(t, replayed, 1)
	require.Equal(t, byHand.ID, replayed[0].ID)
}

func TestNodeWithoutAscendIsLeftAlone(t *testing.T) {
	t.Parallel()
	// The lab comes up although a static GPU without a partition has no slice.
	options := lab.Options{Hardware: "a100-40", DriverConfig: filepath.Join(t.TempDir(), "config.yaml")}
	const static = "{apiVersion: kerf.dev/v1alpha1, kind: Config, rules: [{mode: static}]}"
	require.NoError(t, os.WriteFile(options.DriverConfig, []byte(static), 0o600))
	c := startCluster(t, options)

	require.NoFileExists(t, filepath.Join(c.Node().Root(), ascend.RecordPath))
	require.NoDirExists(t, filepath.Join(c.Node().Root(), "run/vnpu_cfg_lock"))
	require.Empty(t, c.glob(lab.KubeletDir+"/plugins*/*huawei*"))
	require.Contains(t, c.driverPod().Spec.Containers[0].Env, corev1.EnvVar{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"})
}
