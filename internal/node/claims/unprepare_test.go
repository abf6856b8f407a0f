package claims_test

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

func TestCDIIDsGoBeforeAnyPartition(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small, large)
		ids := n.MustPrepare(claim)
		n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
			if call.Method == "Destroy" {
				assert.Empty(t, n.Resolve(ids))
			}
			return nil
		})
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestPodEndsOnACardThatDoesNotAnswer(t *testing.T) {
	for _, kind := range []device.ErrorKind{device.Lost, device.Unloaded, device.Hung, device.Transient} {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				claim := newClaim("a", small)
				n.MustPrepare(claim)
				n.Hardware.Fail("Observe", kind.Errorf("no answer"))
				n.MustUnprepare(claim)
				require.ErrorContains(t, n.CleanUp(n.Ctx), "chip-0 may still have "+small)

				n.Hardware.Intercept(nil)
				n.Sweep()
				n.RequireClean()
			})
		})
	}
}

func TestReleaseOfAWholeChipNeedsNoHardware(t *testing.T) {
	run(t, func(_ *testing.T, n *node) {
		claim := newClaim("a", whole)
		n.MustPrepare(claim)
		n.Hardware.Fail("Observe", errBroken)
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestPartitionThatCannotBeDestroyedKeepsItsRoom(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		n.Hardware.Fail("Destroy", errBroken)
		require.ErrorIs(t, n.Unprepare(n.Ctx, claim.UID), errBroken)
		state := n.Sweep()
		require.Len(t, state.Stuck, 1)
		require.ErrorIs(t, state.StuckCause, errBroken)
		require.ErrorContains(t, n.PrepareError(newClaim("b", overSmall)), "of claim default/a")

		n.Hardware.Intercept(nil)
		require.Empty(t, n.Sweep().Stuck)
		n.RequireClean()
	})
}

func TestFullDiskKeepsNoPodFromEnding(t *testing.T) {
	run(t, func(_ *testing.T, n *node) {
		claim := newClaim("a", small, large)
		n.MustPrepare(claim)
		n.LoseJournal()
		n.InterceptPuts(func(journal.Record) error { return syscall.ENOSPC })
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestConfigMustBeResetOnlyIfItTookEffect(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		acceptConfigs(n)
		claim := withConfig(newClaim("a", whole), resourceapi.AllocationConfigSourceClaim, "slow")
		n.Hardware.Fail("ApplyConfig", errBroken)
		require.ErrorIs(t, n.PrepareError(claim), errBroken)
		n.RequireClean()

		n.Hardware.Intercept(nil)
		n.MustPrepare(claim)
		n.Hardware.Fail("ApplyConfig", errBroken)
		require.ErrorIs(t, n.Unprepare(n.Ctx, claim.UID), errBroken)
		require.Len(t, n.MustRecords(), 1)
	})
}

func TestCleanUpRestoresTheOriginalMode(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		require.ErrorContains(t, n.CheckIdle(n.Ctx), "default/a ("+small+")")
		require.ErrorContains(t, n.SetMode(n.Ctx, n.Cards[0].Address, fake.WholeMode), "while it is in use")

		n.MustUnprepare(claim)
		require.Equal(t, fake.SlicedMode, n.Hardware.Mode(0))
		require.NoError(t, n.CheckReleased(n.Ctx))
		require.NoError(t, n.CleanUp(n.Ctx))
		require.Equal(t, fake.WholeMode, n.Hardware.Mode(0))
	})
}
