package sim_test

import (
	"math"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/sim"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

func TestDriverOption(t *testing.T) {
	for hardware, want := range map[string]string{
		"h100-80:2:driver=535.129.03":       "535.129.03",
		"a100-80:mig=off:driver=535":        "535.104.05",
		"a100-40,l4:driver=570":             "570.86.15",
		"l4:driver=610":                     "610.0",
		"l4:driver=550,l4:driver=550.54.15": "550.54.15",
	} {
		require.Equal(t, want+"\n", readFile(t, newNode(t, hardware), "sys/module/nvidia/version"), hardware)
	}
	for hardware, message := range map[string]string{
		"l4:driver=":                  "is not a driver version",
		"l4:driver=latest":            "a branch like 535",
		"l4:driver=535,l4:driver=580": "a node has one driver",
		"h100-80:fabric=on":           "like fabric=2s",
	} {
		_, err := sim.New(t.TempDir(), hardware, libDir(t))
		require.ErrorContains(t, err, message, hardware)
	}
}

func TestNoProfilesWithMIGOffBefore550(t *testing.T) {
	withNVML(t, "h100-80:driver=545:names=always", func(*sim.Node) {
		require.Equal(t, 12030, must(nvml.SystemGetCudaDriverVersion()))
		gpu := gpuByMinor(t, 0)
		ask := func() []nvml.Return {
			return []nvml.Return{
				code(gpu.GetGpuInstanceProfileInfo(profile1g)),
				code(gpu.GetGpuInstanceProfileInfoV(profile1g).V2()),
				code(gpu.GetGpuInstancePossiblePlacements(&nvml.GpuInstanceProfileInfo{Id: 19})),
			}
		}
		require.Equal(t, []nvml.Return{nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NOT_SUPPORTED}, ask())
		require.Equal(t, nvml.SUCCESS, must(gpu.SetMigMode(nvml.DEVICE_MIG_ENABLE)))
		require.Equal(t, []nvml.Return{nvml.SUCCESS, nvml.SUCCESS, nvml.SUCCESS}, ask())
	})
}

func TestNoProfileNamesWithMIGOff(t *testing.T) {
	withNVML(t, "h100-80", func(*sim.Node) {
		gpu := gpuByMinor(t, 0)
		require.Equal(t, nvml.SUCCESS, code(gpu.GetGpuInstanceProfileInfo(profile1g)))
		require.Equal(t, nvml.ERROR_NOT_SUPPORTED, code(gpu.GetGpuInstanceProfileInfoV(profile1g).V2()))
	})
}

func TestASwitchEndsHandlesAndEventSets(t *testing.T) {
	withNVML(t, "h100-80,h100-80:switch=rebind", func(node *sim.Node) {
		gpu, rebinding := gpuByMinor(t, 0), gpuByMinor(t, 1)
		set := listen(t, gpu)
		require.Equal(t, nvml.SUCCESS, must(gpu.SetMigMode(nvml.DEVICE_MIG_ENABLE)))
		require.Equal(t, nvml.SUCCESS, code(gpu.GetName()), "a process's own switch")
		require.NoError(t, node.RaiseXID("gpu-0", 79, sim.RecoveryNone))
		require.Equal(t, nvml.ERROR_TIMEOUT, code(set.Wait(0)))

		require.NoError(t, node.SetMIGMode("gpu-0", false))
		require.Equal(t, nvml.ERROR_INVALID_ARGUMENT, code(gpu.GetName()))
		require.Equal(t, nvml.SUCCESS, code(gpuByMinor(t, 0).GetName()))

		require.Equal(t, nvml.SUCCESS, must(rebinding.SetMigMode(nvml.DEVICE_MIG_ENABLE)))
		require.Equal(t, nvml.ERROR_INVALID_ARGUMENT, code(rebinding.GetName()))
	})
}

func TestAnXIDNamesItsInstance(t *testing.T) {
	withNVML(t, "h100-80:mig=on", func(node *sim.Node) {
		set, partition := listen(t, gpuByMinor(t, 0)), carve(t, node, "gpu-0", "3g.40gb", 4)
		require.ErrorIs(t, node.RaiseInstanceXID("gpu-0", partition.ID+1, 94, sim.RecoveryNone), nvidia.ErrNotFound)
		require.NoError(t, node.RaiseInstanceXID("gpu-0", partition.ID, 94, sim.RecoveryNone))
		require.NoError(t, node.RaiseXID("gpu-0", 95, sim.RecoveryNone))
		require.EqualValues(t, partition.ID, must(set.Wait(0)).GpuInstanceId)
		require.EqualValues(t, uint32(math.MaxUint32), must(set.Wait(0)).GpuInstanceId)
	})
}

func TestClientsThatBlockInstances(t *testing.T) {
	node := newNode(t, "h100-80:mig=on")
	require.NoError(t, node.SetComputing("gpu-0", true))
	_, err := node.Carve("gpu-0", "1g.10gb", 0)
	require.ErrorIs(t, err, nvidia.ErrInUse)
	require.NoError(t, node.SetComputing("gpu-0", false))

	require.NoError(t, node.SetMonitored("gpu-0", true))
	partition := carve(t, node, "gpu-0", "1g.10gb", 0)
	require.ErrorIs(t, node.Destroy("gpu-0", partition.ID), nvidia.ErrInUse)
	require.Equal(t, "dcgm-exporter\n", readFile(t, node, "proc/5000001/comm"))
	require.NoError(t, node.Reset("gpu-0"))
	require.NoDirExists(t, node.Root()+"/proc/5000001")
}

func TestFabricRegistration(t *testing.T) {
	withNVML(t, "h100-80:mig=on:fabric=1h,h100-80", func(node *sim.Node) {
		state := func(minor int) uint8 { return must(gpuByMinor(t, minor).GetGpuFabricInfo()).State }
		require.EqualValues(t, nvml.GPU_FABRIC_STATE_COMPLETED, state(0))
		partition := carve(t, node, "gpu-0", "1g.10gb", 0)
		require.EqualValues(t, nvml.GPU_FABRIC_STATE_IN_PROGRESS, state(0))
		require.NoError(t, node.Destroy("gpu-0", partition.ID))
		require.EqualValues(t, nvml.GPU_FABRIC_STATE_IN_PROGRESS, state(0))

		require.EqualValues(t, nvml.GPU_FABRIC_STATE_NOT_SUPPORTED, state(1))
		require.NoError(t, node.SetFabricFault("gpu-1", sim.FabricRejected))
		require.EqualValues(t, nvml.GPU_FABRIC_STATE_COMPLETED, state(1))
		require.EqualValues(t, nvml.ERROR_UNKNOWN, must(gpuByMinor(t, 1).GetGpuFabricInfo()).Status)
	})
}
