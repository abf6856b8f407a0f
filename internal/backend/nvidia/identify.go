package nvidia

import (
	"context"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Identify implements device.Backend. Only a walk of the MIG device handles
// finds a partition's UUID, which can take seconds on a busy node.
func (b *backend) Identify(_ context.Context, partition device.Partition) (v1alpha1.Identity, error) {
	if partition.Whole() {
		return v1alpha1.Identity{UUID: partition.Card.ID}, nil
	}
	identity := v1alpha1.Identity{ParentUUID: partition.Card.ID}
	g, err := b.gpu(partition.Card)
	if err != nil {
		return identity, err
	}
	gi, err := g.mustFind(partition.PartitionSpec)
	if err != nil {
		return identity, err
	}
	count, ret := g.GetMaxMigDeviceCount()
	for index := 0; index < count && (ret == nvml.SUCCESS || ret == nvml.ERROR_NOT_FOUND); index++ {
		var mig nvml.Device
		var giID, ciID int
		if mig, ret = g.GetMigDeviceHandleByIndex(index); ret != nvml.SUCCESS { // NOT_FOUND is a hole
			continue
		}
		if giID, ret = mig.GetGpuInstanceId(); ret != nvml.SUCCESS || giID != int(gi.info.Id) {
			continue
		}
		if ciID, ret = mig.GetComputeInstanceId(); ret != nvml.SUCCESS {
			break
		}
		if identity.UUID, ret = mig.GetUUID(); ret == nvml.SUCCESS {
			identity.GPUInstanceID, identity.ComputeInstanceID = &giID, &ciID
			return identity, nil
		}
	}
	if ret == nvml.SUCCESS {
		ret = nvml.ERROR_NOT_FOUND
	}
	return identity, failure("find the MIG device", ret)
}
