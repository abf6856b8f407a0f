package publish

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/internal/device"
)

// Bars reports whether a device's taints keep new claims from it.
func (t Taints) Bars(name string) bool {
	return slices.ContainsFunc(t[name], func(taint resourceapi.DeviceTaint) bool {
		return taint.Effect != resourceapi.DeviceTaintEffectNone
	})
}

// Omissions returns the devices to leave out where the API server drops taints.
// An allocated device that left the slices would free its counters, so it stays
// for as long as its card has another device on offer.
func Omissions(cards []device.Card, taints Taints, allocated sets.Set[string]) sets.Set[string] {
	omitted := sets.New[string]()
	for _, card := range cards {
		anyOpen := slices.ContainsFunc(card.Devices, func(dev device.AllocatableDevice) bool { return !taints.Bars(dev.DeviceName) })
		for _, dev := range card.Devices {
			if taints.Bars(dev.DeviceName) && (!anyOpen || !allocated.Has(dev.DeviceName)) {
				omitted.Insert(dev.DeviceName)
			}
		}
	}
	return omitted
}

// Omit takes devices out of a pool, and the slices that are then empty.
func Omit(pool []resourceslice.Slice, omitted sets.Set[string]) []resourceslice.Slice {
	for i := range pool {
		pool[i].Devices = slices.DeleteFunc(pool[i].Devices, func(d resourceapi.Device) bool { return omitted.Has(d.Name) })
	}
	return slices.DeleteFunc(pool, func(slice resourceslice.Slice) bool { return len(slice.Devices)+len(slice.SharedCounters) == 0 })
}
