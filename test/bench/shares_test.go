package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/rig"
)

func TestSharesFillTheFullestGPUFirst(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:2")
	pod := func(milli int64, count int, arrival, lifetime float64) tracePod {
		return tracePod{job{size{units: 1}, count, arrival, lifetime}, milli}
	}
	o, err := replayShares(t.Context(), hardware{r.Vendor.Driver, r.Inventory.Cards}, 1, []tracePod{
		pod(600, 1, 0, 9), pod(700, 1, 1, 9),
		pod(300, 1, 2, 9), // In name order, this pod would leave no room for the next.
		pod(400, 1, 3, 9),
		pod(10, 1, 4, 9),
		pod(1000, 2, 20, 9),
	})
	require.NoError(t, err)
	require.Equal(t, outcome{requested: 7, refused: 1, admitted: 5}, o)
}
