package daemon

import (
	"encoding/json"
	"net/http"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/driver"
)

// loadSource is what loadHandler needs of a driver.
type loadSource interface {
	Load() ([]v1alpha1.ChipLoad, driver.LoadState)
}

// loadHandler serves the latest readings of all vendors as a NodeLoad. During a rolling update the pod
// that reads no vendor's chips refuses, so that its answer is not taken for that of a node without chips.
func loadHandler[S loadSource](sources []S) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		report, states := v1alpha1.NodeLoad{Chips: []v1alpha1.ChipLoad{}}, map[driver.LoadState]bool{}
		for _, source := range sources {
			chips, state := source.Load()
			report.Chips, states[state] = append(report.Chips, chips...), true
		}
		switch {
		case states[driver.LoadOff]:
			http.Error(w, "Kerf does not read the load on this node; set --load-interval above 0", http.StatusNotFound)
		case states[driver.LoadNotLeading] && !states[driver.LoadReading]:
			http.Error(w, "this Kerf does not lead the node yet; ask the node's other Kerf pod, or try again", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(report) // fails only if the client has gone
		}
	}
}
