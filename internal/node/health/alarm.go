package health

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// recoveryActionLag is how long after an alarm the vendor's driver may still say,
// wrongly, that the card needs no recovery.
const recoveryActionLag = time.Minute

// alarm is a chip's first alarm, as stored in the plugin directory.
type alarm struct {
	device.Fault
	CardID   string    `json:"card"`
	BootID   string    `json:"boot"`
	RaisedAt time.Time `json:"raised"`
	// ResetCounter is a reading of Health.ResetDetectionCounter. A lower one shows a reset.
	ResetCounter uint64 `json:"odometer,omitempty"`
	// Confirmed says that the vendor's driver has asked for a reset since the alarm.
	Confirmed bool `json:"confirmed,omitempty"`
}

// isOver reports whether there is reason to forget the alarm.
func (a alarm) isOver(card device.Address, bootID string, current device.Health) bool {
	replaced := a.CardID != card.ID
	rebooted := a.BootID != bootID
	reset := current.ResetDetectionCounter != 0 && current.ResetDetectionCounter < a.ResetCounter
	recovered := current.RecoveryAction == device.RecoveryNone && (a.Confirmed || time.Since(a.RaisedAt) > recoveryActionLag)
	return replaced || rebooted || reset || recovered
}

// updated returns the alarm with what a later check has shown.
func (a alarm) updated(current device.Health) alarm {
	if current.RecoveryAction == device.RecoveryReset {
		a.Confirmed = true
	}
	// If the stored reading is small, the counter can fall and pass it again between
	// two checks, and the reset would go unseen. So raise the reading as the counter
	// grows, but only on each doubling, to limit writes to the disk.
	if current.ResetDetectionCounter/2 > a.ResetCounter {
		a.ResetCounter = current.ResetDetectionCounter
	}
	return a
}

func alarmPath(host device.Host, chip string) string {
	return filepath.Join(host.PluginDir, "alarms", filepath.Base(chip)+".json")
}

// load returns a chip's alarm. A file that cannot be read counts as none.
func (m *Monitor) load(chip string) (stored alarm, found bool) {
	if unsaved, ok := m.unsaved.Load(chip); ok {
		return unsaved.(alarm), true
	}
	data, err := os.ReadFile(alarmPath(m.host, chip))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	return stored, err == nil
}

// save stores an alarm on the disk or, failing that, in memory.
func (m *Monitor) save(ctx context.Context, a alarm) {
	data, err := json.Marshal(a)
	if err == nil {
		err = durable.WriteFile(alarmPath(m.host, a.Chip), data, 0o644)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot store an alarm; a restart would forget it", "chip", a.Chip)
		m.unsaved.Store(a.Chip, a)
		return
	}
	m.unsaved.Delete(a.Chip)
}

func (m *Monitor) forget(ctx context.Context, chip string) {
	m.unsaved.Delete(chip)
	if _, err := Clear(m.host, chip); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot remove an alarm that is over", "chip", chip)
	}
}

// Clear forgets a chip's alarm, and reports whether it had one.
func Clear(host device.Host, chip string) (bool, error) {
	err := os.Remove(alarmPath(host, chip))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
