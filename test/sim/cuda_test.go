package sim_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const (
	mib      uint64 = 1 << 20
	gib             = 1024 * mib
	l4Memory        = 23034 * mib
)

func machineOf(t *testing.T, node *sim.Node) *core.Machine {
	t.Helper()
	machine, err := core.Open(node.Root())
	require.NoError(t, err)
	return machine
}

// environment has NAME=value entries.
func environment(entries ...string) cuda.Environment {
	return func(name string) (string, bool) {
		for _, entry := range entries {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				return value, true
			}
		}
		return "", false
	}
}

// app stands for a process with a context on its first device.
type app struct {
	*cuda.Process
	*cuda.Context
}

// tryApp starts an app. The pid matters only for finding its cgroup.
func tryApp(t *testing.T, node *sim.Node, pid int, env ...string) (app, error) {
	t.Helper()
	process, err := cuda.Start(machineOf(t, node), environment(env...), pid)
	if err != nil {
		return app{}, err
	}
	t.Cleanup(func() { _ = process.Exit() }) // Many tests end it earlier.
	context, err := process.Devices[0].NewContext()
	if err != nil {
		require.NoError(t, process.Exit())
	}
	return app{process, context}, err
}

func startApp(t *testing.T, node *sim.Node, env ...string) app {
	t.Helper()
	a, err := tryApp(t, node, 1, env...)
	require.NoError(t, err)
	return a
}

func requireRefused(t *testing.T, want cuda.Error, node *sim.Node, env ...string) {
	t.Helper()
	_, err := tryApp(t, node, 1, env...)
	require.ErrorIs(t, err, want)
}

// requireRoom checks what CUDA reports, and that the app gets exactly that much.
func (a app) requireRoom(t *testing.T, free, total uint64) {
	t.Helper()
	gotFree, gotTotal, err := a.Device.MemoryInfo()
	require.NoError(t, err)
	require.Equal(t, [2]uint64{free / mib, total / mib}, [2]uint64{gotFree / mib, gotTotal / mib}, "free and total MiB")
	require.ErrorIs(t, a.Allocate(free+1), cuda.ErrOutOfMemory)
	require.NoError(t, a.Allocate(free))
	require.NoError(t, a.Free(free))
}

func TestMemoryIsCountedAcrossProcesses(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	first, second := startApp(t, node), startApp(t, node)
	require.NoError(t, first.Allocate(22*gib-256*mib))
	second.requireRoom(t, l4Memory-22*gib-256*mib, l4Memory)
	requireRefused(t, cuda.ErrOutOfMemory, node)

	require.NoError(t, first.Exit())
	second.requireRoom(t, l4Memory-256*mib, l4Memory)
}

func TestAContextMakesItsDeviceBusy(t *testing.T) {
	t.Parallel()
	node := newNode(t, "h100-80")
	whole := startApp(t, node)
	_, err := node.Carve("gpu-0", "3g.40gb", 0)
	require.ErrorIs(t, err, nvidia.ErrInUse)
	require.ErrorIs(t, node.UnloadDriver("nvidia"), sim.ErrAttached)
	require.NoError(t, whole.Destroy())

	idle, used := carve(t, node, "gpu-0", "3g.40gb", 0), carve(t, node, "gpu-0", "1g.10gb", 4)
	_, err = whole.Device.NewContext()
	require.Equal(t, cuda.ErrDeviceUnavailable, cuda.Code(err), "the whole GPU is no device any more")
	part := startApp(t, node, "CUDA_VISIBLE_DEVICES="+used.UUID)
	require.Equal(t, used.ComputeUnits, part.Device.Multiprocessors)
	require.ErrorIs(t, part.Allocate(10*gib), cuda.ErrOutOfMemory)
	require.NoError(t, node.Destroy("gpu-0", idle.ID))
	require.ErrorIs(t, node.Destroy("gpu-0", used.ID), nvidia.ErrInUse)
	require.NoError(t, part.Exit())
	require.NoError(t, node.Destroy("gpu-0", used.ID))
}

func TestAResetEndsContexts(t *testing.T) {
	t.Parallel()
	node := newNode(t, "l4")
	a := startApp(t, node)
	require.NoError(t, node.Reset("gpu-0"))
	require.ErrorIs(t, a.Synchronize(), cuda.ErrContextDestroyed)
}

func TestWhichDevicesAProcessSees(t *testing.T) {
	t.Parallel()
	for driver, want := range map[string]int{"550": 1, "580": 2} {
		node := newNode(t, "h100-80:2:driver="+driver)
		require.Len(t, startApp(t, node, "CUDA_VISIBLE_DEVICES=1,7,0").Devices, 1, "the list ends at a wrong entry")
		requireRefused(t, cuda.ErrNoDevice, node, "CUDA_VISIBLE_DEVICES=")

		// The app above has gpu-0, whose index is 1.
		carve(t, node, "gpu-1", "1g.10gb", 0)
		carve(t, node, "gpu-1", "1g.10gb", 1)
		require.Len(t, startApp(t, node).Devices, want, "driver %s", driver)
	}
}

