package claims_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

func TestSweepOfAHealthyCardWritesNoRecord(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.MustPrepare(newClaim("a", small, "chip-1"))
		n.InterceptPuts(func(journal.Record) error { return errBroken })
		for _, card := range n.Cards {
			state, err := n.Reconcile(n.Ctx, card)
			require.NoError(t, err)
			require.Empty(t, state.Broken)
		}
	})
}

func TestResetIsReportedAndRepaired(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		ids := n.MustPrepare(newClaim("a", small))
		n.Hardware.Reset(0)
		require.Empty(t, n.Sweep().Broken)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
		require.Equal(t, []string{small}, n.Resolve(ids))
		require.Equal(t, []string{"a PartitionLost"}, n.Warnings())
	})
}

func TestRebootIsRepairedWithoutAWarning(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		ids := n.MustPrepare(newClaim("a", small, "chip-1"))
		n.Reboot()
		require.Empty(t, n.Sweep().Broken)
		require.Equal(t, []string{small, "chip-1"}, n.Resolve(ids))
		require.Empty(t, n.Warnings())
	})
}

func TestPartitionThatCannotBeRestoredIsReportedDuringPrepare(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		n.Reboot()
		n.Hardware.Fail("Create", errBroken)
		prepared := make(chan error)
		go func() {
			_, err := n.Prepare(n.Ctx, claim)
			prepared <- err
		}()
		time.Sleep(n.Options.PrepareTimeout / 2) // on the bubble's clock
		state := n.Sweep()
		require.ErrorContains(t, state.Broken[small], errBroken.Error())
		require.Len(t, state.Failing, 1)
		require.Contains(t, state.Failing[0].Devices, small)

		n.Hardware.Intercept(nil)
		require.NoError(t, <-prepared)
		state = n.Sweep()
		require.Empty(t, state.Broken)
		require.Empty(t, state.Failing)
	})
}

func TestUnfinishedPrepareIsUndone(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.MustPrepare(newClaim("a", small))
		record := n.MustRecords()[0]
		record.Phase = journal.Preparing
		require.NoError(t, journal.New(n.JournalPath()).Put(record))
		n.Sweep()
		n.RequireClean()
	})
}

func TestForeignPartitionIsReportedAndNeverDestroyed(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		require.NoError(t, n.Hardware.CreateByHand(0, small))
		claim := newClaim("a", large)
		n.MustPrepare(claim)
		require.Len(t, n.Sweep().Foreign, 1)
		for _, name := range []string{small, overSmall} {
			require.ErrorContains(t, n.PrepareError(newClaim("b", name)), "a partition that Kerf did not make (1s at 0 on chip-0)")
		}
		n.MustUnprepare(claim)
		n.Sweep()
		require.Equal(t, []string{small}, n.Hardware.Partitions())
	})
}

func TestWhatTakesALostPartitionsPlaceIsForeign(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		ids := n.MustPrepare(claim)
		n.Hardware.Reset(0)
		require.NoError(t, n.Hardware.CreateByHand(0, overSmall))
		require.ErrorContains(t, n.Sweep().Broken[small], "a partition that Kerf did not make")
		require.Empty(t, n.Resolve(ids))

		// Kerf has seen its partition gone, so not even one of the same shape is its own.
		n.Hardware.Reset(0)
		require.NoError(t, n.Hardware.CreateByHand(0, small))
		n.MustUnprepare(claim)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
	})
}

func TestPartitionFoundAfterARebootIsForeign(t *testing.T) {
	for _, name := range []string{small, overSmall, whole} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				claim := newClaim("a", name)
				n.MustPrepare(claim)
				n.Reboot()
				require.NoError(t, n.Hardware.CreateByHand(0, small))
				require.ErrorContains(t, n.PrepareError(claim), "a partition that Kerf did not make")
				n.MustUnprepare(claim)
				require.Equal(t, []string{small}, n.Hardware.Partitions())
			})
		})
	}
}

func TestRecordThatComesBackSparesTheNextClaim(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		ended := newClaim("ended", small)
		n.MustPrepare(ended)
		backup := n.MustRecords()[0]
		n.MustUnprepare(ended)
		n.MustPrepare(newClaim("next", small))
		require.NoError(t, journal.New(n.JournalPath()).Put(backup))

		n.MustUnprepare(ended)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
		require.Len(t, n.MustRecords(), 1)
	})
}

func TestOneWrongReadingChangesNothing(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		liar, claim := withLyingBackend(n), newClaim("a", small)
		n.MustPrepare(claim)
		liar.emptyReadings = 1
		require.Empty(t, n.Sweep().Foreign)
		require.Empty(t, n.Warnings())

		liar.emptyReadings = 1
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestUnreadableEditsHarmNoRunningPod(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		ids := n.MustPrepare(newClaim("a", small))
		n.Hardware.Fail("Edits", errBroken)
		for range 4 {
			state := n.Sweep()
			require.Empty(t, state.Broken)
			require.Empty(t, state.Failing)
		}
		require.Equal(t, []string{small}, n.Resolve(ids))
	})
}
