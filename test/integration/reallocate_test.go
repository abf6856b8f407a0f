package integration

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
	"github.com/kerf-dra/kerf/test/rig"
)

// allocatedAs returns the claim with another allocation, or with none.
func allocatedAs(r *rig.Rig, claim *resourceapi.ResourceClaim, devices ...string) *resourceapi.ResourceClaim {
	changed := claim.DeepCopy()
	changed.Status.Allocation = nil
	if len(devices) > 0 {
		changed.Status = r.Claim(claim.Name, devices...).Status
	}
	return changed
}

// follow tells Kerf of a claim as the API server has it now.
func follow(r *rig.Rig, claim *resourceapi.ResourceClaim) error {
	_, err := r.Claims.FollowAllocation(r.Ctx, fake.NewClientset(claim).ResourceV1(), claim)
	return err
}

// leftovers audits the node, where the kubelet lists these CDI ids and the API server has these claims.
func leftovers(t *testing.T, r *rig.Rig, listed []string, stored ...runtime.Object) []recovery.Leftover {
	t.Helper()
	var usage kubelet.Usage
	for _, id := range listed {
		usage.Claims = append(usage.Claims, kubelet.HeldDevice{CDIID: id})
	}
	collector := recovery.NewCollector(r.Claims, r.Inventory, fake.NewClientset(stored...).ResourceV1(), time.Hour)
	require.NoError(t, collector.Collect(r.Ctx, usage))
	found, err := collector.Leftovers()
	require.NoError(t, err)
	return found
}

func TestOldIDsLeadToTheNewAllocation(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("named", v.first)
		ids := r.Prepare(claim)
		old := r.Carved()[0]

		require.NoError(t, follow(r, allocatedAs(r, claim)))
		r.Reconcile()
		_, err := r.Container(ids...)
		require.ErrorContains(t, err, "unresolvable", "no new container may get the old device")
		require.Equal(t, old, r.Carved()[0], "the old container may still run")
		require.ErrorContains(t, r.Claims.CheckIdle(r.Ctx), "default/named", "nor may a cleanup take it")
		held := leftovers(t, r, nil)
		require.Len(t, held, 1)
		require.Subset(t, held[0].Obstructs, []string{v.first, v.rival})
		require.NotContains(t, held[0].Obstructs, v.second)
		_, err = impatient(r).Claims.Prepare(r.Ctx, r.Claim("other", v.first))
		require.ErrorContains(t, err, "of claim default/named")

		require.NoError(t, follow(r, allocatedAs(r, claim, v.elsewhere)))
		r.Reconcile()
		partitions := r.Carved()
		require.Len(t, partitions, 2)
		require.Equal(t, old, partitions[0])
		require.Subset(t, r.Nodes(ids...), partitions[1].DeviceNodes)

		r.Unprepare(claim)
		r.RequireClean()
	})
}

func TestHeldDeviceGoesAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("named", v.first)
		ids := r.Prepare(claim)
		require.NoError(t, follow(r, allocatedAs(r, claim)))
		moved := allocatedAs(r, claim, v.elsewhere)
		require.NoError(t, follow(r, moved))
		audit := func(collector *recovery.Collector) int {
			require.NoError(t, collector.Collect(r.Ctx, kubelet.Usage{}))
			r.Reconcile()
			return len(r.Carved())
		}
		// The hold is old, but nothing says that the kubelet was at work meanwhile.
		stored := journal.New(r.JournalPath())
		records, err := stored.All()
		require.NoError(t, err)
		records[0].HeldSince = time.Now().Add(-2 * time.Hour)
		require.NoError(t, stored.Put(records[0]))
		api := fake.NewClientset(moved).ResourceV1()
		require.Equal(t, 2, audit(recovery.NewCollector(r.Claims, r.Inventory, api, time.Hour)))
		require.Equal(t, 1, audit(recovery.NewCollector(r.Claims, r.Inventory, api, 0)))
		requireServed(t, r, ids)
		require.Empty(t, leftovers(t, r, ids, moved))

		require.NoError(t, os.Remove(r.JournalPath()))
		require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))
		r.Reconcile()
		requireServed(t, r, ids)
		require.NotEqual(t, v.chip, r.Carved()[0].Chip)
	})
}

func TestClaimThatGetsItsDeviceAgainKeepsThePartition(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("named", v.first)
		ids := r.Prepare(claim)
		partitions := r.Carved()
		require.NoError(t, follow(r, allocatedAs(r, claim)))
		require.NoError(t, follow(r, claim))
		r.EndHolds()
		r.Reconcile()
		require.Equal(t, partitions, r.Carved())
		requireServed(t, r, ids)
	})
}
