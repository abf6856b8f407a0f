// Package publish turns cards into the ResourceSlices of a node's pool, and keeps
// those in the API server.
package publish

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/packing"
)

const devicesPerSlice = resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures

// Taints are by device name.
type Taints map[string][]resourceapi.DeviceTaint

// Partitionable returns the counter sets, then every device of the cards in a
// slice of its profile.
func Partitionable(cards []device.Card, taints Taints) []resourceslice.Slice {
	var sets []resourceapi.CounterSet
	for _, card := range cards {
		if card.Static || card.Ignored {
			continue
		}
		for _, chip := range card.Chips {
			sets = append(sets, resourceapi.CounterSet{Name: counterSet(chip.Name), Counters: counters(chip.Counters)})
		}
	}
	var pool []resourceslice.Slice
	for chunk := range slices.Chunk(sets, resourceapi.ResourceSliceMaxCounterSets) {
		pool = append(pool, resourceslice.Slice{SharedCounters: chunk})
	}
	for _, group := range packing.New(cards).Groups() {
		devices := make([]resourceapi.Device, len(group))
		for i, dev := range group {
			devices[i] = plainDevice(dev, taints)
			devices[i].ConsumesCounters = consumption(dev.ConsumesCounters)
		}
		pool = appendDevices(pool, devices)
	}
	return pool
}

// Idle returns the pool of a node on which nothing is held.
func Idle(cards []device.Card, order v1alpha1.Order) []resourceslice.Slice {
	return Sort(Partitionable(cards, nil), packing.New(cards).Rank(order, packing.Use{}))
}

// Whole returns only devices that cannot overlap, and no counters. It is for
// API servers that would drop the counters and keep the devices.
func Whole(cards []device.Card, taints Taints) []resourceslice.Slice {
	var devices []resourceapi.Device
	for _, card := range cards {
		for _, dev := range card.NonOverlappingDevices() {
			devices = append(devices, plainDevice(dev, taints))
		}
	}
	return appendDevices(nil, devices)
}

func appendDevices(pool []resourceslice.Slice, devices []resourceapi.Device) []resourceslice.Slice {
	for chunk := range slices.Chunk(devices, devicesPerSlice) {
		pool = append(pool, resourceslice.Slice{Devices: chunk})
	}
	return pool
}

func plainDevice(dev device.AllocatableDevice, taints Taints) resourceapi.Device {
	capacity := make(map[resourceapi.QualifiedName]resourceapi.DeviceCapacity, len(dev.Capacity))
	for name, amount := range dev.Capacity {
		capacity[resourceapi.QualifiedName(name)] = resourceapi.DeviceCapacity{Value: quantity(amount)}
	}
	return resourceapi.Device{Name: dev.DeviceName, Attributes: dev.Attributes, Capacity: capacity, Taints: taints[dev.DeviceName]}
}

func consumption(costs device.CounterSets) []resourceapi.DeviceCounterConsumption {
	var consumed []resourceapi.DeviceCounterConsumption
	for _, chip := range slices.Sorted(maps.Keys(costs)) {
		consumed = append(consumed, resourceapi.DeviceCounterConsumption{CounterSet: counterSet(chip), Counters: counters(costs[chip])})
	}
	return consumed
}

func counterSet(chip string) string { return chip + "-counter-set" }

func counters(amounts device.Counters) map[string]resourceapi.Counter {
	converted := make(map[string]resourceapi.Counter, len(amounts))
	for name, amount := range amounts {
		converted[name] = resourceapi.Counter{Value: quantity(amount)}
	}
	return converted
}

func quantity(amount int64) resource.Quantity {
	return *resource.NewQuantity(amount, resource.BinarySI)
}
