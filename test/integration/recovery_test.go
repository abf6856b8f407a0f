package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func warned(r *rig.Rig, what string) bool {
	_, ok := r.Warnings.Load(what)
	return ok
}

func reboot(t *testing.T, r *rig.Rig) {
	require.NoError(t, r.Reboot())
	require.NoError(t, os.RemoveAll(r.CDIDir))
}

func TestResetIsReportedAndMadeGood(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("a", v.first)
		ids := r.Prepare(claim)
		before := r.Carved()
		r.Reconcile()
		require.Equal(t, before, r.Carved())
		require.False(t, warned(r, "a PartitionLost"))

		require.NoError(t, r.Reset(v.chip))
		require.Empty(t, r.Reconcile().Broken)
		requireServed(t, r, ids)
		require.True(t, warned(r, "a PartitionLost"))

		require.NoError(t, r.Reset(v.chip))
		r.Unprepare(claim)
		r.RequireClean()
	})
}

func TestVNPUKeepsItsCDIIDWhenItsOwnIsTaken(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	claim := r.Claim("a", quarter)
	ids := r.Prepare(claim)
	require.NoError(t, r.Reset("npu-0"))
	byHand, err := r.Carve("npu-0", "vir10_3c_32g", -1)
	require.NoError(t, err)
	require.Equal(t, 100, byHand.ID)

	require.Empty(t, r.Reconcile().Broken)
	require.NoError(t, os.RemoveAll(r.JournalPath()))
	require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))
	r.Reconcile()
	require.Contains(t, r.Nodes(ids...), "/dev/davinci101")
	require.NotContains(t, r.Nodes(ids...), "/dev/davinci100")
	require.Equal(t, r.Nodes(ids...), r.Nodes(r.Prepare(claim)...))
	r.Unprepare(claim)
	require.Equal(t, []sim.Partition{byHand}, r.Carved())
}

func TestReplayedVNPUs(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	survivor, ended := r.Claim("survivor", quarter), r.Claim("ended", half)
	ids := r.Prepare(survivor)
	r.Prepare(ended)
	reboot(t, r)
	r.Unprepare(ended)
	require.NoError(t, r.Replay())
	replayed := r.Carved()
	require.Len(t, replayed, 2)

	require.Empty(t, r.Reconcile().Foreign)
	require.Equal(t, replayed[:1], r.Carved(), "the survivor's is kept, and the other destroyed")
	require.Equal(t, ids, r.Prepare(survivor))
	require.False(t, warned(r, "survivor PartitionLost"))
	r.Unprepare(survivor)
	r.RequireClean()
}

func TestVNPUThatAResetTookIsNotReplayed(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	claim := r.Claim("a", quarter)
	r.Prepare(claim)
	require.NoError(t, r.Reset("npu-0"))
	r.Unprepare(claim)
	reboot(t, r)
	require.NoError(t, r.Replay())
	r.RequireClean()
}

func TestEmptiedJournalIsRebuilt(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("a", v.first)
		ids := r.Prepare(claim)
		partitions := r.Carved()
		require.NoError(t, os.Truncate(r.JournalPath(), 0))
		require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))
		require.Len(t, r.Records(), 1)
		require.Empty(t, r.Reconcile().Foreign)
		require.Equal(t, ids, r.Prepare(claim))
		require.Equal(t, partitions, r.Carved())
		require.NoDirExists(t, r.JournalPath()+"-unreadable")
		r.Unprepare(claim)
		r.RequireClean()
	})
}

func TestRecordThatComesBackSparesItsSuccessor(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		ended, successor := r.Claim("ended", v.first), r.Claim("successor", v.first)
		r.Prepare(ended)
		backup := r.Records()
		r.Unprepare(ended)
		r.Prepare(successor)
		partitions := r.Carved()
		require.NoError(t, os.WriteFile(r.JournalPath(), []byte(strings.Join(append(r.Records(), backup...), "\n")), 0o600))

		r.Unprepare(ended)
		require.Equal(t, partitions, r.Carved())
		require.Len(t, r.Records(), 1)
		r.Unprepare(successor)
		r.RequireClean()
	})
}

func TestAdminAccessNeitherCarvesNorDestroys(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		admin := func(device string) *resourceapi.ResourceClaim {
			claim := r.Claim("admin", device)
			claim.Status.Allocation.Devices.Results[0].AdminAccess = new(true)
			return claim
		}
		_, err := r.Claims.Prepare(r.Ctx, admin(v.first))
		require.ErrorContains(t, err, "admin access never carves")
		r.RequireClean()

		whole, part, owner := admin(v.rival), admin(v.first), r.Claim("owner", v.first)
		r.Prepare(whole)
		ids := r.Prepare(owner)
		partitions := r.Carved()
		require.Equal(t, r.Nodes(ids...), r.Nodes(r.Prepare(part)...))
		require.NoError(t, os.RemoveAll(r.JournalPath()))
		require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))
		r.Reconcile()
		r.Unprepare(whole)
		r.Unprepare(part)
		require.Equal(t, partitions, r.Carved())

		looking := r.Prepare(part)
		r.Unprepare(owner)
		r.Reconcile()
		require.Empty(t, r.Carved())
		_, err = r.Container(looking...)
		require.Error(t, err, "it would lead to the next tenant")
		r.Unprepare(part)
		r.RequireClean()
	})
}

func TestHandMadePartitionIsNeverDestroyed(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("a", v.first)
		r.Prepare(claim)
		byHand, err := r.Carve(v.chip, v.byHand, 0)
		require.NoError(t, err)
		state := r.Reconcile()
		require.Len(t, state.Foreign, 1)
		require.Empty(t, state.Broken)
		r.Unprepare(claim)
		r.Reconcile()
		require.Equal(t, []sim.Partition{byHand}, r.Carved())
	})
}
