package driver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/node/loop"
)

func TestOneVendorsFailureStopsNoOther(t *testing.T) {
	rival := errors.New("another program serves the driver name")
	vendors := func(otherPresent bool, reports *int) []*supervised {
		return []*supervised{
			{
				run:     func(context.Context) error { return rival },
				present: func() bool { return true },
				delay:   loop.Backoff(time.Second),
				report:  func(context.Context, error) { *reports++ },
			},
			{
				run:     func(ctx context.Context) error { <-ctx.Done(); return nil },
				present: func() bool { return otherPresent },
			},
		}
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var reports int
		require.NoError(t, supervise(ctx, vendors(true, &reports)))
		require.Equal(t, 7, reports, "at 0, 1, 3, 7, 15, 31 and 47 s")
		require.ErrorIs(t, supervise(t.Context(), vendors(false, &reports)), rival, "with nothing else to serve, Kerf ends")
	})
}
