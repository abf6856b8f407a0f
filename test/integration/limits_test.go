package integration

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// One request gets unequal amounts if it names none, and its GPUs differ.
func TestHAMiCoreNumbersGPUsByTheirPCIAddress(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "l4:2", "{shares: {hamiCore: /libvgpu.so}}")
	library := filepath.Join(r.Host.Root, "libvgpu.so")
	require.NoError(t, os.WriteFile(library, nil, 0o644))
	r.Restart()

	claim := claimstest.WithShares(r.Claim("a", "gpu-0-shared", "gpu-1-shared"), 1000)
	results := claim.Status.Allocation.Devices.Results
	results[1].Request = results[0].Request
	results[1].ConsumedCapacity[v1alpha1.CapacityMemory] = resource.MustParse("2000Mi")
	container, err := r.Container(r.Prepare(claim)...)
	require.NoError(t, err)
	// The simulator gives gpu-1 the lower address.
	require.Subset(t, container.Process.Env,
		[]string{"CUDA_DEVICE_MEMORY_LIMIT_0=2000m", "CUDA_DEVICE_MEMORY_LIMIT_1=1000m", "CUDA_DEVICE_ORDER=PCI_BUS_ID"})
	r.Unprepare(claim)

	require.NoError(t, os.Remove(library))
	_, err = r.WithPrepareTimeout(3*time.Second).Claims.Prepare(r.Ctx, claim)
	require.ErrorContains(t, err, "the node has no file /libvgpu.so")
	r.RequireClean()
}

func claimWithMPS(r *rig.Rig, kind, deviceName string) *resourceapi.ResourceClaim {
	raw := fmt.Sprintf(`{"apiVersion": "resource.nvidia.com/v1beta1", "kind": %q, "sharing": {"strategy": "MPS"}}`, kind)
	config := resourceapi.DeviceAllocationConfiguration{Source: resourceapi.AllocationConfigSourceClaim}
	config.Opaque = &resourceapi.OpaqueDeviceConfiguration{Driver: r.Vendor.Driver, Parameters: runtime.RawExtension{Raw: []byte(raw)}}
	claim := r.Claim("mps", deviceName)
	claim.Status.Allocation.Devices.Config = []resourceapi.DeviceAllocationConfiguration{config}
	return claim
}

// pretendSupervisor answers that each daemon runs.
func pretendSupervisor(t *testing.T, dir mps.Dir) {
	require.NoError(t, os.MkdirAll(string(dir), 0o750))
	listener, err := net.Listen("unix", filepath.Join(string(dir), "socket"))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = bufio.NewReader(conn).ReadString('\n') // the other side reports a failure
			fmt.Fprintln(conn, `{"running": true}`)
			conn.Close()
		}
	}()
}

// The GPU Operator pauses Kerf, ends the pods, and then unloads the driver, which an MPS server would hold.
func TestDaemonsEndDuringAPause(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "l4:2")
	r.Host.HasService = true
	r.Restart()
	dir := mps.DirIn(r.Host.PluginDir)
	pretendSupervisor(t, dir)
	wantedDaemons := func() (count int) {
		for _, card := range r.Inventory.Cards {
			requests, err := dir.Read(card.ID)
			require.NoError(t, err)
			for _, request := range requests {
				count += len(request.UUIDs)
			}
		}
		return count
	}
	whole := claimWithMPS(r, "GpuConfig", "gpu-0")
	first, last := claimstest.WithShares(r.Claim("a", "gpu-1-shared"), 1000), claimstest.WithShares(r.Claim("b", "gpu-1-shared"), 1000)
	for _, claim := range []*resourceapi.ResourceClaim{whole, first, last} {
		r.Prepare(claim)
	}

	require.NoError(t, worker.Pause(r.Ctx, r.Host))
	r.Unprepare(first)
	require.Equal(t, 2, wantedDaemons())
	r.Unprepare(last)
	require.Equal(t, 1, wantedDaemons())
	r.Unprepare(whole)
	require.Zero(t, wantedDaemons())

	require.NoError(t, worker.Resume(r.Host))
	r.Restart()
	r.Reconcile()
	r.RequireClean()
	mode, err := r.ComputeMode("gpu-0")
	require.NoError(t, err)
	require.Equal(t, nvidia.ComputeDefault, mode)
}

func TestMPSConfigurationIsRefusedWithoutItsDaemon(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80").WithPrepareTimeout(3 * time.Second)
	for hasService, cause := range map[bool]string{false: "MPS is switched off", true: "the MPS pod does not run"} {
		r.Host.HasService = hasService
		r.Restart()
		for kind, name := range map[string]string{"GpuConfig": "gpu-0", "MigDeviceConfig": "gpu-0-mig-1g10gb-19-0"} {
			_, err := r.Claims.Prepare(r.Ctx, claimWithMPS(r, kind, name))
			require.ErrorContains(t, err, cause)
			r.RequireClean()
			require.NoFileExists(t, filepath.Join(r.Host.PluginDir, "kerf-mps/cards", r.Inventory.Cards[0].ID+".json"))
			if kind == "GpuConfig" {
				mode, err := r.ComputeMode(name)
				require.NoError(t, err)
				require.Equal(t, nvidia.ComputeDefault, mode)
			}
		}
	}
}
