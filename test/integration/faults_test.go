package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// vendor is two chips, with devices and calls to try on them.
type vendor struct {
	hardware string
	// first and second fit side by side on the first chip, which rival
	// shares with neither. elsewhere is on the other chip.
	first, second, rival, elsewhere string
	// byHand is a profile that fits beside first.
	chip, byHand string
	// changes are the calls that change the hardware.
	changes []string
}

func eachVendor(t *testing.T, test func(*testing.T, vendor)) {
	for _, v := range []vendor{
		{"h100-80:2", small, medium, "gpu-0", "gpu-1-mig-3g40gb-9-4", "gpu-0", "4g.40gb", []string{
			"nvmlDeviceCreateGpuInstanceWithPlacement", "nvmlGpuInstanceCreateComputeInstance",
			"nvmlComputeInstanceDestroy", "nvmlGpuInstanceDestroy", "nvmlDeviceSetMigMode",
		}},
		{"910b3:2", quarter, half, "npu-0", "npu-1-vnpu-vir10-3c-32g-0", "npu-0", "vir10_3c_32g", []string{
			"dcmi_create_vdevice", "dcmi_set_destroy_vdevice",
		}},
	} {
		t.Run(v.hardware, func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// requireServed checks that the ids lead to the only partition, and that it is whole.
func requireServed(t *testing.T, r *rig.Rig, ids []string) {
	t.Helper()
	partitions := r.Carved()
	require.Len(t, partitions, 1)
	require.NotZero(t, partitions[0].ComputeUnits)
	require.Subset(t, r.Nodes(ids...), partitions[0].DeviceNodes)
}

func TestAnyOneCallMayFailOrLie(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		cycle := func() {
			require.NoError(t, r.Reset(v.chip))
			claim := r.Claim("a", v.first)
			requireServed(t, r, r.Prepare(claim))
			r.Unprepare(claim)
			r.RequireClean()
		}
		cycle() // fills the caches, so that each cycle makes the same calls
		require.NoError(t, r.Trace(true))
		cycle()
		calls, err := r.Calls()
		require.NoError(t, err)
		require.NoError(t, r.Trace(false))
		require.NotEmpty(t, calls)

		for i, call := range calls {
			effects := []sim.Effect{sim.Fail}
			if slices.Contains(v.changes, call.Name) {
				effects = append(effects, sim.FailAfter, sim.Ignore)
			} else if i > 0 && calls[i-1].Name == call.Name {
				continue // one more profile in a walk
			}
			for _, effect := range effects {
				t.Log(i, call.Name, effect)
				require.NoError(t, r.Inject(sim.Fault{Skip: i, Times: 1, Effect: effect}))
				cycle()
				awaitFault(t, r, 1)
				require.NoError(t, r.ClearFaults())
			}
		}
	})
}

func TestHungCallIsKilledAndRetried(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware).WithHardwareTimeout(3 * time.Second)
		require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Call: v.changes[0], Times: 1, Effect: sim.HangAfter}))
		claim := r.Claim("slow", v.first)
		done := make(chan error)
		go func() {
			_, err := r.Claims.Prepare(r.Ctx, claim)
			done <- err
		}()
		awaitFault(t, r, 1)
		other := r.Claim("other", v.elsewhere)
		r.Prepare(other)
		r.Unprepare(other)
		require.NoError(t, <-done)
		requireServed(t, r, r.Prepare(claim))
	})
}

func TestUndoThatFailsIsFinishedLater(t *testing.T) {
	t.Parallel()
	r := impatient(rig.New(t, "h100-80"))
	for _, call := range []string{"nvmlGpuInstanceCreateComputeInstance", "nvmlGpuInstanceDestroy"} {
		require.NoError(t, r.Inject(sim.Fault{Call: call, Effect: sim.Fail}))
	}
	_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", small))
	require.Error(t, err)
	require.Len(t, r.Carved(), 1)
	require.Len(t, r.Reconcile().Stuck, 1)
	require.NoError(t, r.ClearFaults())
	require.Empty(t, r.Reconcile().Stuck)
	r.RequireClean()
}

func TestDiskFullOrReadOnly(t *testing.T) {
	t.Parallel()
	if !rig.OwnMounts(t) {
		return
	}
	eachVendor(t, func(t *testing.T, v vendor) {
		r := impatient(rig.New(t, v.hardware))
		require.NoError(t, os.Mkdir(r.CDIDir, 0o755))
		for _, dir := range []string{r.Host.PluginDir, r.CDIDir} {
			require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
			t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
		}
		for _, dir := range []string{r.Host.PluginDir, r.CDIDir} {
			running := r.Claim("running", v.first)
			ids := r.Prepare(running)
			refused := func() {
				_, err := r.Claims.Prepare(r.Ctx, r.Claim("new", v.second))
				require.ErrorContains(t, err, "writable")
				requireServed(t, r, ids)
			}

			// A child that another test has just forked holds our open files until it execs, and the mount is busy meanwhile.
			readOnly := func() bool { return unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, "") == nil }
			require.Eventually(t, readOnly, time.Minute, 10*time.Millisecond)
			refused()
			require.NoError(t, unix.Mount("", dir, "", unix.MS_REMOUNT, ""))

			filler := filepath.Join(dir, "filler")
			require.ErrorIs(t, os.WriteFile(filler, make([]byte, 1<<20), 0o600), unix.ENOSPC)
			if dir == r.Host.PluginDir {
				fillJournal(t, r)
			}
			refused()
			r.Unprepare(running) // pods can still end
			require.NoError(t, os.Remove(filler))
			r.RequireClean()
		}
	})
}

// fillJournal takes the room that the journal has within its blocks, with a
// record's own line, which may end in spaces.
func fillJournal(t *testing.T, r *rig.Rig) {
	require.Len(t, r.Records(), 1)
	require.NoError(t, os.WriteFile(r.JournalPath(), fmt.Appendf(nil, "%-*s\n", os.Getpagesize()-100, r.Records()[0]), 0o600))
}

func TestPodEndsOnACardThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, effect := range []sim.Effect{sim.Fail, sim.Hang} {
			r := rig.New(t, v.hardware).WithHardwareTimeout(3 * time.Second)
			claim := r.Claim("a", v.first)
			r.Prepare(claim)
			require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Effect: effect}))
			impatient(r).Unprepare(claim)
			require.Len(t, r.Carved(), 1)
			require.Error(t, r.Claims.CleanUp(r.Ctx), "a cleanup must not forget the partition")
			require.NoError(t, r.ClearFaults())
			r.Reconcile()
			r.RequireClean()
		}
	})
}
