package main

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/conformance/allocator"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/util/claimtemplate"
)

// sharedNode is a node on which every pod gets shares of whole GPUs. The allocator is
// shown only the twins, which gives the same answer several times sooner.
type sharedNode struct {
	packer *packing.Node
	slices []*resourceapi.ResourceSlice
	// memory is that of each GPU.
	memory  int64
	tenants []sharingPod
}

// sharingPod is a pod with its shares.
type sharingPod struct {
	tracePod
	shares []allocator.Result
}

func newSharedNode(h hardware) *sharedNode {
	n := &sharedNode{packer: packing.New(h.cards), slices: publish.Objects(h.driver, allocator.NodeName, h.idlePool(v1alpha1.Pack))}
	for _, slice := range n.slices {
		slice.Spec.Devices = slices.DeleteFunc(slice.Spec.Devices, func(d resourceapi.Device) bool { return d.AllowMultipleAllocations == nil })
		for _, twin := range slice.Spec.Devices {
			n.memory = new(twin.Capacity[v1alpha1.CapacityMemory].Value).Value()
		}
	}
	return n
}

// admit ends the pods whose time is over, and gives the new one all its shares or none.
func (n *sharedNode) admit(ctx context.Context, pod tracePod) (admitted bool, err error) {
	n.tenants = slices.DeleteFunc(n.tenants, func(t sharingPod) bool { return t.arrival+t.lifetime <= pod.arrival })
	var held []allocator.Result
	for _, tenant := range n.tenants {
		held = append(held, tenant.shares...)
	}
	n.reorder(held)

	// Compute is rounded up to a percent, and memory down to the twin's step, so that ten tenths fit.
	share := claimtemplate.Share{Memory: n.memory / device.MiB * pod.milli / 1000 * device.MiB, Compute: (pod.milli + 9) / 10}
	share.Memory = max(share.Memory, device.MiB)
	request := resourceapi.DeviceRequest{Name: "share", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: int64(pod.count), Capacity: share.Capacity(),
	}}
	shares, err := allocator.Results(ctx, n.slices, held, resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}})
	if shares != nil {
		n.tenants = append(n.tenants, sharingPod{pod, shares})
	}
	return shares != nil, err
}

// reorder gives the twins the order that the driver would.
func (n *sharedNode) reorder(held []allocator.Result) {
	consumed := device.CounterSets{}
	for _, share := range held {
		for name, amount := range share.ConsumedCapacity {
			consumed.Add(device.CounterSets{share.Device: {string(name): amount.Value()}})
		}
	}
	ranking := n.packer.Rank(v1alpha1.Pack, packing.Use{Allocated: sets.KeySet(consumed), Consumed: consumed})
	for _, slice := range n.slices {
		publish.SortDevices(slice.Spec.Devices, ranking)
	}
}

// replayShares gives each pod to the first node with room, or drops it. A pod counts for
// the same units as in replay, so that the two outcomes can be compared.
func replayShares(ctx context.Context, h hardware, nodeCount int, pods []tracePod) (o outcome, err error) {
	nodes := make([]*sharedNode, nodeCount)
	for i := range nodes {
		nodes[i] = newSharedNode(h)
	}
	for _, pod := range pods {
		admitted := false
		for i := 0; i < len(nodes) && !admitted; i++ {
			if admitted, err = nodes[i].admit(ctx, pod); err != nil {
				return o, err
			}
		}
		o.requested += pod.count * pod.units
		if admitted {
			o.admitted++
		} else {
			o.refused += pod.count * pod.units
		}
	}
	return o, ctx.Err()
}
