package sim_test

import (
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// BenchmarkCalls loads the library into this process, so it can run only once.
func BenchmarkCalls(b *testing.B) {
	node, err := sim.New(b.TempDir(), "h100-80:mig=on", libDir(b))
	require.NoError(b, err)
	library := nvml.New(nvml.WithLibraryPath(filepath.Join(node.Root(), core.LibraryDir(), nvidia.Library)))
	require.Equal(b, nvml.SUCCESS, library.Init())
	gpu := must(library.DeviceGetHandleByIndex(0))
	profile := must(gpu.GetGpuInstanceProfileInfo(profile1g))

	b.Run("query", func(b *testing.B) {
		for b.Loop() {
			must(gpu.GetGpuInstances(&profile))
		}
	})
	b.Run("create and destroy", func(b *testing.B) {
		for b.Loop() {
			require.Equal(b, nvml.SUCCESS, must(gpu.CreateGpuInstance(&profile)).Destroy())
		}
	})
}
