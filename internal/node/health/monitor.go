// Package health says which chips are unfit for new work. The hardware raises an alarm
// only once, so this package remembers it, across restarts too, until the card has
// recovered or been reset, or the node has rebooted.
package health

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Monitor checks one vendor's cards. Only one may be at work on a node.
type Monitor struct {
	backend device.Backend
	host    device.Host
	// unsaved has the alarms that could not be written to the disk, by chip name.
	unsaved sync.Map
	// resetCounters has the last reading of each card's ResetDetectionCounter, by card ID.
	resetCounters sync.Map
}

// NewMonitor returns a monitor that keeps alarms in the plugin directory.
func NewMonitor(backend device.Backend, host device.Host) *Monitor {
	return &Monitor{backend: backend, host: host}
}

// Check returns a card's health, with the remembered alarms first among its faults.
//
// If the card cannot be asked, Check returns the alarms and incidents along with the
// error. Such a card has not recovered, and an incident is never reported again.
func (m *Monitor) Check(ctx context.Context, card device.Card, config v1alpha1.Config) (device.Health, error) {
	bootID, err := m.host.BootID()
	if err != nil {
		return device.Health{}, err
	}
	current, err := m.backend.Check(ctx, card.Address, config)
	if err != nil {
		current = device.Health{Alarms: current.Alarms, Incidents: current.Incidents}
	}
	if current.ResetDetectionCounter != 0 {
		m.resetCounters.Store(card.ID, current.ResetDetectionCounter)
	}
	var alarms []device.Fault
	for _, chip := range card.Chips {
		if fault, active := m.syncAlarm(ctx, card.Address, chip.Name, bootID, current); active {
			alarms = append(alarms, fault)
		}
	}
	current.Faults = append(alarms, current.Faults...)
	return current, err
}

// syncAlarm brings a chip's stored alarm up to date with a check, and returns it if it is active.
func (m *Monitor) syncAlarm(ctx context.Context, card device.Address, chip, bootID string, current device.Health) (device.Fault, bool) {
	stored, active := m.load(chip)
	if active && stored.isOver(card, bootID, current) {
		m.forget(ctx, chip)
		stored, active = alarm{}, false
	}
	next := stored
	if !active {
		i := slices.IndexFunc(current.Alarms, func(fault device.Fault) bool { return fault.Chip == chip })
		if i < 0 {
			return device.Fault{}, false
		}
		next = alarm{Fault: current.Alarms[i], CardID: card.ID, BootID: bootID, RaisedAt: time.Now(), ResetCounter: m.lastResetCounter(card.ID)}
	}
	next = next.updated(current)
	if _, unsaved := m.unsaved.Load(chip); unsaved || next != stored {
		m.save(ctx, next)
	}
	return next.Fault, true
}

// lastResetCounter returns a card's last known reading, or 0. An alarm that comes while
// the card cannot be asked needs a reading too, or no reset would end that alarm.
func (m *Monitor) lastResetCounter(cardID string) uint64 {
	stored, _ := m.resetCounters.Load(cardID)
	reading, _ := stored.(uint64)
	return reading
}
