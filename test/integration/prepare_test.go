package integration

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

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

func TestBothCallsAreIdempotent(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", small, large)
	r.Unprepare(claim)
	ids := r.Prepare(claim)
	carved := r.Carved()
	require.Len(t, carved, 2)

	// Two pods that share the claim can start together.
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			_, err := r.Claims.Prepare(r.Ctx, claim)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	require.Equal(t, ids, r.Prepare(claim))
	require.Equal(t, carved, r.Carved())

	r.Unprepare(claim)
	r.Unprepare(claim)
	r.RequireClean()
}

func TestRepeatedPrepareRemakesWhatIsMissing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", small, large)
	ids := r.Prepare(claim)
	before := r.Carved()
	require.NoError(t, r.Destroy("gpu-0", before[1].ID))
	require.NoError(t, os.RemoveAll(r.CDIDir))

	require.Equal(t, ids, r.Prepare(claim))
	after := r.Carved()
	require.Len(t, after, 2)
	require.Equal(t, before[0], after[0])
	require.Subset(t, r.Nodes(ids[0]), after[1].DeviceNodes)
}

func TestEachDeviceAnswersItsRequest(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", small, "nic-0", large)
	claim.Status.Allocation.Devices.Results[1].Driver = "nic.example.com"
	devices, err := r.Claims.Prepare(r.Ctx, claim)
	require.NoError(t, err)
	require.Len(t, devices, 2)
	require.Equal(t, large, devices[1].DeviceName)
	require.Equal(t, []string{"r2"}, devices[1].Requests)
	carved := r.Carved()
	require.Subset(t, r.Nodes(devices[1].CDIDeviceIDs...), carved[0].DeviceNodes)
	require.NotSubset(t, r.Nodes(devices[1].CDIDeviceIDs...), carved[1].DeviceNodes)
}

func TestPrepareRefusesOverlap(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{small, small}, {small, "gpu-0-mig-3g40gb-9-4"}, {small, "gpu-0"}, {"gpu-0", small}, {"gpu-0", "gpu-0"}} {
		t.Run(c[1]+" beside "+c[0], func(t *testing.T) {
			t.Parallel()
			r := impatient(rig.New(t, "h100-80"))
			holder := r.Claim("holder", c[0])
			r.Prepare(holder)
			carved := r.Carved()
			late := r.Claim("late", c[1])
			_, err := r.Claims.Prepare(r.Ctx, late)
			require.ErrorContains(t, err, c[0]+" of claim default/holder")
			r.Unprepare(late)
			require.Equal(t, carved, r.Carved())
			r.Unprepare(holder)
			r.RequireClean()
		})
	}
}

func TestBadClaimsAreRefusedByName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	for want, spoil := range map[string]func(*resourceapi.ResourceClaim){
		"device gpu-7 of pool node: node node does not have it": func(c *resourceapi.ResourceClaim) { c.Status.Allocation.Devices.Results[1].Device = "gpu-7" },
		"of pool elsewhere":           func(c *resourceapi.ResourceClaim) { c.Status.Allocation.Devices.Results[1].Pool = "elsewhere" },
		`"../x" is not a claim's UID`: func(c *resourceapi.ResourceClaim) { c.UID = "../x" },
	} {
		claim := r.Claim("a", small, large)
		spoil(claim)
		_, err := r.Claims.Prepare(r.Ctx, claim)
		require.ErrorContains(t, err, want)
		r.RequireClean()
	}
}

func TestCardsAreCarvedInParallel(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:3")
	for _, chip := range []string{"gpu-0", "gpu-1"} {
		require.NoError(t, r.Inject(sim.Fault{Chip: chip, Call: "nvmlDeviceCreateGpuInstanceWithPlacement", Effect: sim.Hang}))
	}
	done := make(chan error)
	go func() {
		_, err := r.Claims.Prepare(r.Ctx, r.Claim("slow", small, "gpu-1-mig-3g40gb-9-4"))
		done <- err
	}()
	awaitFault(t, r, 2)
	r.Prepare(r.Claim("quick", "gpu-2-mig-3g40gb-9-4"))
	require.Len(t, r.Carved(), 1)

	require.NoError(t, r.ClearFaults())
	require.NoError(t, <-done)
	require.Len(t, r.Carved(), 3)
}

func TestRemakingRespectsWhatTookThePlace(t *testing.T) {
	t.Parallel()
	for _, device := range []string{small, "gpu-0", "gpu-0-mig-3g40gb-9-4"} {
		t.Run(device, func(t *testing.T) {
			t.Parallel()
			r := impatient(rig.New(t, "h100-80"))
			claim := r.Claim("a", device)
			r.Prepare(claim)
			require.NoError(t, r.Reboot())
			byHand, err := r.Carve("gpu-0", "3g.40gb", 4)
			require.NoError(t, err)
			_, err = r.Claims.Prepare(r.Ctx, claim)
			require.ErrorContains(t, err, "a partition that Kerf did not make (3g.40gb at 4 on gpu-0)")
			r.Unprepare(claim)
			require.Equal(t, []sim.Partition{byHand}, r.Carved())
		})
	}
}

func TestBrokenCardDoesNotHoldUpAWholeChipsRelease(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", "gpu-0")
	r.Prepare(claim)
	require.NoError(t, r.Inject(sim.Fault{Effect: sim.Fail}))
	r.Unprepare(claim)
	r.RequireClean()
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
