package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/test/lab/probe"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// testContainersAllocate goes on with the claim of testDriverLibraries, and fills its 1g.10gb.
func testContainersAllocate(t *testing.T, c *cluster) {
	pod := probePod("holder", "both", "mig")
	pod.Spec.Containers[0].Args = []string{"-allocate", "8Gi"}
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000)), ReadOnlyRootFilesystem: new(true)}
	c.submit(pod)
	holder := c.probe("holder").CUDA
	require.True(t, holder.Granted(), holder.Result)
	require.Equal(t, 16, holder.Multiprocessors)

	allocate := func(container, amount string) *probe.Allocation {
		// The exit code says no more than the report, which kubectl's complaint follows.
		output, _ := runKubectl(t.Context(), c.Lab, "exec", "both", "-c", container, "--", "probe", "-once", "-allocate", amount)
		text, _, _ := strings.Cut(output, "command terminated")
		report, err := probe.Parse(text)
		require.NoError(t, err, output)
		return report.CUDA
	}
	neighbour := allocate("mig", "2Gi")
	require.Equal(t, "CUDA_ERROR_OUT_OF_MEMORY", neighbour.Result)
	require.Equal(t, holder.FreeMiB-holder.RequestMiB-256, neighbour.FreeMiB)
	require.True(t, allocate("gpu", "70Gi").Granted(), "the other container has the other GPU")

	partition := c.partitions()[0]
	require.ErrorIs(t, c.Node().Destroy(partition.Chip, partition.ID), nvidia.ErrInUse)
	c.deletePods("holder")
	require.True(t, allocate("mig", "9Gi").Granted())
}
