package conversion

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Inventory has the amounts of memory, in MiB, of which a request can ask for a percentage.
type Inventory struct {
	// TwinSizes are the different sizes of the twins of whole GPUs, in ascending order.
	TwinSizes []int64
	// PartitionableModels has the size of each model of GPU that has partitions, by its productName.
	PartitionableModels map[string]int64
}

// TakeInventory reads the GPUs in a cluster's slices.
func TakeInventory(slices []resourceapi.ResourceSlice) Inventory {
	type counterSet struct{ pool, name string }
	twinSizes, memory, models := sets.New[int64](), map[counterSet]int64{}, map[counterSet]string{}
	for _, slice := range slices {
		if slice.Spec.Driver != gpuDriver {
			continue
		}
		for _, set := range slice.Spec.SharedCounters {
			memory[counterSet{slice.Spec.Pool.Name, set.Name}] = new(set.Counters["memory"].Value).Value() / mib
		}
		for _, device := range slice.Spec.Devices {
			switch kind := ptr.Deref(device.Attributes["type"].StringValue, ""); {
			case kind == v1alpha1.TwinTypePrefix+string(GPU):
				twinSizes.Insert(new(device.Capacity[v1alpha1.CapacityMemory].Value).Value() / mib)
			case kind == string(MIG) && len(device.ConsumesCounters) > 0:
				set := counterSet{slice.Spec.Pool.Name, device.ConsumesCounters[0].CounterSet}
				models[set] = ptr.Deref(device.Attributes["productName"].StringValue, "")
			}
		}
	}
	inventory := Inventory{TwinSizes: sets.List(twinSizes), PartitionableModels: map[string]int64{}}
	for set, model := range models {
		if memory[set] > inventory.PartitionableModels[model] {
			inventory.PartitionableModels[model] = memory[set]
		}
	}
	return inventory
}
