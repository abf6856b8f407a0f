package packing

import (
	"cmp"
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	// scoreUnit is the score of one unit of compute. It is large, so that integer
	// division loses little.
	scoreUnit = 1 << 24
	// blockerShift divides a device's weight by four for each allocation in its way.
	// Jobs end, so a device that is nearly free is still worth protecting.
	blockerShift = 2
)

// weight shares a profile's compute out among its placements, so the only placement
// of a large profile counts most. Few claims want a special variant, so those count nothing.
// Nor does a twin, whose room already counts as its device's.
func weight(dev device.AllocatableDevice, placements int) int64 {
	if dev.Size.Special || dev.Shared {
		return 0
	}
	return dev.Size.Compute * scoreUnit / int64(placements)
}

// score measures what a card can serve, now and soon. It is the sum of the weights of
// the untainted devices, each reduced by the allocations in the device's way.
func (c *card) score(l layout) (total int64) {
	free := c.freeCounters(l)
	scratch := make([]int64, len(free))
	blockers := make([]int, 0, len(l.allocated))
	for dev, weight := range c.weights {
		if weight > 0 && !slices.Contains(l.tainted, dev) {
			copy(scratch, free)
			blockers = c.appendBlockers(blockers[:0], l, scratch, dev)
			total += weight >> (blockerShift * len(blockers))
		}
	}
	return total
}

// appendBlockers appends the allocations that must end before a device fits. It changes free.
func (c *card) appendBlockers(blockers []int, l layout, free []int64, dev int) []int {
	for _, other := range l.allocated {
		if c.overlaps[other][dev] {
			c.release(free, other)
			blockers = append(blockers, other)
		}
	}
	// Other allocations are in the way only together, as three quarters are of a half.
	for _, other := range l.allocated {
		if !c.overlaps[other][dev] && !c.fits(free, dev) {
			c.release(free, other)
			blockers = append(blockers, other)
		}
	}
	return blockers
}

// step is one allocation in a plan.
type step struct {
	device int
	// scoreLoss is how much the allocation lowers the card's score.
	scoreLoss int64
	// memoryInUse is the card's allocated memory before the allocation.
	memoryInUse int64
}

// stepTo returns the step that adds a device to a layout, whose score is given.
func (c *card) stepTo(l layout, score int64, dev int) step {
	s := step{device: dev, scoreLoss: score - c.score(l.with(dev))}
	for _, other := range l.allocated {
		s.memoryInUse += c.Devices[other].Size.Memory
	}
	return s
}

// plan fills a card from the devices, and each time takes the one that loses the least
// score. The whole plan matters, and not only its first step: the node learns of an
// allocation only at Prepare, so one order must serve a burst of claims.
func (c *card) plan(l layout, devices []int) (steps []step) {
	for {
		var choices []step
		score := c.score(l)
		for _, dev := range c.allocatable(l, devices) {
			choices = append(choices, c.stepTo(l, score, dev))
		}
		if len(choices) == 0 {
			return steps
		}
		best := slices.MinFunc(choices, func(a, b step) int { return cmp.Compare(a.scoreLoss, b.scoreLoss) })
		steps = append(steps, best)
		l = l.with(best.device)
	}
}

// refills returns a step for each untainted device that a plan leaves out. Such a device
// is reached only when the plan's own are taken, and fits only if the allocations in its
// way have ended, so its step starts from that layout. Pods end before the order can
// follow. Without these steps, the next pod would skip the gap and split an idle chip.
func (c *card) refills(l layout, plan []step, devices []int) (steps []step) {
	planned := make([]int, len(plan))
	for i, s := range plan {
		planned[i] = s.device
	}
	full := slices.Concat(l.allocated, planned)
	for _, dev := range devices {
		if slices.Contains(planned, dev) || slices.Contains(l.tainted, dev) {
			continue
		}
		freed := layout{slices.Clone(full), l.tainted}
		blockers := c.appendBlockers(nil, freed, c.freeCounters(freed), dev)
		freed.allocated = slices.DeleteFunc(freed.allocated, func(other int) bool { return slices.Contains(blockers, other) })
		steps = append(steps, c.stepTo(freed, c.score(freed), dev))
	}
	return steps
}

// idleOrder orders devices by their plan for an idle card. The devices that the plan
// leaves out, because they overlap its steps, follow by a plan of their own.
func (c *card) idleOrder(devices []int) (ordered []int) {
	pending := slices.Clone(devices)
	for {
		steps := c.plan(layout{}, pending)
		if len(steps) == 0 {
			return append(ordered, pending...)
		}
		for _, step := range steps {
			ordered = append(ordered, step.device)
			pending = slices.DeleteFunc(pending, func(dev int) bool { return dev == step.device })
		}
	}
}

// profilePlan is what a card's layout means for one profile.
type profilePlan struct {
	// steps has the plan, and then its refills.
	steps []step
	// allocatable has the devices that could be allocated now.
	allocatable []int
}

// updatePlans plans each profile anew, unless the card's layout is the same as last time.
func (c *card) updatePlans(use Use) {
	var l layout
	for i, dev := range c.Devices {
		if use.Allocated.Has(dev.DeviceName) {
			l.allocated = append(l.allocated, i)
		}
		if use.Tainted.Has(dev.DeviceName) {
			l.tainted = append(l.tainted, i)
		}
	}
	if c.plans != nil && slices.Equal(l.allocated, c.current.allocated) && slices.Equal(l.tainted, c.current.tainted) {
		return
	}
	c.current, c.plans = l, map[profile]profilePlan{}
	for p, devices := range c.byProfile {
		plan := c.plan(l, devices)
		c.plans[p] = profilePlan{steps: append(plan, c.refills(l, plan, devices)...), allocatable: c.allocatable(l, devices)}
	}
}
