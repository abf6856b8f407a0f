package rig

import (
	"fmt"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/backend/conformance/allocator"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
)

// Allocate is allocator.Allocate, for a pool that is not a rig's own.
var Allocate = allocator.Allocate

// Scheduler asks the upstream allocator about a node's slices.
type Scheduler struct {
	rig    *Rig
	slices []*resourceapi.ResourceSlice
}

// Scheduler returns a scheduler for what the node publishes now. Its devices
// have one more attribute, so that a selector can ask for them by name.
func (r *Rig) Scheduler() *Scheduler {
	s := &Scheduler{rig: r}
	for _, slice := range r.Slices() {
		slice = slice.DeepCopy()
		for _, device := range slice.Spec.Devices {
			device.Attributes["test/name"] = resourceapi.DeviceAttribute{StringValue: &device.Name}
		}
		s.slices = append(s.slices, slice)
	}
	return s
}

// SchedulerFor returns a scheduler for the node's slices in another order.
func (r *Rig) SchedulerFor(ranking packing.Ranking) *Scheduler {
	s := r.Scheduler()
	for _, slice := range s.slices {
		publish.SortDevices(slice.Spec.Devices, ranking)
	}
	return s
}

// Named selects a device by name.
func Named(device string) string { return fmt.Sprintf("device.attributes['test'].name == %q", device) }

// Profile selects the devices of a profile.
func Profile(profile string) string {
	return fmt.Sprintf("device.attributes[device.driver].?profile == optional.of(%q)", profile)
}

// Memory selects the devices that have at least this much memory.
func Memory(quantity string) string {
	return fmt.Sprintf("device.capacity[device.driver].memory.compareTo(quantity(%q)) >= 0", quantity)
}

// Request asks for count devices that match a selector.
func Request(name, selector string, count int64) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "any",
		AllocationMode:  resourceapi.DeviceAllocationModeExactCount,
		Count:           count,
		Selectors:       []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: selector}}},
	}}
}

// Grant returns the device that a selector gets beside the held ones, or "".
func (s *Scheduler) Grant(held []string, selector string) string {
	granted := s.Allocate(held, resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{Request("r", selector, 1)}})
	if len(granted) == 0 {
		return ""
	}
	return granted[0]
}

// Fits reports whether a device is granted beside the held ones.
func (s *Scheduler) Fits(held []string, name string) bool {
	fits, err := allocator.Fits(s.rig.Ctx, s.rig.Vendor.Driver, s.slices, held, name)
	require.NoError(s.rig.t, err)
	return fits
}

// GrantAll allocates one claim per selector, in turn, and returns the devices
// up to the first that is refused.
func (s *Scheduler) GrantAll(selectors ...string) (held []string) {
	for _, selector := range selectors {
		granted := s.Grant(held, selector)
		if granted == "" {
			break
		}
		held = append(held, granted)
	}
	return held
}

// Allocate returns the devices that a claim gets beside the held ones.
func (s *Scheduler) Allocate(held []string, wanted resourceapi.DeviceClaim) []string {
	granted, err := allocator.Allocate(s.rig.Ctx, s.rig.Vendor.Driver, s.slices, held, wanted)
	require.NoError(s.rig.t, err)
	return granted
}
