package publish

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/internal/device"
)

// omissions returns the devices to leave out of the slices where the API server lacks
// a feature: the unschedulable ones. The exception is a device that is allocated.
// Leaving that out would free its counters, so it stays for as long as its card has
// a schedulable device that could take them.
func omissions(cards []device.Card, unschedulable, allocated sets.Set[string]) sets.Set[string] {
	schedulable := func(dev device.AllocatableDevice) bool { return !unschedulable.Has(dev.DeviceName) }
	omitted := sets.New[string]()
	for _, card := range cards {
		cardInService := slices.ContainsFunc(card.Devices, schedulable)
		for _, dev := range card.Devices {
			guardsCounters := cardInService && allocated.Has(dev.DeviceName)
			if !schedulable(dev) && !guardsCounters {
				omitted.Insert(dev.DeviceName)
			}
		}
	}
	return omitted
}

// omit takes devices out of a pool, and drops the slices that are then empty.
func omit(pool []resourceslice.Slice, omitted sets.Set[string]) []resourceslice.Slice {
	for i := range pool {
		pool[i].Devices = slices.DeleteFunc(pool[i].Devices, func(dev resourceapi.Device) bool { return omitted.Has(dev.Name) })
	}
	return slices.DeleteFunc(pool, func(slice resourceslice.Slice) bool { return len(slice.Devices)+len(slice.SharedCounters) == 0 })
}
