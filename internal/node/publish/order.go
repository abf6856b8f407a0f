package publish

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/internal/node/packing"
)

// Names returns the names of a slice's devices, in order.
func Names(devices []resourceapi.Device) []string {
	names := make([]string, len(devices))
	for i := range devices {
		names[i] = devices[i].Name
	}
	return names
}

// SortDevices orders the devices of one slice.
func SortDevices(devices []resourceapi.Device, ranking packing.Ranking) {
	slices.SortFunc(devices, func(a, b resourceapi.Device) int { return ranking.Compare(a.Name, b.Name) })
}

// Outdated reports whether a slice should be rewritten, because its allocatable
// devices are out of order. The scheduler skips the others wherever they stand.
func Outdated(names []string, ranking packing.Ranking) bool {
	allocatable := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !ranking[name].Allocatable })
	return !slices.IsSortedFunc(allocatable, ranking.Compare)
}

// poolOrder is the order in which a pool's devices are published. It catches up with
// the ranking one slice at a time: changing two slices at once would raise the pool's
// generation, and nothing could be allocated until every slice was rewritten.
type poolOrder struct {
	// names has the device names of each slice.
	names [][]string
	// lastSorted is the slice that was sorted last. Slices take turns, so that one
	// that changes often cannot keep the others waiting.
	lastSorted int
}

// apply puts the devices of each slice in the order that the slice had before. A
// slice that has other devices than before is sorted by the ranking.
func (o *poolOrder) apply(pool []resourceslice.Slice, ranking packing.Ranking) {
	names := make([][]string, len(pool))
	for i, slice := range pool {
		if i < len(o.names) && sets.New(o.names[i]...).Equal(sets.New(Names(slice.Devices)...)) {
			position := func(dev resourceapi.Device) int { return slices.Index(o.names[i], dev.Name) }
			slices.SortFunc(slice.Devices, func(a, b resourceapi.Device) int { return position(a) - position(b) })
		} else {
			SortDevices(slice.Devices, ranking)
		}
		names[i] = Names(slice.Devices)
	}
	o.names = names
}

// sortNext sorts the next slice that is outdated, and reports whether there was one.
func (o *poolOrder) sortNext(ranking packing.Ranking) bool {
	for range o.names {
		o.lastSorted = (o.lastSorted + 1) % len(o.names)
		if names := o.names[o.lastSorted]; Outdated(names, ranking) {
			slices.SortFunc(names, ranking.Compare)
			return true
		}
	}
	return false
}

func (o *poolOrder) equals(names [][]string) bool {
	return slices.EqualFunc(o.names, names, slices.Equal)
}
