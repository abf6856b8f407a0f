// Package health says which chips are unfit for new work. It remembers alarms,
// which the hardware raises only once, until there is reason to forget them.
package health

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// verdictLag is how long the vendor's driver gets to make up its mind about an
// alarm before its calling the card sound is believed.
const verdictLag = time.Minute

// alarm is the file in which a chip's first alarm outlasts a restart.
type alarm struct {
	device.Fault
	Card     string    `json:"card"`
	Boot     string    `json:"boot"`
	Raised   time.Time `json:"raised"`
	Odometer uint64    `json:"odometer,omitempty"`
	// Confirmed says that the verdict has been NeedsReset since.
	Confirmed bool `json:"confirmed,omitempty"`
}

// over reports whether the card was reset, rebooted or found sound since.
func (a alarm) over(card device.Address, boot string, now device.Health) bool {
	return a.Card != card.ID || a.Boot != boot ||
		now.ResetDetectionCounter != 0 && now.ResetDetectionCounter < a.Odometer ||
		now.RecoveryAction == device.RecoveryNone && (a.Confirmed || time.Since(a.Raised) > verdictLag)
}

// Monitor checks one vendor's cards. Only one may be at work on a node.
type Monitor struct {
	backend device.Backend
	host    device.Host
	// unsaved has, by chip, the alarms that the disk would not take.
	unsaved sync.Map
	// odometers has each card's last reading, by card id.
	odometers sync.Map
}

// NewMonitor returns a monitor that keeps alarms in the plugin directory.
func NewMonitor(backend device.Backend, host device.Host) *Monitor {
	return &Monitor{backend: backend, host: host}
}

// Check returns a card's health, with the standing alarms first among its
// faults. Those come with an error too: a card that cannot be asked has not
// been cured. So do incidents, which are never reported again.
func (m *Monitor) Check(ctx context.Context, card device.Card, config v1alpha1.Config) (device.Health, error) {
	boot, err := m.host.BootID()
	if err != nil {
		return device.Health{}, err
	}
	now, err := m.backend.Check(ctx, card.Address, config)
	if err != nil {
		now = device.Health{Alarms: now.Alarms, Incidents: now.Incidents}
	}
	odometer := m.odometer(card.ID, now)
	var faults []device.Fault
	for _, chip := range card.Chips {
		stored, standing := m.load(chip.Name)
		a := stored
		if standing && a.over(card.Address, boot, now) {
			standing = false
			m.forget(ctx, chip.Name)
		}
		if i := slices.IndexFunc(now.Alarms, func(f device.Fault) bool { return f.Chip == chip.Name }); i >= 0 && !standing {
			a, standing = alarm{Fault: now.Alarms[i], Card: card.ID, Boot: boot, Raised: time.Now(), Odometer: odometer}, true
		}
		if !standing {
			continue
		}
		a.Confirmed = a.Confirmed || now.RecoveryAction == device.RecoveryReset
		// Or a card that failed young could pass its old reading, unseen, soon
		// after a reset. Going by doubles keeps the writes rare.
		if now.ResetDetectionCounter/2 > a.Odometer {
			a.Odometer = now.ResetDetectionCounter
		}
		if _, unsaved := m.unsaved.Load(chip.Name); a != stored || unsaved {
			m.save(ctx, a)
		}
		faults = append(faults, a.Fault)
	}
	now.Faults = append(faults, now.Faults...)
	return now, err
}

// odometer returns the card's latest known reading. An alarm that comes while
// the card cannot be asked needs one too, or no reset would end the alarm.
func (m *Monitor) odometer(card string, now device.Health) uint64 {
	if now.ResetDetectionCounter != 0 {
		m.odometers.Store(card, now.ResetDetectionCounter)
	}
	stored, _ := m.odometers.Load(card)
	reading, _ := stored.(uint64)
	return reading
}

func alarmPath(host device.Host, chip string) string {
	return filepath.Join(host.PluginDir, "alarms", filepath.Base(chip)+".json")
}

func (m *Monitor) load(chip string) (a alarm, ok bool) {
	if unsaved, ok := m.unsaved.Load(chip); ok {
		return unsaved.(alarm), true
	}
	data, err := os.ReadFile(alarmPath(m.host, chip))
	return a, err == nil && json.Unmarshal(data, &a) == nil
}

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
