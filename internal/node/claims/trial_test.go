package claims_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFailingChipIsReportedUntilATrialSucceeds(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.Hardware.Fail("Create", errBroken)
		require.ErrorContains(t, n.PrepareError(newClaim("a", small)), errBroken.Error())
		var partitions []string
		for _, dev := range n.Cards[0].Devices[1:] {
			partitions = append(partitions, dev.DeviceName)
		}
		for range 3 {
			failing := n.Sweep().Failing
			require.Len(t, failing, 1)
			require.Equal(t, "chip-0", failing[0].Chips)
			require.Equal(t, partitions, failing[0].Devices)
		}
		neighbour, err := n.Reconcile(n.Ctx, n.Cards[1])
		require.NoError(t, err)
		require.Empty(t, neighbour.Failing)

		n.Hardware.Intercept(nil)
		require.Empty(t, n.Sweep().Failing)
		n.RequireClean()
	})
}

func TestDeviceThatFailsAloneIsReportedAlone(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		failCreateOf(n, small)
		require.ErrorContains(t, n.PrepareError(newClaim("a", small)), errBroken.Error())
		failing := n.Sweep().Failing
		require.Len(t, failing, 1)
		require.Equal(t, []string{small}, failing[0].Devices)
		n.RequireClean()
	})
}

func TestTrialNeverDisturbsAClaim(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		failCreateOf(n, small)
		require.ErrorContains(t, n.PrepareError(newClaim("a", small)), errBroken.Error())
		n.MustPrepare(newClaim("b", overSmall))
		creates := countCalls(n, "Create", nil)
		n.Sweep()
		require.Zero(t, creates.Load())
		require.Equal(t, []string{overSmall}, n.Hardware.Partitions())
		require.Empty(t, n.TakeSuspectedClaims())
	})
}

func TestTrialsAndSwitchesBackOff(t *testing.T) {
	for _, method := range []string{"Create", "SetMode"} {
		t.Run(method, func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				n.Options.RetryInterval = time.Minute
				n.Restart()
				calls := countCalls(n, method, errBroken)
				require.ErrorContains(t, n.PrepareError(newClaim("a", small)), errBroken.Error())
				sweepRetriesAfter := func(wait time.Duration) bool {
					time.Sleep(wait)
					calls.Store(0)
					n.Sweep()
					return calls.Load() > 0
				}
				require.True(t, sweepRetriesAfter(0))
				require.False(t, sweepRetriesAfter(59*time.Second))
				require.True(t, sweepRetriesAfter(time.Second))
				require.False(t, sweepRetriesAfter(time.Minute), "the wait has doubled")
				require.True(t, sweepRetriesAfter(time.Minute))
			})
		})
	}
}
