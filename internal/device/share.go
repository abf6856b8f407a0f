package device

import (
	"maps"
	"math"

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
	Compute     int64       `json:"compute,omitempty"`
	Enforcement Enforcement `json:"enforcement"`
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

	// The device's other capacities are left out, since a share would consume all of any that it did not name.
	twin.Capacity = Counters{
		v1alpha1.CapacityMemory:  scale(d.Capacity[Memory]/MiB, settings.MemoryScaling) * MiB,
		v1alpha1.CapacityCompute: scale(100, settings.ComputeScaling),
		v1alpha1.CapacityShares:  ptr.Deref(settings.Max, v1alpha1.DefaultMaxShares),
	}
	return twin
}

func scale(amount int64, factor *float64) int64 {
	return int64(math.Round(float64(amount) * ptr.Deref(factor, 1)))
}
