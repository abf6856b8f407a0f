package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-dra/kerf/test/rig"
)

func sharing(
	source resourceapi.AllocationConfigSource, kind, interval string, requests ...string,
) resourceapi.DeviceAllocationConfiguration {
	raw := fmt.Sprintf(`{"apiVersion": "resource.nvidia.com/v1beta1", "kind": %q,
		"sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": %q}}}`, kind, interval)
	return resourceapi.DeviceAllocationConfiguration{Source: source, Requests: requests, DeviceConfiguration: resourceapi.DeviceConfiguration{
		Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: "gpu.nvidia.com", Parameters: runtime.RawExtension{Raw: []byte(raw)}},
	}}
}

func TestTimeSlicing(t *testing.T) {
	t.Parallel()
	const class, own = resourceapi.AllocationConfigSourceClass, resourceapi.AllocationConfigSourceClaim
	const gpu, mig = "GpuConfig", "MigDeviceConfig"
	type configs = []resourceapi.DeviceAllocationConfiguration
	r := rig.New(t, "h100-80:3")
	slices := func() (intervals [2]int) {
		for i := range intervals {
			var err error
			intervals[i], err = r.TimeSlice(fmt.Sprint("gpu-", i))
			require.NoError(t, err)
		}
		return intervals
	}
	claimWith := func(c ...resourceapi.DeviceAllocationConfiguration) *resourceapi.ResourceClaim {
		claim := r.Claim("a", "gpu-0", "gpu-1", "gpu-2-mig-1g10gb-19-0")
		claim.Status.Allocation.Devices.Results[1].Request = "r1/fallback"
		claim.Status.Allocation.Devices.Config = c
		return claim
	}
	for _, test := range []struct {
		configs configs
		want    [2]int
	}{
		{configs{sharing(class, gpu, "Long")}, [2]int{3, 3}},
		{configs{sharing(own, gpu, "Short", "r0"), sharing(class, gpu, "Long")}, [2]int{1, 3}},
		{configs{sharing(own, gpu, "Short"), sharing(own, gpu, "Medium", "r1")}, [2]int{1, 2}},
		{configs{sharing(class, gpu, "Long"), sharing(own, gpu, "")}, [2]int{0, 0}},
		{configs{sharing(own, gpu, "Long"), sharing(own, mig, "")}, [2]int{3, 3}},
	} {
		claim := claimWith(test.configs...)
		r.Prepare(claim)
		require.Equal(t, test.want, slices())
		r.Unprepare(claim)
		require.Zero(t, slices())
	}

	_, err := r.Claims.Prepare(r.Ctx, claimWith(sharing(own, gpu, "Long", "r2")))
	require.ErrorContains(t, err, "a GpuConfig cannot apply to gpu-2-mig-1g10gb-19-0")

	claim := claimWith(sharing(own, gpu, "Long"))
	r.Prepare(claim)
	require.NoError(t, os.RemoveAll(r.JournalPath()))
	r.Unprepare(claim)
	require.Zero(t, slices(), "after the journal was lost")

	require.NoError(t, os.Remove(filepath.Join(r.Root(), "usr/bin/nvidia-smi")))
	// A driver that has seen the file would wait for it to return.
	_, err = r.Twin().Claims.Prepare(r.Ctx, claim)
	require.ErrorContains(t, err, "nvidia-smi, which is not under")
	r.RequireClean()
}
