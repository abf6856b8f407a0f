package sim_test

import (
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

func filesOf(t *testing.T, node *sim.Node, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(node.Root(), pattern))
	require.NoError(t, err)
	return files
}

func TestSessionKeepsTheDriverLoaded(t *testing.T) {
	withNVML(t, "l4", func(node *sim.Node) {
		require.ErrorIs(t, node.UnloadDriver("nvidia"), sim.ErrAttached)
		require.Equal(t, nvml.SUCCESS, nvml.Shutdown())
		require.NoError(t, node.UnloadDriver("nvidia"))
		require.Equal(t, nvml.ERROR_DRIVER_NOT_LOADED, nvml.Init())
		require.NoError(t, node.LoadDriver("nvidia", ""))
		require.Equal(t, nvml.SUCCESS, nvml.Init())
	})
}

func TestUnloadAndLoad(t *testing.T) {
	for _, test := range []struct{ vendor, chip, profile, nodes, major string }{
		{"nvidia", "gpu-0", "1g.10gb", "dev/nvidia*", "nvidia-uvm"},
		{"ascend", "npu-0", "vir05_1c_16g", "dev/*davinci*", "devdrv-cdev"},
	} {
		t.Run(test.vendor, func(t *testing.T) {
			node := newNode(t, "h100-80,910b3")
			nodes := filesOf(t, node, test.nodes)
			require.ErrorContains(t, node.LoadDriver(test.vendor, ""), "loaded already")
			partition := carve(t, node, test.chip, test.profile, 0)
			require.NoError(t, node.SetBusy(test.chip, partition.ID, true))
			require.ErrorIs(t, node.UnloadDriver(test.vendor), sim.ErrAttached)
			require.NoError(t, node.SetBusy(test.chip, partition.ID, false))

			require.NoError(t, node.UnloadDriver(test.vendor))
			require.Empty(t, partitions(t, node))
			require.Empty(t, filesOf(t, node, test.nodes))
			require.NotContains(t, readFile(t, node, "proc/devices"), test.major)
			_, err := node.Carve(test.chip, test.profile, 0)
			require.ErrorContains(t, err, "not loaded")

			require.ErrorContains(t, node.LoadDriver(test.vendor, "latest"), "version")
			require.NoError(t, node.LoadDriver(test.vendor, ""))
			require.Equal(t, nodes, filesOf(t, node, test.nodes))
			require.Contains(t, readFile(t, node, "proc/devices"), test.major)
			carve(t, node, test.chip, test.profile, 0)
		})
	}
	require.ErrorContains(t, newNode(t, "l4").UnloadDriver("ascend"), "choose from [nvidia]")
}

func TestAnotherDriverVersion(t *testing.T) {
	const version = "550.54.15"
	if childNode(t) != nil {
		require.Equal(t, version, must(nvml.SystemGetDriverVersion()))
		require.Equal(t, nvml.ERROR_NOT_SUPPORTED, code(recoveryAction(t, gpuByMinor(t, 0))))
		return
	}
	node := newNode(t, "l4")
	require.NoError(t, node.HideLibrary("nvidia"))
	require.NoError(t, node.UnloadDriver("nvidia"))
	require.NoError(t, node.LoadDriver("nvidia", version))
	require.NoError(t, node.Reveal(), "which must not bring the old library back")
	require.Equal(t, []string{filepath.Join(node.Root(), core.LibraryDir(), "libcuda.so."+version)},
		filesOf(t, node, filepath.Join(core.LibraryDir(), "libcuda.so.*.*")))
	output, err := child(t, node).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestHideAndReveal(t *testing.T) {
	node := newNode(t, "l4,910b3")
	nodes := filesOf(t, node, "dev/*")
	libraries := map[string]string{"nvidia": filepath.Join(core.LibraryDir(), nvidia.Library), "ascend": ascend.LibraryPath}
	for vendor, library := range libraries {
		require.NoError(t, node.HideLibrary(vendor))
		require.NoError(t, node.HideDeviceNodes(vendor))
		require.Empty(t, filesOf(t, node, library))
	}
	require.Empty(t, filesOf(t, node, "dev/*"))

	require.NoError(t, node.Reveal())
	require.Equal(t, nodes, filesOf(t, node, "dev/*"))
	for _, library := range libraries {
		require.FileExists(t, filepath.Join(node.Root(), library))
	}
}
