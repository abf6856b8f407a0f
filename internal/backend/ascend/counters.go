package ascend

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

const (
	coresCounter = "ai-cores"

	// A 310P has four function groups of two AI cores. Two one-core vNPUs
	// can share a group; any other has its groups to itself.
	groups        = 4
	coresPerGroup = 2

	// Both chips of a Duo card must be sliced, or both whole. A whole chip
	// takes all of this counter, and each vNPU of its sibling takes one.
	siblingCounter = "sibling-vnpus"
	vnpusPer310P   = 7
)

func groupCounter(group int) string { return fmt.Sprintf("group-%d", group) }

// counters returns what a vNPU with these figures consumes. For a chip's figures, that is its totals.
func (t table) counters(aiCores, memory int64, e v1alpha1.Engines) device.Counters {
	counters := device.Counters{coresCounter: aiCores, device.Memory: memory}
	if !t.EnginesAreShared {
		maps.Copy(counters, device.Counters{
			"ai-cpus": e.AICPUs, "vpc": e.VPC, "venc": e.VENC, "vdec": e.VDEC, "jpegd": e.JPEGD, "jpege": e.JPEGE,
		})
	}
	return counters
}

// slot is one place for a template on a chip.
type slot struct {
	// group is the function group to ask for, on a 310P.
	group    int
	consumes device.Counters
}

// identicalSlots returns as many slots as can coexist. Further ones would only slow
// the scheduler's search.
func identicalSlots(consumes, totals device.Counters, limit int) []slot {
	count := int64(limit)
	for name, amount := range consumes {
		if amount > 0 {
			count = min(count, totals[name]/amount)
		}
	}
	slots := make([]slot, count)
	for i := range slots {
		slots[i].consumes = maps.Clone(consumes)
	}
	return slots
}

// groupSlots returns a slot for each way to lay a template on a 310P's groups.
// Sums alone go wrong after churn: four vir01 can hold all four groups.
func groupSlots(aiCores int64, consumes device.Counters) []slot {
	var slots []slot
	add := func(each int64, taken ...int) {
		s := slot{group: taken[0], consumes: maps.Clone(consumes)}
		for _, group := range taken {
			s.consumes[groupCounter(group)] = each
		}
		slots = append(slots, s)
	}
	for group := range groups {
		switch aiCores {
		case 1:
			add(1, group)
			add(1, group)
		case coresPerGroup:
			add(coresPerGroup, group)
		case 2 * coresPerGroup:
			for other := group + 1; other < groups; other++ {
				add(coresPerGroup, group, other)
			}
		}
	}
	return slots
}

// forbidMixing keeps a chip to one template at a time. Each slot gets a
// counter that it consumes entirely, and of which each slot of the other templates
// consumes 1. The template with the most slots needs no counters of its own.
func forbidMixing(totals device.Counters, byTemplate [][]slot) {
	most := 0
	for i, slots := range byTemplate {
		if len(slots) > len(byTemplate[most]) {
			most = i
		}
	}
	counters := 0
	for i, slots := range byTemplate {
		if i == most {
			continue
		}
		otherSlots := slices.Concat(slices.Concat(byTemplate[:i]...), slices.Concat(byTemplate[i+1:]...))
		for _, own := range slots {
			name := fmt.Sprintf("unmixed-%d", counters)
			counters++
			totals[name] = int64(len(byTemplate[most]))
			own.consumes[name] = totals[name]
			for _, other := range otherSlots {
				other.consumes[name] = 1
			}
		}
	}
}
