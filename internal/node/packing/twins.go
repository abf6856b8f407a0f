package packing

import (
	"cmp"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// A twin is open while it has a share, and closed otherwise. Opening one takes the same
// counters as allocating its device, so closed twins are planned like any profile. A
// further share of an open twin takes no counters, and so needs no plan.

// openTwin is a twin with what its shares have consumed.
type openTwin struct {
	device.AllocatableDevice
	consumed device.Counters
}

// fullness is the consumed fraction of the twin's memory or of its compute, whichever is larger.
func (t openTwin) fullness() float64 {
	fraction := func(name string) float64 { return float64(t.consumed[name]) / float64(t.Capacity[name]) }
	return max(fraction(v1alpha1.CapacityMemory), fraction(v1alpha1.CapacityCompute))
}

// hasRoom reports whether the smallest share still fits. That one consumes no compute.
func (t openTwin) hasRoom() bool {
	left := func(name string) bool { return t.consumed[name] < t.Capacity[name] }
	return left(v1alpha1.CapacityMemory) && left(v1alpha1.CapacityShares)
}

// openTwins returns the open twins that are not tainted.
func (n *Node) openTwins(use Use) (open []openTwin) {
	for _, c := range n.cards {
		for _, dev := range c.Devices {
			if !dev.Shared || !use.Allocated.Has(dev.DeviceName) || use.Tainted.Has(dev.DeviceName) {
				continue
			}
			consumed, known := use.Consumed[dev.DeviceName]
			if !known {
				consumed = dev.Capacity
			}
			open = append(open, openTwin{dev, consumed})
		}
	}
	return open
}

// moveOpenTwins puts the open twins before all others, whatever their size, and the
// fullest first. To spread the shares, it puts them after all others, and the emptiest first.
func (r Ranking) moveOpenTwins(open []openTwin, order v1alpha1.Order) {
	first, compare := -len(open), func(a, b openTwin) int { return cmp.Compare(b.fullness(), a.fullness()) }
	if order == v1alpha1.Spread {
		first, compare = len(r), func(a, b openTwin) int { return cmp.Compare(a.fullness(), b.fullness()) }
	}
	slices.SortStableFunc(open, compare)
	for i, twin := range open {
		r[twin.DeviceName] = Rank{Position: first + i, Allocatable: twin.hasRoom()}
	}
}
