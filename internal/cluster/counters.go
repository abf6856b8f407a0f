package cluster

import "slices"

// Counters are amounts of a node's counters. The model numbers the counters of all of a node's pools from 0.
type Counters []int64

// CounterConsumption is the amount that a device consumes of one counter.
type CounterConsumption struct {
	// Counter is an index into the Counters of the device's node.
	Counter int
	Amount  int64
}

// Fits reports whether every counter has as much as the device consumes.
func (c Counters) Fits(d *Device) bool {
	for _, use := range d.Consumption {
		if use.Amount > c[use.Counter] {
			return false
		}
	}
	return true
}

// Consume subtracts what the device consumes.
func (c Counters) Consume(d *Device) {
	for _, use := range d.Consumption {
		c[use.Counter] -= use.Amount
	}
}

// Release undoes Consume.
func (c Counters) Release(d *Device) {
	for _, use := range d.Consumption {
		c[use.Counter] += use.Amount
	}
}

// FirstFit returns the devices that the allocator would grant one after another: each device that fits beside the
// devices before it. The counters stay as they are.
func (c Counters) FirstFit(devices []*Device) (granted []*Device) {
	left := slices.Clone(c)
	for _, d := range devices {
		if left.Fits(d) {
			left.Consume(d)
			granted = append(granted, d)
		}
	}
	return granted
}