func TestComputeModes(t *testing.T) {
	withNVML(t, "l4", func(node *sim.Node) {
		gpu := gpuByMinor(t, 0)
		require.Equal(t, nvml.ERROR_INVALID_ARGUMENT, gpu.SetComputeMode(nvml.COMPUTEMODE_EXCLUSIVE_THREAD))
		require.Equal(t, nvml.SUCCESS, gpu.SetComputeMode(nvml.COMPUTEMODE_EXCLUSIVE_PROCESS))
		require.Equal(t, nvml.COMPUTEMODE_EXCLUSIVE_PROCESS, must(gpu.GetComputeMode()))

		first := startApp(t, node)
		requireRefused(t, cuda.ErrDeviceUnavailable, node)
		require.NoError(t, first.Allocate(gib))
		require.Equal(t, gib+256*mib, must(gpu.GetMemoryInfo()).Used)
		processes := must(gpu.GetComputeRunningProcesses())
		require.Len(t, processes, 1)
		require.Equal(t, gib+256*mib, processes[0].UsedGpuMemory)

		require.Equal(t, nvml.SUCCESS, gpu.SetComputeMode(nvml.COMPUTEMODE_PROHIBITED))
		require.NoError(t, first.Exit())
		requireRefused(t, cuda.ErrDeviceUnavailable, node)
		require.NoError(t, node.Reboot())
		require.Equal(t, nvml.COMPUTEMODE_DEFAULT, must(gpu.GetComputeMode()))
	})
}

// makeCgroup makes a cgroup that has the given processes, and returns its directory.
func makeCgroup(t *testing.T, node *sim.Node, path string, pids ...int) string {
	t.Helper()
	dir := filepath.Join(node.Root(), "sys/fs/cgroup", path)
	var procs []byte
	for _, pid := range pids {
		procs = append(strconv.AppendInt(procs, int64(pid), 10), '\n')
	}
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), procs, 0o644))
	return dir
}

func TestCgroupLimits(t *testing.T) {
	withNVML(t, "l4:driver=615", func(node *sim.Node) {
		gpu := gpuByMinor(t, 0)
		pod, limited := makeCgroup(t, node, "pod"), makeCgroup(t, node, "pod/limited", 10, 11)
		makeCgroup(t, node, "pod/limited-not", 20)
		require.Equal(t, nvml.SUCCESS, gpu.SetMemoryLimits_v1(limited, 0, 4*gib))
		apps := map[int]app{}
		for _, pid := range []int{10, 11, 20, 30} {
			a, err := tryApp(t, node, pid)
			require.NoError(t, err)
			apps[pid] = a
		}
		require.NoError(t, apps[10].Allocate(gib))
		apps[11].requireRoom(t, 3*gib-512*mib, 4*gib)
		apps[20].requireRoom(t, l4Memory-2*gib, l4Memory)
		require.Equal(t, gib+512*mib, must(gpu.GetMemoryLimits_v1(limited)).CurrentUsed)

		// A parent's limit holds for all its children together, and does not show as the total.
		require.Equal(t, nvml.SUCCESS, gpu.SetMemoryLimits_v1(pod, 0, 6*gib))
		apps[20].requireRoom(t, 5*gib-768*mib, l4Memory)
		apps[30].requireRoom(t, l4Memory-2*gib, l4Memory)

		require.Equal(t, nvml.SUCCESS, gpu.SetMemoryLimits_v1(pod, 0, nvml.DEVICE_MEMORY_LIMIT_MAX))
		require.Equal(t, nvml.ERROR_NOT_FOUND, code(gpu.GetMemoryLimits_v1(pod)))

		// A limit goes with its cgroup, but a soft limit leaves a trace.
		require.Equal(t, nvml.SUCCESS, gpu.SetMemoryLimits_v1(pod, gib, gib))
		require.NoError(t, os.RemoveAll(pod))
		left, err := node.MemoryLimits("gpu-0")
		require.NoError(t, err)
		require.Len(t, left, 1)
		require.Equal(t, "/pod", left[0].Cgroup.Path)
	})
}

func TestBadCgroupLimitsAreRefused(t *testing.T) {
	withNVML(t, "h100-80:driver=615", func(node *sim.Node) {
		gpu, cgroup := gpuByMinor(t, 0), makeCgroup(t, node, "a")
		require.Equal(t, nvml.ERROR_INVALID_ARGUMENT, gpu.SetMemoryLimits_v1(cgroup, 2*gib, gib))
		require.Equal(t, nvml.ERROR_INVALID_ARGUMENT, gpu.SetMemoryLimits_v1(cgroup, 0, 100*gib))
		require.Equal(t, nvml.ERROR_OPERATING_SYSTEM, gpu.SetMemoryLimits_v1(cgroup+"/missing", 0, gib))
		require.Equal(t, nvml.ERROR_OPERATING_SYSTEM, gpu.SetMemoryLimits_v1(node.Root(), 0, gib))
		part := must(nvml.DeviceGetHandleByUUID(carve(t, node, "gpu-0", "1g.10gb", 0).UUID))
		require.Equal(t, nvml.ERROR_NOT_SUPPORTED, part.SetMemoryLimits_v1(cgroup, 0, gib))
	})
}

func TestOlderDriversHaveNoCgroupLimits(t *testing.T) {
	withNVML(t, "l4:driver=590", func(node *sim.Node) {
		require.Equal(t, nvml.ERROR_FUNCTION_NOT_FOUND, gpuByMinor(t, 0).SetMemoryLimits_v1(makeCgroup(t, node, "a"), 0, gib))
	})
}
