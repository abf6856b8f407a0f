package packing

import (
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
)

// card is a device.Card in the form that planning needs. A device is its index in
// Devices, and a counter is its index in capacity, because planning compares every
// layout with every device and would be slow on maps.
type card struct {
	device.Card
	// capacity has the counters of the idle card.
	capacity []int64
	// consumes has what each device takes from the counters.
	consumes [][]consumption
	// overlaps says whether two devices exclude each other even on an idle card.
	overlaps [][]bool
	// weights has what each device adds to the score while nothing is in its way.
	weights []int64
	// byProfile has the devices of each profile, in the best order for an idle card.
	byProfile map[profile][]int
	// pairedChips says that the chips are also published together and cannot be
	// partitioned, like the dies of an Ascend 910C module by default. A claim for
	// several chips needs such a card whole.
	pairedChips bool

	// current is the layout of the last updatePlans, and plans are the plans for it.
	current layout
	plans   map[profile]profilePlan
}

type consumption struct {
	counter int
	amount  int64
}

// layout is the state of a card's devices.
type layout struct{ allocated, tainted []int }

// with returns the layout after one more allocation.
func (l layout) with(dev int) layout { return layout{append(slices.Clip(l.allocated), dev), l.tainted} }

func newCard(described device.Card) *card {
	c := &card{Card: described, byProfile: map[profile][]int{}, pairedChips: hasPairedChips(described)}
	c.indexCounters()
	for i, dev := range c.Devices {
		c.byProfile[profileOf(dev)] = append(c.byProfile[profileOf(dev)], i)
	}
	for i, dev := range c.Devices {
		free := c.freeCounters(layout{}.with(i))
		overlaps := make([]bool, len(c.Devices))
		for other := range overlaps {
			overlaps[other] = other == i || !c.fits(free, other)
		}
		c.overlaps = append(c.overlaps, overlaps)
		c.weights = append(c.weights, weight(dev, len(c.byProfile[profileOf(dev)])))
	}
	for p, devices := range c.byProfile {
		c.byProfile[p] = c.idleOrder(devices)
	}
	return c
}

// indexCounters sets capacity and consumes.
func (c *card) indexCounters() {
	type counterName struct{ chip, name string }
	index := map[counterName]int{}
	for _, chip := range c.Chips {
		for name, amount := range chip.Counters {
			index[counterName{chip.Name, name}] = len(c.capacity)
			c.capacity = append(c.capacity, amount)
		}
	}
	c.consumes = make([][]consumption, len(c.Devices))
	for i, dev := range c.Devices {
		for chip, counters := range dev.ConsumesCounters {
			for name, amount := range counters {
				if amount > 0 {
					c.consumes[i] = append(c.consumes[i], consumption{index[counterName{chip, name}], amount})
				}
			}
		}
	}
}

func hasPairedChips(c device.Card) bool {
	together := slices.ContainsFunc(c.Devices, func(dev device.AllocatableDevice) bool { return len(dev.Chips) > 1 })
	partitioned := slices.ContainsFunc(c.Devices, func(dev device.AllocatableDevice) bool { return !dev.Whole() })
	return together && !partitioned
}

// freeCounters returns what a layout leaves of the counters.
func (c *card) freeCounters(l layout) []int64 {
	free := slices.Clone(c.capacity)
	for _, dev := range l.allocated {
		for _, taken := range c.consumes[dev] {
			free[taken.counter] -= taken.amount
		}
	}
	return free
}

// release gives a device's counters back.
func (c *card) release(free []int64, dev int) {
	for _, taken := range c.consumes[dev] {
		free[taken.counter] += taken.amount
	}
}

func (c *card) fits(free []int64, dev int) bool {
	for _, wanted := range c.consumes[dev] {
		if wanted.amount > free[wanted.counter] {
			return false
		}
	}
	return true
}

// allocatable returns those of the devices that could be allocated next.
func (c *card) allocatable(l layout, devices []int) []int {
	free := c.freeCounters(l)
	return slices.DeleteFunc(slices.Clone(devices), func(dev int) bool {
		return !c.fits(free, dev) || slices.Contains(l.allocated, dev) || slices.Contains(l.tainted, dev)
	})
}

// idleChips counts the chips that could be allocated whole in the current layout.
func (c *card) idleChips() int {
	var chips []string
	for _, plan := range c.plans {
		for _, i := range plan.allocatable {
			if dev := c.Devices[i]; dev.Whole() && !dev.Shared {
				chips = append(chips, dev.Chips...)
			}
		}
	}
	slices.Sort(chips)
	return len(slices.Compact(chips))
}
