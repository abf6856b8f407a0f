package main

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/rig"
)

// node is a node's slices, kept in order as the driver does, with the upstream
// allocator for a scheduler.
type node struct {
	hardware
	order  v1alpha1.Order
	packer *packing.Node
	slices []*resourceapi.ResourceSlice
	held   sets.Set[string]
	// writes counts the slices that were reordered.
	writes int
	// lastSorted is the slice that was reordered last.
	lastSorted int
}

func newNode(h hardware, order v1alpha1.Order) *node {
	return &node{hardware: h, order: order, packer: packing.New(h.cards), held: sets.New[string](),
		slices: publish.Objects(h.driver, rig.NodeName, h.idlePool(order))}
}

// reorder gives the slices the order for a state that the node knows of.
func (n *node) reorder(known sets.Set[string]) { n.reorderAtMost(len(n.slices), known) }

// reorderAtMost is reorder for a limited number of slices, which take turns.
func (n *node) reorderAtMost(limit int, known sets.Set[string]) {
	if n.order == byName || n.order == v1alpha1.Fixed {
		return
	}
	ranking := n.packer.Rank(n.order, packing.Use{Allocated: known})
	for range n.slices {
		n.lastSorted = (n.lastSorted + 1) % len(n.slices)
		if devices := n.slices[n.lastSorted].Spec.Devices; publish.Outdated(devices, ranking) {
			publish.SortDevices(devices, ranking)
			n.writes++
			if limit--; limit == 0 {
				return
			}
		}
	}
}

// allocate returns the devices that a claim would get.
func (n *node) allocate(ctx context.Context, shown []*resourceapi.ResourceSlice, wanted resourceapi.DeviceClaim) ([]string, error) {
	return rig.Allocate(ctx, n.driver, shown, n.held.UnsortedList(), wanted)
}

// grant allocates one device of a profile, or returns "". The allocator is not
// shown the free devices of other profiles, which gives the same answer several
// times sooner.
func (n *node) grant(ctx context.Context, profile string) (string, error) {
	shown := make([]*resourceapi.ResourceSlice, len(n.slices))
	for i, slice := range n.slices {
		part := *slice
		part.Spec.Devices, shown[i] = nil, &part
		for j := range slice.Spec.Devices {
			if d := &slice.Spec.Devices[j]; profileOf(d) == profile || n.held.Has(d.Name) {
				part.Spec.Devices = append(part.Spec.Devices, resourceapi.Device{Name: d.Name, ConsumesCounters: d.ConsumesCounters})
			}
		}
	}
	request := n.request("device", profile, 1)
	request.Exactly.Selectors = nil
	granted, err := n.allocate(ctx, shown, resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}})
	if len(granted) == 0 {
		return "", err
	}
	n.held.Insert(granted[0])
	return granted[0], nil
}

// grantAll allocates all the devices of a job, or none.
func (n *node) grantAll(ctx context.Context, j job) (devices []string, err error) {
	for range j.count {
		device, err := n.grant(ctx, j.profile)
		if device == "" {
			n.held.Delete(devices...)
			return nil, err
		}
		devices = append(devices, device)
	}
	return devices, nil
}

// pool returns the slices as they are ordered now.
func (n *node) pool() (pool []resourceslice.Slice) {
	for _, slice := range n.slices {
		pool = append(pool, resourceslice.Slice{SharedCounters: slice.Spec.SharedCounters, Devices: slice.Spec.Devices})
	}
	return pool
}
