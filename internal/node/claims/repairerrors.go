package claims

import (
	"sync"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// repairErrors has the error of the last attempt to restore each prepared device. While the kubelet keeps
// calling Prepare for such a device, its claim is always locked, and Reconcile cannot try for itself.
type repairErrors struct {
	mu           sync.Mutex
	byDeviceName map[string]error
}

// note takes the outcome of any attempt at a device. One for a new claim erases the error of an earlier claim.
func (r *repairErrors) note(record journal.Record, err error) {
	if record.Kind() == journal.AdminAccess {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byDeviceName == nil {
		r.byDeviceName = map[string]error{}
	}
	if record.Phase != journal.Prepared || isEditsError(err) {
		err = nil
	}
	r.byDeviceName[record.Partition.DeviceName] = err
}

func (r *repairErrors) of(record journal.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byDeviceName[record.Partition.DeviceName]
}
