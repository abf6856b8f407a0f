package publish

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/packing"
)

// useOf returns the devices that the records have, and what they consume of each twin.
func useOf(records []journal.Record) packing.Use {
	allocated, consumed := sets.New[string](), device.CounterSets{}
	for _, record := range records {
		name, share := record.Partition.DeviceName, record.Partition.Share
		allocated.Insert(name)
		if share.ID != "" {
			consumed.Add(device.CounterSets{name: {
				v1alpha1.CapacityMemory: share.Memory, v1alpha1.CapacityCompute: share.Compute, v1alpha1.CapacityShares: 1,
			}})
		}
	}
	return packing.Use{Allocated: allocated, Consumed: consumed}
}
