package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
)

func TestLoadThatCannotBeIsRefused(t *testing.T) {
	node, err := sim.New(t.TempDir(), "h100-80,910b3", libDir(t))
	require.NoError(t, err)
	for chip, profile := range map[string]string{"gpu-0": "1g.10gb", "npu-0": "vir05_1c_16g"} {
		require.ErrorContains(t, node.SetLoad(chip, sim.Load{Utilization: 101}), "from 0 to 100")
		require.ErrorContains(t, node.SetLoad(chip, sim.Load{Watts: -1}), "negative")
		require.NoError(t, node.SetLoad(chip, sim.Load{MemoryMiB: 20 << 10}))

		partition, err := node.Carve(chip, profile, 0)
		require.NoError(t, err)
		require.ErrorContains(t, node.SetLoad(chip, sim.Load{Utilization: 1}), "put the load on a")
		require.ErrorContains(t, node.SetPartitionLoad(partition, sim.Load{MemoryMiB: 20 << 10}), "the memory is")
		require.ErrorContains(t, node.SetPartitionLoad(partition, sim.Load{Celsius: 50}), "only a chip")

		require.NoError(t, node.SetPartitionLoad(partition, sim.Load{Utilization: 100}))
		require.NoError(t, node.Destroy(chip, partition.ID), "a load keeps nothing busy")
		require.Error(t, node.SetPartitionLoad(partition, sim.Load{}))
	}
}
