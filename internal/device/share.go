package device

import (
	"maps"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Enforcement is what holds the shares of a twin to their amounts.
type Enforcement struct {
	Memory  v1alpha1.Mechanism `json:"memory"`
	Compute v1alpha1.Mechanism `json:"compute"`
	// Library is the path on the host of the library that one of the mechanisms preloads, if any.
	Library string `json:"library,omitempty"`
}

// Share is what one request of a claim has of a twin.
type Share struct {
	// ID is the one that the scheduler has given the share.
	ID types.UID `json:"id"`
	// Memory is in bytes.
	Memory int64 `json:"memory"`
	// Compute is in percent. Zero means that the share has no cap.
	Compute int64 `json:"compute,omitempty"`
	// Count is how much it takes of the twin's number of shares. That is 1, unless the claim asks for more to keep others off.
	Count       int64       `json:"count,omitempty"`
	Enforcement Enforcement `json:"enforcement"`
}

// ConsumedCapacity returns what the share takes of its twin's capacity.
func (s Share) ConsumedCapacity() Counters {
	return Counters{v1alpha1.CapacityMemory: s.Memory, v1alpha1.CapacityCompute: s.Compute, v1alpha1.CapacityShares: s.Count}
}

// shareSeparator cannot be part of a device's name, and can be part of a CDI id.
const shareSeparator = "_"

// AllocatedName tells the devices of one claim apart. It is the device's name, followed
// by the share's ID if there is one, since a claim can have several shares of one twin.
func AllocatedName(deviceName string, shareID types.UID) string {
	if shareID == "" {
		return deviceName
	}
	return deviceName + shareSeparator + string(shareID)
}

// SplitAllocatedName undoes AllocatedName.
func SplitAllocatedName(name string) (deviceName string, shareID types.UID) {
	deviceName, id, _ := strings.Cut(name, shareSeparator)
	return deviceName, types.UID(id)
}

// Peer is one of the devices that are limited together. See Partition.Peers.
type Peer struct {
	DeviceName string  `json:"device"`
	Card       Address `json:"card"`
	// Memory is that of the peer's share, or 0 if the peer is not shared.
	Memory int64 `json:"memory,omitempty"`
}

// Twin returns a device that consumes the same counters as d, and that several claims can share.
func (d AllocatableDevice) Twin(settings v1alpha1.Shares, enforcement Enforcement) AllocatableDevice {
	twin := d
	twin.DeviceName += v1alpha1.TwinSuffix
	twin.Shared = true
	twin.Enforcement = enforcement

	twin.Attributes = maps.Clone(d.Attributes)
	twin.Attributes.SetString("type", v1alpha1.TwinTypePrefix+ptr.Deref(d.Attributes["type"].StringValue, ""))
	twin.Attributes.SetString(v1alpha1.AttributeEnforcement, string(enforcement.Memory))
	twin.Attributes.SetString(v1alpha1.AttributeComputeEnforcement, string(enforcement.Compute))

	// The device's other capacities stay, since a selector that reads a missing one stops its pod from being scheduled.
	twin.Capacity = maps.Clone(d.Capacity)
	maps.Copy(twin.Capacity, Counters{
		v1alpha1.CapacityMemory:  scale(d.Capacity[Memory]/MiB, settings.MemoryScaling) * MiB,
		v1alpha1.CapacityCompute: scale(100, settings.ComputeScaling),
		v1alpha1.CapacityShares:  ptr.Deref(settings.Max, v1alpha1.DefaultMaxShares),
	})
	return twin
}

func scale(amount int64, factor *float64) int64 {
	return int64(math.Round(float64(amount) * ptr.Deref(factor, 1)))
}
