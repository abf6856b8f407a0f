package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// Devices of an H100 that fit side by side.
const (
	small  = "gpu-0-mig-1g10gb-19-6"
	medium = "gpu-0-mig-2g20gb-14-4"
	large  = "gpu-0-mig-4g40gb-5-0"
)

// impatient shortens the wait for a call that is meant to fail.
func impatient(r *rig.Rig) *rig.Rig {
	r.WithPrepareTimeout(3 * time.Second)
	return r
}

func awaitFault(t *testing.T, r *rig.Rig, times int) {
	t.Helper()
	require.Eventually(t, func() bool {
		fired, err := r.Fired()
		return err == nil && fired >= times
	}, time.Minute, 5*time.Millisecond)
}

func TestAbandonedCallKeepsItsCardFromOtherProcesses(t *testing.T) {
	t.Parallel()
	r := impatient(rig.New(t, "h100-80"))
	require.NoError(t, r.Inject(sim.Fault{Call: "nvmlDeviceCreateGpuInstanceWithPlacement", Effect: sim.Hang}))
	claim := r.Claim("a", small)
	_, err := r.Claims.Prepare(r.Ctx, claim)
	require.ErrorContains(t, err, "did not answer in time")

	other := r.Twin()
	other.WithPrepareTimeout(100 * time.Millisecond)
	_, err = other.Claims.Prepare(r.Ctx, r.Claim("b", medium))
	require.ErrorContains(t, err, "an earlier call for gpu-0 has not ended")
	other.Unprepare(claim)
	require.Len(t, r.Records(), 1, "the call may yet make the partition")
	require.NoError(t, r.ClearFaults())
	r.Reconcile()
	r.RequireClean()
}
