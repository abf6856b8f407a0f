package claims_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device/fake"
)

func TestPrepareSwitchesTheModeBothWays(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		require.Equal(t, fake.SlicedMode, n.Hardware.Mode(0))
		n.MustUnprepare(claim)
		n.MustPrepare(newClaim("b", whole))
		require.Equal(t, fake.WholeMode, n.Hardware.Mode(0))
	})
}

func TestOnlyAnIdleCardIsSwitchedToItsPinnedMode(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", whole)
		n.MustPrepare(claim)
		n.Cards[0].PinnedMode = fake.SlicedMode
		n.Sweep()
		require.Equal(t, fake.WholeMode, n.Hardware.Mode(0))
		n.MustUnprepare(claim)
		n.Sweep()
		require.Equal(t, fake.SlicedMode, n.Hardware.Mode(0))
	})
}

func TestBlockedSwitchIsRetriedEvenBesideAdminAccess(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.MustPrepare(adminClaim("monitor", whole))
		n.Hardware.Fail("SetMode", errBroken)
		require.ErrorIs(t, n.PrepareError(newClaim("a", small)), errBroken)
		state := n.Sweep()
		require.ErrorIs(t, state.Blocked.Cause, errBroken)
		require.Contains(t, state.NeedBlockedMode, small)
		require.NotContains(t, state.NeedBlockedMode, whole)
		require.Empty(t, state.Failing)

		n.Hardware.Intercept(nil)
		require.Nil(t, n.Sweep().Blocked)
	})
}

func TestReconcileRecordsSwitchesNoMode(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.Hardware.Fail("SetMode", errBroken)
		require.ErrorIs(t, n.PrepareError(newClaim("a", small)), errBroken)
		n.Hardware.Intercept(nil)
		n.Cards[0].PinnedMode = fake.SlicedMode
		_, err := n.ReconcileRecords(n.Ctx, n.Cards[0])
		require.NoError(t, err)
		require.Equal(t, fake.WholeMode, n.Hardware.Mode(0))
	})
}
