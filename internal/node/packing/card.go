package packing

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
)

// card has a card's offers and counters by index, since ordering weighs each
// layout against each offer.
type card struct {
	device.Card
	budget []int64
	costs  [][]cost
	// clash says whether two offers exclude each other even on an idle card.
	clash [][]bool
	// weights share out each profile's size among its placements, so the
	// only place for a large profile counts most.
	weights []int64
	// places has the offers of each kind, in the best order for an idle card.
	places map[kind][]int
	// coupled says that the card's chips are offered together and cannot be
	// partitioned, like the dies of an Ascend 910C module by default. Claims for
	// several chips need such a card whole.
	coupled bool

	// runs are for the last use that was asked about.
	last layout
	runs map[kind][]step
}

type cost struct {
	counter int
	amount  int64
}

func newCard(c device.Card) *card {
	dense := &card{Card: c, places: map[kind][]int{}, coupled: isCoupled(c)}
	index := map[[2]string]int{}
	for _, chip := range c.Chips {
		for name, amount := range chip.Counters {
			index[[2]string{chip.Name, name}] = len(dense.budget)
			dense.budget = append(dense.budget, amount)
		}
	}
	for i, dev := range c.Devices {
		var costs []cost
		for chip, counters := range dev.ConsumesCounters {
			for name, amount := range counters {
				if amount > 0 {
					costs = append(costs, cost{index[[2]string{chip, name}], amount})
				}
			}
		}
		dense.costs = append(dense.costs, costs)
		dense.places[kindOf(dev)] = append(dense.places[kindOf(dev)], i)
	}
	for i, dev := range c.Devices {
		left := slices.Clone(dense.budget)
		dense.spend(left, i, 1)
		clash := make([]bool, len(c.Devices))
		for j := range clash {
			clash[j] = i == j || !dense.covers(left, j)
		}
		dense.clash = append(dense.clash, clash)
		dense.weights = append(dense.weights, weight(dev)/int64(len(dense.places[kindOf(dev)])))
	}
	for k, places := range dense.places {
		dense.places[k] = dense.idleOrder(places)
	}
	return dense
}

func isCoupled(c device.Card) bool {
	together := slices.ContainsFunc(c.Devices, func(dev device.AllocatableDevice) bool { return len(dev.Chips) > 1 })
	partitioned := slices.ContainsFunc(c.Devices, func(dev device.AllocatableDevice) bool { return !dev.Whole() })
	return together && !partitioned
}

// weight is an offer's compute, scaled so that dividing it loses little. Few
// claims want a special variant, so no room is kept for those.
func weight(dev device.AllocatableDevice) int64 {
	if dev.Size.Special {
		return 0
	}
	return dev.Size.Compute << 24
}

func (c *card) spend(left []int64, dev int, times int64) {
	for _, cost := range c.costs[dev] {
		left[cost.counter] -= times * cost.amount
	}
}

func (c *card) covers(left []int64, dev int) bool {
	for _, cost := range c.costs[dev] {
		if cost.amount > left[cost.counter] {
			return false
		}
	}
	return true
}

// layout is the offers of a card that are held, and those that are barred.
type layout struct{ held, barred []int }

func (l layout) with(dev int) layout { return layout{append(slices.Clip(l.held), dev), l.barred} }

func (c *card) left(l layout) []int64 {
	left := slices.Clone(c.budget)
	for _, held := range l.held {
		c.spend(left, held, 1)
	}
	return left
}

// open returns those of the offers that could be allocated.
func (c *card) open(l layout, devices []int) []int {
	left := c.left(l)
	return slices.DeleteFunc(slices.Clone(devices), func(dev int) bool {
		return !c.covers(left, dev) || slices.Contains(l.held, dev) || slices.Contains(l.barred, dev)
	})
}

// blockerShift divides the worth of a placement by four for each job in its
// way. Jobs end, so one that is nearly free is worth keeping that way.
const blockerShift = 2

// worth measures what a card can serve, now and soon.
func (c *card) worth(l layout) (total int64) {
	left := c.left(l)
	freed := make([]int64, len(left))
	for dev, weight := range c.weights {
		if slices.Contains(l.barred, dev) {
			continue
		}
		copy(freed, left)
		blockers := 0
		for _, held := range l.held {
			if c.clash[held][dev] {
				c.spend(freed, held, -1)
				blockers++
			}
		}
		// Others are in the way only together, as three quarters are of a half.
		for _, held := range l.held {
			if !c.clash[held][dev] && !c.covers(freed, dev) {
				c.spend(freed, held, -1)
				blockers++
			}
		}
		total += weight >> (blockerShift * blockers)
	}
	return total
}

// step is one allocation of a run.
type step struct {
	offer int
	// damage is the worth that it destroys, and load the memory held before it.
	damage, load int64
}

// run fills a card from the offers, taking each time the least damaging. A node
// learns of an allocation late, so the order must be good for a burst.
func (c *card) run(l layout, devices []int) (steps []step) {
	var load int64
	for _, held := range l.held {
		load += c.Devices[held].Size.Memory
	}
	for open := c.open(l, devices); len(open) > 0; open = c.open(l, devices) {
		worth := c.worth(l)
		choices := make([]step, len(open))
		for i, dev := range open {
			choices[i] = step{offer: dev, damage: worth - c.worth(l.with(dev)), load: load}
		}
		best := slices.MinFunc(choices, func(a, b step) int { return cmp.Compare(a.damage, b.damage) })
		steps, l = append(steps, best), l.with(best.offer)
		load += c.Devices[best.offer].Size.Memory
	}
	return steps
}

// idleOrder is one run after another, each on an idle card.
func (c *card) idleOrder(devices []int) (ordered []int) {
	for pending := slices.Clone(devices); len(pending) > 0; {
		steps := c.run(layout{}, pending)
		if len(steps) == 0 {
			return append(ordered, pending...)
		}
		for _, s := range steps {
			ordered = append(ordered, s.offer)
			pending = slices.DeleteFunc(pending, func(dev int) bool { return dev == s.offer })
		}
	}
	return ordered
}

// chipsInUse counts the chips that held an offer at the last update.
func (c *card) chipsInUse() int {
	chips := sets.New[string]()
	for _, held := range c.last.held {
		chips.Insert(c.Devices[held].Chips...)
	}
	return chips.Len()
}

// update brings the runs up to date.
func (c *card) update(use Use) {
	var l layout
	for i, dev := range c.Devices {
		if use.Allocated.Has(dev.DeviceName) {
			l.held = append(l.held, i)
		}
		if use.Tainted.Has(dev.DeviceName) {
			l.barred = append(l.barred, i)
		}
	}
	if c.runs != nil && slices.Equal(l.held, c.last.held) && slices.Equal(l.barred, c.last.barred) {
		return
	}
	c.last, c.runs = l, map[kind][]step{}
	for k, places := range c.places {
		c.runs[k] = c.run(l, places)
	}
}
