package worker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func (w *fakeWorker) ReadLoad(_ context.Context, card device.Address) ([]device.ChipReading, error) {
	return []device.ChipReading{{Chip: card.ID}}, w.enter("ReadLoad " + card.ID)
}

func (f *fixture) readLoad(ctx context.Context, id string) error {
	_, err := f.ReadLoad(ctx, card(id))
	return err
}

func TestAHungReadingCostsOneThread(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		repair := f.inject("ReadLoad a", hangs)
		require.Error(t, f.readLoad(gaveUp(), "a"))
		time.Sleep(10 * callTimeout)
		require.Equal(t, device.Hung, device.KindOf(f.readLoad(t.Context(), "a")))
		require.Equal(t, []int{0}, f.callers("ReadLoad a"), "no second reading joins the first")

		require.NoError(t, f.Create(t.Context(), device.Partition{Card: card("a")}))
		require.NoError(t, f.readLoad(t.Context(), "b"))
		require.Equal(t, []int{0}, f.callers("Create a"), "the card is not isolated, and the process not replaced")

		repair()
		time.Sleep(2 * time.Second)
		require.NoError(t, f.readLoad(t.Context(), "a"))
	})
}

func TestAHungReadingKeepsNoProcessAlive(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.inject("ReadLoad a", hangs)
		require.Error(t, f.readLoad(gaveUp(), "a"))
		require.Len(t, f.living(), 1)
		f.Close()
		require.Empty(t, f.living())
	})
}

func TestReadingsThatCrashRest(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		repair := f.inject("ReadLoad a", crashes)
		for range 5 {
			require.Error(t, f.readLoad(t.Context(), "a"))
			synctest.Wait()
		}
		require.Len(t, f.callers("ReadLoad a"), 2)
		require.NoError(t, f.observe(t.Context(), "a"))

		repair()
		time.Sleep(crashPause)
		require.NoError(t, f.readLoad(t.Context(), "a"))
	})
}

func TestAnIsolatedCardIsNotRead(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.inject("Observe a", hangs)
		require.Error(t, f.observe(t.Context(), "a"))
		require.Error(t, f.readLoad(t.Context(), "a"))
		require.Empty(t, f.callers("ReadLoad a"))
	})
}
