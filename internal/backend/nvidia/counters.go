package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
)

// resources are a profile's figures, under the names that NVIDIA's DRA driver
// gives them as capacities and as counters.
var resources = []struct {
	capacity, counter string
	of                func(profile) int64
}{
	{device.Memory, device.Memory, func(p profile) int64 { return p.size().Memory }},
	{"multiprocessors", "multiprocessors", func(p profile) int64 { return int64(p.MultiprocessorCount) }},
	{"copyEngines", "copy-engines", func(p profile) int64 { return int64(p.CopyEngineCount) }},
	{"decoders", "decoders", func(p profile) int64 { return int64(p.DecoderCount) }},
	{"encoders", "encoders", func(p profile) int64 { return int64(p.EncoderCount) }},
	{"jpegEngines", "jpeg-engines", func(p profile) int64 { return int64(p.JpegCount) }},
	{"ofaEngines", "ofa-engines", func(p profile) int64 { return int64(p.OfaCount) }},
}

func sliceCounter(slice uint32) string { return fmt.Sprintf("memory-slice-%d", slice) }

func limitCounter(p profile) string { return fmt.Sprintf("profile-%d-instances", p.Id) }

// capacity returns the largest of each figure among the profiles.
func capacity(profiles ...profile) device.Counters {
	largest := device.Counters{}
	for _, p := range profiles {
		for _, r := range resources {
			largest[r.capacity] = max(largest[r.capacity], r.of(p))
		}
	}
	return largest
}

// sharedCounters returns the counter set under which exactly the layouts that
// the GPU accepts fit.
func sharedCounters(profiles []profile) device.Counters {
	counters := device.Counters{}
	var end uint32
	starts := map[uint32]bool{}
	for _, p := range profiles {
		for _, r := range resources {
			counters[r.counter] = max(counters[r.counter], r.of(p))
		}
		for _, placement := range p.placements {
			starts[placement.Start] = true
			end = max(end, placement.Start+placement.Size)
		}
	}
	counters[device.Memory] = mostMemory(profiles, end)
	for slice := range end {
		counters[sliceCounter(slice)] = 1
	}
	// Add a counter where the others would admit more instances than NVML does. The
	// engines usually imply a profile's limit, but a GB200 has two optical flow engines
	// and allows one 1g.23gb+me.
	for _, p := range profiles {
		if p.maxInstances(counters) > p.InstanceCount {
			counters[limitCounter(p)] = int64(p.InstanceCount)
		}
	}
	// If the API has no room for all counters, keep only the slices at which a placement
	// starts. They suffice: of two placements that overlap, one covers the other's start.
	if len(counters) > resourceapi.ResourceSliceMaxCountersPerCounterSet {
		for slice := range end {
			if !starts[slice] {
				delete(counters, sliceCounter(slice))
			}
		}
	}
	return counters
}

// mostMemory returns the most memory that any layout adds up to. The slices
// already share out the memory, so its counter must never be what refuses.
func mostMemory(profiles []profile, end uint32) int64 {
	// within[n] is the most memory of any layout in the first n slices.
	within := make([]int64, end+1)
	for edge := uint32(1); edge <= end; edge++ {
		within[edge] = within[edge-1]
		for _, p := range profiles {
			for _, placement := range p.placements {
				if placement.Start+placement.Size == edge {
					within[edge] = max(within[edge], within[placement.Start]+p.size().Memory)
				}
			}
		}
	}
	return within[end]
}

// maxInstances returns how many instances of the profile the counters admit.
func (p profile) maxInstances(counters device.Counters) (count uint32) {
	left := device.CounterSets{}
	left.Add(device.CounterSets{"": counters})
	for _, placement := range p.placements {
		consumed := device.CounterSets{"": p.consumption(placement, counters)}
		if left.Covers(consumed) {
			left.Sub(consumed)
			count++
		}
	}
	return count
}

// consumption returns what an instance takes from the counter set.
func (p profile) consumption(placement nvml.GpuInstancePlacement, counters device.Counters) device.Counters {
	consumed := device.Counters{}
	for _, r := range resources {
		consumed[r.counter] = r.of(p)
	}
	takeOne := func(name string) {
		if counters[name] > 0 {
			consumed[name] = 1
		}
	}
	for slice := range placement.Size {
		takeOne(sliceCounter(placement.Start + slice))
	}
	takeOne(limitCounter(p))
	return consumed
}
