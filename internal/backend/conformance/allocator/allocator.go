// Package allocator lets tests ask the Kubernetes allocator, set up as the
// scheduler sets it up, what a claim would get on one node.
package allocator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
)

// NodeName is the name of the node, and of its pool.
const NodeName = "node"

// features are the defaults of Kubernetes 1.37. A smaller set would select
// another implementation of the allocator, which does not sort.
var features = structured.Features{
	AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true,
	DeviceBindingAndStatus: true, ConsumableCapacity: true, FractionalCapacityRange: true,
}

var expressions = cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true})

// Allocate returns the devices of a pool that a claim gets while other claims have
// the held ones. Every device class that the claim names selects all devices.
func Allocate(ctx context.Context, driver string, pool []*resourceapi.ResourceSlice, held []string, wanted resourceapi.DeviceClaim) (
	granted []string, err error,
) {
	heldResults := make([]Result, len(held))
	for i, name := range held {
		heldResults[i] = Result{Driver: driver, Pool: NodeName, Device: name}
	}
	results, err := Results(ctx, pool, heldResults, wanted)
	for _, result := range results {
		granted = append(granted, result.Device)
	}
	return granted, err
}

// Result is a device that a claim has, or a share of one.
type Result = resourceapi.DeviceRequestAllocationResult

// Results is Allocate for claims that may have shares.
func Results(ctx context.Context, pool []*resourceapi.ResourceSlice, held []Result, wanted resourceapi.DeviceClaim) ([]Result, error) {
	state := structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, result := range held {
		if id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); result.ShareID == nil {
			state.AllocatedDevices.Insert(id)
		} else {
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	allocator, err := structured.NewAllocator(ctx, features, state, anyClass{}, pool, expressions)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName}}
	claim := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: wanted}}
	allocations, err := allocator.Allocate(ctx, node, []*resourceapi.ResourceClaim{claim})
	if len(allocations) == 0 {
		return nil, err
	}
	return allocations[0].Devices.Results, err
}

// Fits reports whether a device can be allocated beside the held ones. The allocator
// is shown only those devices, which makes exhaustive searches several times quicker.
func Fits(ctx context.Context, driver string, pool []*resourceapi.ResourceSlice, held []string, name string) (bool, error) {
	shown := Only(pool, append([]string{name}, held...)...)
	anyDevice := resourceapi.DeviceRequest{Name: "device", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
	}}
	granted, err := Allocate(ctx, driver, shown, held, resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{anyDevice}})
	return slices.Contains(granted, name), err
}

// Only returns a pool with its counters and just the named devices.
func Only(pool []*resourceapi.ResourceSlice, names ...string) []*resourceapi.ResourceSlice {
	shown := make([]*resourceapi.ResourceSlice, len(pool))
	for i, slice := range pool {
		shown[i] = new(*slice)
		shown[i].Spec.Devices = nil
		for _, device := range slice.Spec.Devices {
			if slices.Contains(names, device.Name) {
				shown[i].Spec.Devices = append(shown[i].Spec.Devices, device)
			}
		}
	}
	return shown
}

// anyClass returns, for every name, a device class that selects all devices.
type anyClass struct{}

func (anyClass) List() ([]*resourceapi.DeviceClass, error) { return nil, nil }

func (anyClass) Get(string) (*resourceapi.DeviceClass, error) { return &resourceapi.DeviceClass{}, nil }
