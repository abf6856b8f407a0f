package publish

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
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

// SortDevices gives the devices of one slice the order and the groupFree of a ranking.
func SortDevices(devices []resourceapi.Device, ranking packing.Ranking) {
	order := orderOf(devices)
	order.sort(ranking)
	order.apply(devices)
}

// Outdated reports whether the devices of one slice should be sorted again.
func Outdated(devices []resourceapi.Device, ranking packing.Ranking) bool {
	return orderOf(devices).outdated(ranking)
}

// sliceOrder is all of a slice that changes as pods come and go. It has an entry for each device.
type sliceOrder []entry

type entry struct {
	name string
	// groupFree is nil for a device without that attribute.
	groupFree *int64
}

func (e entry) equals(other entry) bool {
	return e.name == other.name && ptr.Equal(e.groupFree, other.groupFree)
}

func orderOf(devices []resourceapi.Device) sliceOrder {
	order := make(sliceOrder, len(devices))
	for i := range devices {
		order[i] = entry{devices[i].Name, devices[i].Attributes[v1alpha1.AttributeGroupFree].IntValue}
	}
	return order
}

// outdated reports whether a groupFree is wrong, or the allocatable devices are out of
// order. The scheduler skips the others wherever they stand.
func (o sliceOrder) outdated(ranking packing.Ranking) bool {
	var allocatable []string
	for _, e := range o {
		rank := ranking[e.name]
		if !ptr.Equal(e.groupFree, rank.GroupFree) {
			return true
		}
		if rank.Allocatable {
			allocatable = append(allocatable, e.name)
		}
	}
	return !slices.IsSortedFunc(allocatable, ranking.Compare)
}

// sort brings the order up to date with a ranking.
func (o sliceOrder) sort(ranking packing.Ranking) {
	slices.SortFunc(o, func(a, b entry) int { return ranking.Compare(a.name, b.name) })
	for i := range o {
		o[i].groupFree = ranking[o[i].name].GroupFree
	}
}

// lists reports whether the order is of exactly these devices.
func (o sliceOrder) lists(devices []resourceapi.Device) bool {
	names := sets.New(Names(devices)...)
	return len(o) == len(devices) && !slices.ContainsFunc(o, func(e entry) bool { return !names.Has(e.name) })
}

// apply arranges the devices that the order lists.
func (o sliceOrder) apply(devices []resourceapi.Device) {
	byName := make(map[string]resourceapi.Device, len(devices))
	for _, dev := range devices {
		byName[dev.Name] = dev
	}
	for i, e := range o {
		devices[i] = byName[e.name]
		if e.groupFree != nil {
			// The map is the catalog's, which must not change.
			attributes := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{}
			maps.Copy(attributes, devices[i].Attributes)
			attributes[v1alpha1.AttributeGroupFree] = resourceapi.DeviceAttribute{IntValue: e.groupFree}
			devices[i].Attributes = attributes
		}
	}
}

// poolOrder is the order in which a pool's devices are published. It catches up with
// the ranking one slice at a time: changing two slices at once would raise the pool's
// generation, and nothing could be allocated until every slice was rewritten.
type poolOrder struct {
	slices []sliceOrder
	// lastSorted is the slice that was sorted last. Slices take turns, so that one
	// that changes often cannot keep the others waiting.
	lastSorted int
}

// apply puts the devices of each slice in the order that the slice had before. A
// slice that has other devices than before is sorted by the ranking.
func (o *poolOrder) apply(pool []resourceslice.Slice, ranking packing.Ranking) {
	orders := make([]sliceOrder, len(pool))
	for i, slice := range pool {
		if i < len(o.slices) && o.slices[i].lists(slice.Devices) {
			o.slices[i].apply(slice.Devices)
		} else {
			SortDevices(slice.Devices, ranking)
		}
		orders[i] = orderOf(slice.Devices)
	}
	o.slices = orders
}

// sortNext sorts the next slice that is outdated, and reports whether there was one.
func (o *poolOrder) sortNext(ranking packing.Ranking) bool {
	for range o.slices {
		o.lastSorted = (o.lastSorted + 1) % len(o.slices)
		if order := o.slices[o.lastSorted]; order.outdated(ranking) {
			order.sort(ranking)
			return true
		}
	}
	return false
}

func (o *poolOrder) equals(stored []sliceOrder) bool {
	return slices.EqualFunc(o.slices, stored, func(a, b sliceOrder) bool { return slices.EqualFunc(a, b, entry.equals) })
}
