package claims_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
)

// runOnRestoringHost is run for a host that restores partitions. CreateByHand plays the host.
func runOnRestoringHost(t *testing.T, test func(*testing.T, *node)) {
	run(t, func(t *testing.T, n *node) {
		n.Options.Vendor.RestoresPartitionsOnBoot = true
		n.Restart()
		test(t, n)
	})
}

func TestRestoredPartitionIsKeptOnlyForALiveClaim(t *testing.T) {
	runOnRestoringHost(t, func(t *testing.T, n *node) {
		survivor, ended := newClaim("survivor", small), newClaim("ended", large)
		ids := n.MustPrepare(survivor)
		n.MustPrepare(ended)
		time.Sleep(time.Minute)
		n.Reboot()
		n.MustUnprepare(ended)
		require.NoError(t, n.Hardware.CreateByHand(0, small))
		require.NoError(t, n.Hardware.CreateByHand(0, large))

		require.Empty(t, n.Sweep().Foreign)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
		require.Equal(t, []string{small}, n.Resolve(ids))
		n.MustUnprepare(survivor)
		n.RequireClean()
	})
}

func TestReleasedRecordWaitsForTheHost(t *testing.T) {
	runOnRestoringHost(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		n.Reboot()
		n.Sweep() // Kerf creates the partition before the host does
		n.MustUnprepare(claim)
		require.Empty(t, n.Hardware.Partitions())
		require.ErrorContains(t, n.CheckReleased(n.Ctx), "may still make "+small+" again; try again in 10m1s")

		time.Sleep(claimstest.GracePeriod)
		n.Sweep()
		n.RequireClean()
	})
}

func TestVanishedPartitionIsTakenOffTheHostsList(t *testing.T) {
	runOnRestoringHost(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		require.NoError(t, n.Hardware.Destroy(n.Ctx, n.MustRecords()[0].Partition))
		destroys := countCalls(n, "Destroy", nil)
		n.MustUnprepare(claim)
		require.EqualValues(t, 1, destroys.Load())
		n.RequireClean()
	})
}
