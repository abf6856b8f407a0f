package nvidia

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	nvlib "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// backendWithFiles returns a backend for a driver of version 1.2 that has these
// files besides its essential libraries. The search for files calls no library.
func backendWithFiles(t testing.TB, files ...string) *backend {
	t.Helper()
	lib := knownVersion{nvml.New(), "1.2"}
	b := &backend{host: device.Host{Root: t.TempDir(), DriverRoot: "/"}, nvml: lib, nvlib: nvlib.New(lib)}
	for _, file := range append(files, "usr/lib64/libcuda.so.1.2", "usr/lib64/libnvidia-ml.so.1.2") {
		require.NoError(t, durable.WriteFile(b.host.DriverPath(file), nil, 0o755))
	}
	return b
}

func TestALostFileIsAwaitedForAWhile(t *testing.T) {
	const encoder = "usr/lib64/libnvidia-encode.so.1.2"
	b, start := backendWithFiles(t, encoder), time.Now()
	_, err := b.common.get(b, start)
	require.NoError(t, err)

	require.NoError(t, os.Remove(b.host.DriverPath(encoder)))
	for _, elapsed := range []time.Duration{0, missingFileTimeout - time.Second} {
		_, err = b.common.get(b, start.Add(elapsed))
		require.ErrorContains(t, err, "has lost /"+encoder)
	}
	edits, err := b.common.get(b, start.Add(missingFileTimeout))
	require.NoError(t, err)
	require.False(t, mountsFile(edits.Mounts, filepath.Base(encoder)))
}

func TestAnEssentialLibraryIsAwaitedForGood(t *testing.T) {
	b, start := backendWithFiles(t), time.Now()
	require.NoError(t, os.Remove(b.host.DriverPath("usr/lib64/libcuda.so.1.2")))
	for _, elapsed := range []time.Duration{0, 10 * missingFileTimeout} {
		_, err := b.common.get(b, start.Add(elapsed))
		require.ErrorContains(t, err, "lacks libcuda.so.1.2")
	}
}

func TestAFileThatMovesIsNotLost(t *testing.T) {
	b := backendWithFiles(t, "usr/bin/nvidia-smi")
	_, err := b.common.get(b, time.Now())
	require.NoError(t, err)
	require.NoError(t, os.Rename(b.host.DriverPath("usr/bin"), b.host.DriverPath("usr/sbin")))
	edits, err := b.common.get(b, time.Now())
	require.NoError(t, err)
	require.True(t, mountsFile(edits.Mounts, "nvidia-smi"))
}

func TestAFileInAnUnwatchedDirectoryIsFoundByTheNextSearch(t *testing.T) {
	const icd = "etc/vulkan/icd.d/nvidia_icd.json"
	b, start := backendWithFiles(t, "etc/hostname"), time.Now()
	_, err := b.common.get(b, start)
	require.NoError(t, err)
	require.NoError(t, durable.WriteFile(b.host.DriverPath(icd), nil, 0o644))

	cached, err := b.common.get(b, start.Add(searchInterval/2))
	require.NoError(t, err)
	require.False(t, mountsFile(cached.Mounts, filepath.Base(icd)), "the driver root was searched again with no cause")
	searched, err := b.common.get(b, start.Add(searchInterval))
	require.NoError(t, err)
	require.True(t, mountsFile(searched.Mounts, filepath.Base(icd)))
}

// /var/run is an absolute link on most hosts.
func TestDriverRootBehindAnAbsoluteLink(t *testing.T) {
	b := backendWithFiles(t)
	require.NoError(t, os.Symlink("/usr", filepath.Join(b.host.Root, "driver")))
	b.host.DriverRoot = "/driver"
	edits, err := b.common.get(b, time.Now())
	require.NoError(t, err)
	require.Equal(t, "/usr/lib64/libcuda.so.1.2", edits.Mounts[0].HostPath)
	require.Equal(t, "/lib64/libcuda.so.1.2", edits.Mounts[0].ContainerPath)
}

func BenchmarkCachedCommonEdits(bench *testing.B) {
	b := backendWithFiles(bench, "usr/bin/nvidia-smi")
	for bench.Loop() {
		if _, err := b.common.get(b, time.Now()); err != nil {
			bench.Fatal(err)
		}
	}
}
