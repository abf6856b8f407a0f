package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func TestMovesCloseTheGap(t *testing.T) {
	t.Parallel()
	h, jobs := h100s(t), typicalMix.jobs(1, 1000, offeredLoad*float64(typicalMix.units))
	best := newIdeal(h, 1, typicalMix)
	moving := policy{order: v1alpha1.Pack, mover: newMover(best, time.Hour)}
	outcomes, err := compare(t.Context(), h, 1, jobs, []policy{moving, baseline})
	require.NoError(t, err)
	theirs, ours, least := outcomes[baseline].refused, outcomes[moving].refused, best.replay(jobs).refused
	require.Greater(t, theirs, least)
	require.GreaterOrEqual(t, 10*(theirs-ours), 9*(theirs-least))
	require.LessOrEqual(t, 10*outcomes[moving].evictions, outcomes[moving].admitted)
}

func TestSkippedSearchesChangeNothing(t *testing.T) {
	t.Parallel()
	h, m := h100s(t), h100Mixes[0]
	skipping := policy{order: v1alpha1.Pack, mover: newMover(newIdeal(h, 1, m), time.Hour)}
	searching := policy{order: v1alpha1.Pack, mover: newMover(nil, time.Hour)}
	outcomes, err := compare(t.Context(), h, 1, m.jobs(1, 100, float64(m.units)), []policy{skipping, searching})
	require.NoError(t, err)
	require.Positive(t, outcomes[searching].refused)
	require.Positive(t, outcomes[searching].evictions)
	require.Equal(t, outcomes[searching], outcomes[skipping])
}

func TestMovedJobsRest(t *testing.T) {
	t.Parallel()
	h, m := h100s(t), h100Mixes[0]
	// The shorter the lifetime, the more of it a job rests.
	resting := newMover(newIdeal(h, 1, m), time.Nanosecond)
	o, err := replay(t.Context(), h, 1, policy{order: v1alpha1.Pack, mover: resting}, m.jobs(1, 500, float64(m.units)))
	require.NoError(t, err)
	require.Positive(t, o.evictions)
	require.Len(t, resting.restsUntil, o.evictions, "no job is moved twice")
}
