package publish

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/internal/node/packing"
)

// Names returns the devices of a slice, in order.
func Names(devices []resourceapi.Device) []string {
	names := make([]string, len(devices))
	for i := range devices {
		names[i] = devices[i].Name
	}
	return names
}

// Arrange puts a slice's devices in the order of names. If those are not its
// devices, it changes nothing.
func Arrange(devices []resourceapi.Device, names []string) {
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(Names(devices)))) {
		return
	}
	slices.SortFunc(devices, func(a, b resourceapi.Device) int { return slices.Index(names, a.Name) - slices.Index(names, b.Name) })
}

// Sort orders each slice of a pool, and moves no device to another.
func Sort(pool []resourceslice.Slice, ranking packing.Ranking) []resourceslice.Slice {
	for _, slice := range pool {
		SortDevices(slice.Devices, ranking)
	}
	return pool
}

// SortDevices orders the devices of one slice.
func SortDevices(devices []resourceapi.Device, ranking packing.Ranking) {
	slices.SortFunc(devices, func(a, b resourceapi.Device) int { return ranking.Compare(a.Name, b.Name) })
}

// Outdated reports whether a slice should be rewritten: whether it has the
// devices that could be allocated now in another order than the ranking.
func Outdated(names []string, ranking packing.Ranking) bool {
	open := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !ranking[name].Allocatable })
	return !slices.IsSortedFunc(open, ranking.Compare)
}
