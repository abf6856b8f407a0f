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
	gi, err := g.findExisting(partition.PartitionSpec)
	if err != nil {
		return identity, err
	}
	mig, ret := g.migHandle(int(gi.info.Id))
	if ret != nvml.SUCCESS {
		return identity, failure("find the MIG device", ret)
	}
	computeID, ret := mig.GetComputeInstanceId()
	if ret != nvml.SUCCESS {
		return identity, failure("find the MIG device", ret)
	}
	if identity.UUID, ret = mig.GetUUID(); ret != nvml.SUCCESS {
		return identity, failure("find the MIG device", ret)
	}
	identity.GPUInstanceID, identity.ComputeInstanceID = new(int(gi.info.Id)), &computeID
	return identity, nil
}

// migHandle returns the first MIG device in a GPU instance.
func (g *gpu) migHandle(gpuInstanceID int) (nvml.Device, nvml.Return) {
	count, ret := g.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	for index := range count {
		var id int
		mig, ret := g.GetMigDeviceHandleByIndex(index)
		if ret == nvml.SUCCESS {
			id, ret = mig.GetGpuInstanceId()
		}
		switch {
		case ret == nvml.ERROR_NOT_FOUND: // no device has this index
		case ret != nvml.SUCCESS:
			return nil, ret
		case id == gpuInstanceID:
			return mig, nvml.SUCCESS
		}
	}
	return nil, nvml.ERROR_NOT_FOUND
}
