package integration

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// failToPrepare has the kubelet try a claim for a device, and give up on it.
func failToPrepare(t *testing.T, r *rig.Rig, name string) {
	t.Helper()
	claim := r.Claim("failing", name)
	_, err := impatient(r).Claims.Prepare(r.Ctx, claim)
	require.Error(t, err)
	r.Unprepare(claim)
}

func partitionsOf(card device.Card) (names []string) {
	for _, dev := range card.Devices {
		if !dev.Whole() {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}

func TestChipThatKeepsFailingIsWithheldUntilATrialSucceeds(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Call: v.changes[0], Effect: sim.Fail}))
		failToPrepare(t, r, v.first)
		for range 3 {
			failing := r.Reconcile().Failing
			require.Len(t, failing, 1)
			require.Equal(t, v.chip, failing[0].Chips)
			require.ElementsMatch(t, partitionsOf(r.Inventory.Cards[0]), failing[0].Devices)
		}
		neighbour, err := r.Claims.Reconcile(r.Ctx, r.Inventory.Cards[1])
		require.NoError(t, err)
		require.Empty(t, neighbour.Failing)

		require.NoError(t, r.ClearFaults())
		require.Empty(t, r.Reconcile().Failing)
		r.RequireClean()
	})
}

// hideLibcuda takes the library off the host, and returns a way to put it back.
func hideLibcuda(t *testing.T, r *rig.Rig) (restore func()) {
	paths, err := filepath.Glob(filepath.Join(r.Root(), "usr/lib/*/libcuda.so.*.*"))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	away := filepath.Join(r.Root(), "away")
	require.NoError(t, os.Rename(paths[0], away))
	return func() { require.NoError(t, os.Rename(away, paths[0])) }
}

func TestMissingDriverFileHarmsNoRunningPod(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"gpu-0", small} {
		r := rig.New(t, "h100-80")
		r.Prepare(r.Claim("a", name))
		hideLibcuda(t, r)
		for range 4 {
			state := r.Reconcile()
			require.Empty(t, state.Broken, name)
			require.Empty(t, state.Failing, name)
		}
	}
}

func TestPrepareThatSucceedsAtLastLeavesNothingWithheld(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	restore := hideLibcuda(t, r)
	done := make(chan error)
	go func() {
		_, err := r.Claims.Prepare(r.Ctx, r.Claim("a", small))
		done <- err
	}()
	require.Eventually(t, func() bool {
		state, err := r.Claims.ReconcileRecords(r.Ctx, r.Inventory.Cards[0])
		return err == nil && len(state.Failing) > 0
	}, time.Minute, 20*time.Millisecond)
	restore()
	require.NoError(t, <-done)
	require.Empty(t, r.Reconcile().Failing)
}

func TestOneMisreportedReadingChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	claim := r.Claim("a", small)
	r.Prepare(claim)
	partitions := r.Carved()
	misreport := sim.Fault{Call: "nvmlDeviceGetMigMode", Effect: sim.Ignore, Times: 1}

	require.NoError(t, r.Inject(misreport))
	require.Empty(t, r.Reconcile().Foreign)
	awaitFault(t, r, 1)
	require.Equal(t, partitions, r.Carved())
	require.False(t, warned(r, "a PartitionLost"))

	require.NoError(t, r.ClearFaults())
	require.NoError(t, r.Inject(misreport))
	r.Unprepare(claim)
	awaitFault(t, r, 1)
	r.RequireClean()
}

// renumber has Kerf remake the only vNPU under another id. Hand-made ones, in
// these groups, take the lowest ids meanwhile.
func renumber(t *testing.T, r *rig.Rig, profile string, groups ...int) {
	t.Helper()
	require.NoError(t, r.Destroy("npu-0", r.Carved()[0].ID))
	var byHand []sim.Partition
	for _, group := range groups {
		p, err := r.Carve("npu-0", profile, group)
		require.NoError(t, err)
		byHand = append(byHand, p)
	}
	require.Empty(t, r.Reconcile().Broken)
	for _, p := range byHand {
		require.NoError(t, r.Destroy("npu-0", p.ID))
	}
}

func TestFormerIDIsNotGivenToAnotherClaim(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	first := r.Claim("a", quarter)
	require.Contains(t, r.Nodes(r.Prepare(first)...), "/dev/davinci100")
	renumber(t, r, "vir10_3c_32g", -1)

	second := r.Claim("b", half)
	require.Contains(t, r.Nodes(r.Prepare(second)...), "/dev/davinci102")
	r.Unprepare(first)
	require.Contains(t, r.Nodes(r.Prepare(r.Claim("c", quarter))...), "/dev/davinci100")
}

