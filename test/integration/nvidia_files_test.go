package integration

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim/core"
)

const (
	libcuda  = "libcuda.so.580.105.08"
	libnvml  = "libnvidia-ml.so.580.105.08"
	firmware = "gsp_ga10x.bin"

	mpsControl = "nvidia-cuda-mps-control"
	mpsServer  = "nvidia-cuda-mps-server"
)

// mountedFiles returns the names of the files that a container gets, and fails
// if the host lacks the source of one.
func mountedFiles(t *testing.T, r *rig.Rig, ids []string) (names []string) {
	t.Helper()
	container, err := r.Container(ids...)
	require.NoError(t, err)
	for _, mount := range container.Mounts {
		if mount.Source == os.DevNull { // nvcdi's mark for "no further GPUs"
			continue
		}
		source, err := securejoin.SecureJoin(r.Host.Root, mount.Source)
		require.NoError(t, err)
		require.FileExists(t, source)
		require.NotContains(t, mount.Destination, r.Host.Root)
		names = append(names, filepath.Base(mount.Destination))
	}
	return names
}

func TestDriverLayouts(t *testing.T) {
	t.Parallel()
	everything := []string{libcuda, libnvml, "nvidia-smi", mpsControl, mpsServer, firmware}
	for _, c := range []struct {
		layout, driverRoot string
		want               []string
	}{
		{"debian", "/", everything},
		{"talos", "/", everything},
		{"talos", "/usr/local", []string{libcuda, libnvml, "nvidia-smi", mpsControl, mpsServer}},
		{"talos-glibc", "/", everything},
		{"talos-glibc", "/usr/local", []string{libcuda, libnvml, "nvidia-smi", mpsControl, mpsServer}},
		{"talos-glibc", "/usr/local/glibc", []string{libcuda, libnvml}},
		{"bottlerocket", "/", everything},
		{"bottlerocket", "/usr/lib/nvidia/tesla", []string{libcuda, libnvml}},
	} {
		t.Run(c.layout+" at "+c.driverRoot, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, "l4")
			require.NoError(t, r.SetNVIDIALayout(c.layout))
			r.Host.Root, r.Host.DriverRoot = r.Root(), c.driverRoot
			r = r.Twin()

			ids := r.Prepare(r.Claim("a", "gpu-0"))
			require.ElementsMatch(t, c.want, mountedFiles(t, r, ids))

			// The container's loader finds libcuda only if the hook is told of its directory.
			container, err := r.Container(ids...)
			require.NoError(t, err)
			var hookArgs []string
			for _, hook := range container.Hooks.CreateContainer {
				if slices.Contains(hook.Args, "update-ldcache") {
					hookArgs = hook.Args
				}
			}
			for _, mount := range container.Mounts {
				if filepath.Base(mount.Destination) == libcuda {
					require.Contains(t, hookArgs, filepath.Dir(mount.Destination))
				}
			}
		})
	}
}

// takeAway moves a file off the node, and returns how to put it back.
func takeAway(t *testing.T, r *rig.Rig, name string) (putBack func()) {
	t.Helper()
	path, away := filepath.Join(r.Root(), name), filepath.Join(t.TempDir(), "away")
	require.NoError(t, os.Rename(path, away))
	return func() { require.NoError(t, os.Rename(away, path)) }
}

func TestNoContainerStartsWithoutAPartOfTheDriver(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		path string
		// seenBefore is whether a container has been given the file before it goes.
		seenBefore bool
	}{
		{filepath.Join(core.LibraryDir(), libcuda), false},
		{filepath.Join(core.LibraryDir(), libcuda), true},
		{filepath.Join(core.LibraryDir(), libnvml), true},
		{"usr/bin/nvidia-smi", true},
		{"lib/firmware/nvidia/580.105.08/" + firmware, true},
	} {
		name := filepath.Base(c.path)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, "h100-80")
			claim := r.Claim("a", small)
			if c.seenBefore {
				r.Prepare(claim)
				r.Unprepare(claim)
			}
			putBack := takeAway(t, r, c.path)
			r.WithPrepareTimeout(3 * time.Second)
			_, err := r.Claims.Prepare(r.Ctx, claim)
			require.ErrorContains(t, err, name)
			require.Equal(t, device.Transient, device.KindOf(err))
			r.RequireClean()

			putBack()
			r.WithPrepareTimeout(30 * time.Second)
			require.Contains(t, mountedFiles(t, r, r.Prepare(claim)), name)
		})
	}
}

// A container that restarts gets no new Prepare, so the sweep must bring its CDI file up to date.
func TestAFileThatAppearsReachesPreparedClaims(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "l4")
	ids := r.Prepare(r.Claim("a", "gpu-0"))
	const socket = "run/nvidia-persistenced/socket"
	for _, name := range []string{
		filepath.Join(core.LibraryDir(), "libnvidia-ptxjitcompiler.so.580.105.08"),
		"usr/bin/nvidia-debugdump",
		"lib/firmware/nvidia/580.105.08/gsp_tu10x.bin",
		socket,
	} {
		require.NotContains(t, mountedFiles(t, r, ids), filepath.Base(name))
		path := filepath.Join(r.Root(), name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, nil, 0o755))
		require.Empty(t, r.Reconcile().Broken)
		require.Contains(t, mountedFiles(t, r, ids), filepath.Base(name))
	}

	putBack := takeAway(t, r, socket)
	require.Empty(t, r.Reconcile().Broken, "a daemon may stop")
	require.NotContains(t, mountedFiles(t, r, ids), "socket")
	putBack()
	r.Reconcile()
	require.Contains(t, mountedFiles(t, r, ids), "socket")
}
