package daemon

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/driver"
)

// vendorIn is a driver in a state, with one chip if it reads any.
type vendorIn driver.LoadState

func (v vendorIn) Load() (chips []v1alpha1.ChipLoad, state driver.LoadState) {
	if state = driver.LoadState(v); state == driver.LoadReading {
		chips = append(chips, v1alpha1.ChipLoad{Driver: "d", Chip: "c"})
	}
	return chips, state
}

func TestOnlyTheLeaderServesTheLoad(t *testing.T) {
	for _, test := range []struct {
		first, second driver.LoadState
		code          int
		body          string
	}{
		{driver.LoadReading, driver.LoadNoVendor, http.StatusOK, `{"chips":[{"driver":"d","chip":"c","time":null}]}`},
		{driver.LoadNotLeading, driver.LoadReading, http.StatusOK, `"chip":"c"`},
		{driver.LoadNoVendor, driver.LoadNoVendor, http.StatusOK, `{"chips":[]}`},
		{driver.LoadNotLeading, driver.LoadNoVendor, http.StatusServiceUnavailable, "other Kerf pod"},
		{driver.LoadOff, driver.LoadOff, http.StatusNotFound, "--load-interval"},
	} {
		answer := httptest.NewRecorder()
		loadHandler([]vendorIn{vendorIn(test.first), vendorIn(test.second)})(answer, nil)
		require.Equal(t, test.code, answer.Code)
		require.Contains(t, answer.Body.String(), test.body)
	}
}
