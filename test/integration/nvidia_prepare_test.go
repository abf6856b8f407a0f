package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestEveryMIGDeviceIsCreatedAsPublished(t *testing.T) {
	t.Parallel()
	const models = "a30 a100-40 a100-80 h100-80 h100-94 gh200 h200 b200 gb200 rtx-pro-6000 l4 testdata/unheard-of.yaml"
	for model := range strings.FieldsSeq(models) {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, model, withoutTwins)
			for _, dev := range r.Inventory.Cards[0].Devices {
				claim := r.Claim("each", dev.DeviceName)
				nodes := r.Nodes(r.Prepare(claim)...)
				own := []string{"/dev/nvidia0"}
				if created := r.Carved(); dev.Whole() {
					require.Empty(t, created)
				} else {
					require.Len(t, created, 1)
					require.Equal(t, dev.Profile, created[0].Profile)
					require.Equal(t, dev.Placement, created[0].Start)
					require.EqualValues(t, dev.Capacity["multiprocessors"], created[0].ComputeUnits, dev.DeviceName)
					own = append(own, created[0].DeviceNodes...)
				}
				own = append(own, "/dev/nvidiactl", "/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
				slices.Sort(own)
				require.Equal(t, slices.Compact(own), nodes)
				r.Unprepare(claim)
				r.RequireClean()
			}
		})
	}
}

func TestCDIFileHasTheHostsPaths(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", small)
	ids := r.Prepare(claim)
	require.Equal(t, []string{"k8s.gpu.nvidia.com/claim=" + string(claim.UID) + "-" + small}, ids)
	require.FileExists(t, filepath.Join(r.CDIDir, "k8s.gpu.nvidia.com-claim_"+string(claim.UID)+".yaml"))

	container, err := r.Container(ids...)
	require.NoError(t, err)
	require.Contains(t, container.Process.Env, "NVIDIA_VISIBLE_DEVICES=void")
	var mounted []string
	for _, mount := range container.Mounts {
		if mount.Source != os.DevNull { // nvcdi's mark for "no further GPUs"
			require.Equal(t, "/root"+mount.Destination, mount.Source)
		}
		mounted = append(mounted, filepath.Base(mount.Destination))
	}
	require.Subset(t, mounted, []string{"libcuda.so.580.105.08", "libnvidia-ml.so.580.105.08", "nvidia-smi"})
	require.NotEmpty(t, container.Hooks.CreateContainer)
	for _, hook := range container.Hooks.CreateContainer {
		require.Equal(t, filepath.Join(r.Host.PluginDir, "nvidia-cdi-hook"), hook.Path)
	}
}

func TestMIGModeFollowsTheClaims(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	for _, device := range []string{"gpu-0", small, "gpu-0"} {
		claim := r.Claim("a", device)
		r.Prepare(claim)
		current, pending, err := r.MIGMode("gpu-0")
		require.NoError(t, err)
		require.Equal(t, device == small, current)
		require.Equal(t, current, pending)
		r.Unprepare(claim)
	}
}

func TestNoModeIsLeftPending(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	require.NoError(t, r.SetHeld("gpu-0", true))
	require.NoError(t, r.SetMIGMode("gpu-0", true))
	r.Prepare(r.Claim("a", "gpu-0"))
	current, pending, err := r.MIGMode("gpu-0")
	require.NoError(t, err)
	require.False(t, current || pending)
}

func TestAmpereIsNeverSwitched(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "a100-80:mig=off")
	require.NoError(t, r.SetMIGMode("gpu-0", true))
	require.NoError(t, r.Reboot())
	_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", "gpu-0"))
	require.ErrorContains(t, err, "Ampere cannot switch back without a reset")
	_, pending, err := r.MIGMode("gpu-0")
	require.NoError(t, err)
	require.True(t, pending)
	r.RequireClean()
}

func TestMissingUVMModuleIsNamed(t *testing.T) {
	t.Parallel()
	r := impatient(rig.New(t, "h100-80"))
	require.NoError(t, os.WriteFile(filepath.Join(r.Host.Proc, "devices"), []byte("Character devices:\n195 nvidia\n"), 0o644))
	_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", small))
	require.ErrorContains(t, err, "modprobe nvidia-uvm")
	r.RequireClean()
}

func TestComputeInstanceFailureLeavesNoGPUInstance(t *testing.T) {
	t.Parallel()
	r := impatient(rig.New(t, "h100-80:2"))
	require.NoError(t, r.Inject(sim.Fault{Chip: "gpu-1", Call: "nvmlGpuInstanceCreateComputeInstance", Effect: sim.Fail}))
	_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", small, "gpu-1-mig-3g40gb-9-4"))
	require.ErrorContains(t, err, "device gpu-1-mig-3g40gb-9-4: create the compute instance: NVML says")
	require.ErrorContains(t, err, "reset the GPU")
	r.RequireClean()
}