// smallestVNPUs returns the seven vir01 devices of a 310P.
func smallestVNPUs(t *testing.T, r *rig.Rig) []string {
	names := r.Scheduler().GrantAll(slices.Repeat([]string{rig.Profile("vir01")}, 8)...)
	require.Len(t, names, 7)
	return names
}

func TestDevicesWithoutAnIDAreWithheld(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "310p3")
	names := smallestVNPUs(t, r)
	// A claim that has had three ids, and five others, take all eight.
	a := r.Claim("a", names[0])
	r.Prepare(a)
	own := r.Carved()[0].Start
	groups := slices.DeleteFunc([]int{0, 1, 2}, func(group int) bool { return group == own })
	renumber(t, r, "vir02", groups[:1]...)
	renumber(t, r, "vir02", groups[:2]...)
	for _, name := range names[1:6] {
		require.Empty(t, r.Reconcile().WithoutID)
		r.Prepare(r.Claim(name, name))
	}
	require.Equal(t, []string{names[6], "npu-0-vnpu-vir01-7", "npu-0-vnpu-vir02-1c-3"}, r.Reconcile().WithoutID, "all that still fits")
	r.Unprepare(a)
	require.Empty(t, r.Reconcile().WithoutID)
}

func TestIDsThatAwaitAReplayServeNewClaims(t *testing.T) {
	t.Parallel()
	r := impatient(rig.New(t, "310p3"))
	names := smallestVNPUs(t, r)
	for _, name := range names {
		r.Prepare(r.Claim("old-"+name, name))
	}
	reboot(t, r)
	r.Reconcile()
	old, err := r.Claims.Prepared()
	require.NoError(t, err)
	for _, record := range old {
		require.NoError(t, r.Claims.Unprepare(r.Ctx, record.Claim.UID))
	}
	require.Len(t, r.Records(), len(names), "they wait for the replay")

	require.Empty(t, r.Reconcile().WithoutID)
	for _, name := range names {
		r.Prepare(r.Claim("new-"+name, name))
	}
	partitions := r.Carved()
	require.Len(t, partitions, len(names))
	require.NoError(t, r.Replay())
	require.Empty(t, r.Reconcile().Foreign)
	require.Equal(t, partitions, r.Carved())
}

func TestFullDiskKeepsNoPodFromEnding(t *testing.T) {
	t.Parallel()
	if !rig.OwnMounts(t) {
		return
	}
	mountSmall := func(t *testing.T, dir string) (fill func()) {
		require.NoError(t, os.MkdirAll(dir, 0o755))
		require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
		t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
		return func() {
			require.ErrorIs(t, os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 1<<20), 0o600), unix.ENOSPC)
		}
	}
	t.Run("a claim of two devices", func(t *testing.T) {
		r := impatient(rig.New(t, "h100-80"))
		fill := mountSmall(t, r.CDIDir)
		claim := r.Claim("two", small, large)
		r.Prepare(claim)
		fill()
		r.Unprepare(claim)
		require.NoError(t, os.Remove(filepath.Join(r.CDIDir, "filler")))
		r.RequireClean()
	})
	t.Run("a lost chip", func(t *testing.T) {
		r := impatient(rig.New(t, "h100-80"))
		fill := mountSmall(t, r.Host.PluginDir)
		claim := r.Claim("a", small)
		r.Prepare(claim)
		fill()
		fillJournal(t, r)
		require.NoError(t, r.SetLost("gpu-0", true))
		r.Unprepare(claim)
	})
	t.Run("a lost journal", func(t *testing.T) {
		r := impatient(rig.New(t, "h100-80"))
		fill := mountSmall(t, r.Host.PluginDir)
		claim := r.Claim("a", small)
		r.Prepare(claim)
		require.NoError(t, os.Remove(r.JournalPath()))
		fill()
		r.Unprepare(claim)
		r.RequireClean()
	})
	t.Run("a Prepare whose records are stored in part", func(t *testing.T) {
		r := impatient(rig.New(t, "h100-80"))
		fill := mountSmall(t, r.Host.PluginDir)
		r.Prepare(r.Claim("resident", medium))
		resident := r.Carved()
		fill()
		// With ever more room, the disk fills up at each write of Prepare in turn.
		line := r.Records()[0]
		for room := len(line); room < 5*len(line); room += len(line) / 2 {
			padded := []byte(line + string(slices.Repeat([]byte{' '}, os.Getpagesize()-room-len(line))) + "\n")
			require.NoError(t, os.WriteFile(r.JournalPath(), padded, 0o600))
			r.WithPrepareTimeout(time.Second)
			claim := r.Claim("two", small, large)
			if _, err := r.Claims.Prepare(r.Ctx, claim); err == nil {
				impatient(r).Unprepare(claim)
			}
			r.Reconcile()
			require.Equal(t, resident, r.Carved(), "with room for %d bytes", room)
		}
	})
}
