// Package packing orders devices. The scheduler takes the first device that
// fits, so the order is Kerf's placement policy.
package packing

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// kind is what makes devices interchangeable to a claim.
type kind struct {
	profile string
	size    device.Size
}

func kindOf(dev device.AllocatableDevice) kind { return kind{dev.Profile, dev.Size} }

// Node orders the devices of some cards. It is not safe for concurrent use.
type Node struct {
	cards []*card
	// kinds has the smallest first, so that a claim for "at least this
	// much" gets no more than it needs.
	kinds []kind
}

// New returns the node that has these cards.
func New(cards []device.Card) *Node {
	n := &Node{}
	for _, c := range cards {
		dense := newCard(c)
		n.cards = append(n.cards, dense)
		for k := range dense.places {
			if !slices.Contains(n.kinds, k) {
				n.kinds = append(n.kinds, k)
			}
		}
	}
	slices.SortFunc(n.kinds, func(a, b kind) int { return cmp.Or(a.size.Compare(b.size), cmp.Compare(a.profile, b.profile)) })
	return n
}

// Groups returns the devices by profile, and in each profile card by card.
func (n *Node) Groups() [][]device.AllocatableDevice {
	groups := make([][]device.AllocatableDevice, len(n.kinds))
	for i, k := range n.kinds {
		for _, c := range n.cards {
			for _, dev := range c.places[k] {
				groups[i] = append(groups[i], c.Devices[dev])
			}
		}
	}
	return groups
}

// Use is the state of a node, by device name.
type Use struct {
	// Held devices are allocated, and Barred ones are tainted.
	Allocated, Tainted sets.Set[string]
}

// Ranking is by device name.
type Ranking map[string]Rank

// Rank is a device's place among those of its profile.
type Rank struct {
	Position int
	// Open says that the device could be allocated now.
	Allocatable bool
}

// Compare orders two devices of one profile.
func (r Ranking) Compare(a, b string) int { return cmp.Compare(r[a].Position, r[b].Position) }

// Rank returns the order that a policy gives a node in some state.
func (n *Node) Rank(order v1alpha1.Order, use Use) Ranking {
	if order == v1alpha1.Fixed {
		use = Use{}
	}
	// Chips that are linked are worth more together, so a group that is in
	// use goes before one that is whole.
	chipsInUse, devices := map[string]int{}, 0
	for _, c := range n.cards {
		c.update(use)
		chipsInUse[c.Group] += c.chipsInUse()
		devices += len(c.Devices)
	}
	compare := func(a, b queue) int {
		// The chip that is left of a coupled card goes last, or a claim for two
		// chips would get that one and half of another card.
		if a.leftover != b.leftover {
			if a.leftover {
				return 1
			}
			return -1
		}
		x, y := a.steps[0], b.steps[0]
		if order == v1alpha1.Spread {
			return cmp.Compare(x.load, y.load)
		}
		return cmp.Or(cmp.Compare(x.damage, y.damage), cmp.Compare(y.load, x.load), cmp.Compare(chipsInUse[b.Group], chipsInUse[a.Group]))
	}

	ranking := make(Ranking, devices)
	add := func(c *card, dev int, open bool) {
		if _, ranked := ranking[c.Devices[dev].DeviceName]; !ranked {
			ranking[c.Devices[dev].DeviceName] = Rank{Position: len(ranking), Allocatable: open}
		}
	}
	for _, k := range n.kinds {
		var queues []queue
		for _, c := range n.cards {
			if len(c.runs[k]) > 0 {
				queues = append(queues, queue{card: c, steps: c.runs[k], leftover: c.coupled && len(c.runs[k]) < len(c.places[k])})
			}
		}
		for len(queues) > 0 {
			best := 0
			for i := range queues {
				if compare(queues[i], queues[best]) < 0 {
					best = i
				}
			}
			for _, s := range queues[best].take() {
				add(queues[best].card, s.offer, true)
			}
			if len(queues[best].steps) == 0 {
				queues = slices.Delete(queues, best, best+1)
			}
		}
		for _, c := range n.cards {
			open := c.open(c.last, c.places[k])
			for _, dev := range c.places[k] {
				add(c, dev, slices.Contains(open, dev))
			}
		}
	}
	return ranking
}

// queue is what is left of one card's run.
type queue struct {
	*card
	steps []step
	// leftover says that the card is coupled, and that part of it is taken.
	leftover bool
}

// take removes the steps that go next: one, or all those of a coupled card,
// whose chips must be listed side by side.
func (q *queue) take() []step {
	count := 1
	if q.coupled {
		count = len(q.steps)
	}
	taken := q.steps[:count]
	q.steps = q.steps[count:]
	return taken
}
