package clustertest

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// MaxShares is how many shares a twin of a scene can have.
const MaxShares = 6

func number(amount int) resource.Quantity {
	return *resource.NewQuantity(int64(amount), resource.DecimalSI)
}

// AddT4 adds a GPU of 16Gi that has no partitions, with its twin.
func (s *Scene) AddT4(chip string) *Scene {
	s.publishChip(GPUDriver, chip, device(chip, "gpu", "Tesla T4", 16), counters{"memory": {Value: gibibytes(16)}})
	return s.AddTwin(chip)
}

// AddTwin adds the twin of a GPU or of a partition. Its name is the device's, followed by -shared.
func (s *Scene) AddTwin(name string) *Scene {
	s.addClass(SharedGPU, "", "type", "shared-gpu")
	s.addClass(SharedMIG, "", "type", "shared-mig")
	for _, slice := range s.Slices {
		i := slices.IndexFunc(slice.Spec.Devices, func(d resourceapi.Device) bool { return d.Name == name })
		if i >= 0 && slice.Spec.Driver == GPUDriver {
			s.publish(GPUDriver, nil, twinOf(slice.Spec.Devices[i]))
		}
	}
	return s
}

func twinOf(d resourceapi.Device) resourceapi.Device {
	d.Name, d.AllowMultipleAllocations, d.Attributes = d.Name+v1alpha1.TwinSuffix, new(true), maps.Clone(d.Attributes)
	d.Attributes["type"] = resourceapi.DeviceAttribute{StringValue: new(v1alpha1.TwinTypePrefix + *d.Attributes["type"].StringValue)}
	d.Attributes[v1alpha1.AttributeEnforcement] = resourceapi.DeviceAttribute{StringValue: new(string(v1alpha1.MechanismCgroup))}
	d.Attributes[v1alpha1.AttributeComputeEnforcement] = resourceapi.DeviceAttribute{StringValue: new(string(v1alpha1.MechanismMPS))}
	capacity := func(total, byDefault, least, step resource.Quantity) resourceapi.DeviceCapacity {
		return resourceapi.DeviceCapacity{Value: total, RequestPolicy: &resourceapi.CapacityRequestPolicy{
			Default: &byDefault, ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: &least, Step: &step},
		}}
	}
	memory, mebibyte := d.Capacity["memory"].Value, resource.MustParse("1Mi")
	d.Capacity = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{
		v1alpha1.CapacityMemory:  capacity(memory, memory, mebibyte, mebibyte),
		v1alpha1.CapacityCompute: capacity(number(100), number(0), number(0), number(1)),
		v1alpha1.CapacityShares:  capacity(number(MaxShares), number(1), number(1), number(1)),
	}
	return d
}

// Sharing makes the pod's request one for a share of so many GiB and percent of compute. If the pod runs, it has that share.
func (p Pod) Sharing(gib, compute int) Pod {
	amounts := map[resourceapi.QualifiedName]resource.Quantity{
		v1alpha1.CapacityMemory: gibibytes(gib), v1alpha1.CapacityCompute: number(compute), v1alpha1.CapacityShares: number(1),
	}
	p.Request().Capacity = &resourceapi.CapacityRequirements{Requests: amounts}
	if allocation := p.Claim.Status.Allocation; allocation != nil {
		result := &allocation.Devices.Results[0]
		result.ShareID, result.ConsumedCapacity = new(types.UID("share-"+p.Name)), amounts
	}
	return p
}

// RunShare adds a pod like that of Run, which has a share of a GPU.
func (s *Scene) RunShare(name, chip string, gib, compute int) Pod {
	return s.Run(name, SharedGPU, chip+v1alpha1.TwinSuffix).Sharing(gib, compute)
}

// WaitForShare adds a pod like that of Wait, which asks for a share of a GPU.
func (s *Scene) WaitForShare(name string, gib, compute int) Pod {
	return s.Wait(name, SharedGPU, 1).Sharing(gib, compute)
}
