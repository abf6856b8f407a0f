package nvidia

import (
	"cmp"
	"context"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// Create implements device.Partitioner.
func (b *backend) Create(_ context.Context, partition device.Partition) error {
	g, err := b.gpu(partition.Card)
	if err != nil {
		return err
	}
	gi, err := g.find(partition.PartitionSpec)
	if err != nil {
		return err
	}
	if gi == nil {
		if gi, err = b.createInstance(g, partition.PartitionSpec); err != nil {
			return err
		}
	}
	return gi.ensureCompute()
}

func (b *backend) createInstance(g *gpu, spec device.PartitionSpec) (*gpuInstance, error) {
	p, placement, err := g.locate(spec)
	if err != nil {
		return nil, err
	}
	clear(g.migUUIDs)
	if _, ret := g.CreateGpuInstanceWithPlacement(&p.GpuInstanceProfileInfo, &placement); ret != nvml.SUCCESS {
		return nil, b.changeFailure(g, "create the GPU instance", ret)
	}
	return g.findExisting(spec)
}

func (g *gpu) findExisting(spec device.PartitionSpec) (*gpuInstance, error) {
	gi, err := g.find(spec)
	if err == nil && gi == nil {
		err = failure("find the GPU instance", nvml.ERROR_NOT_FOUND)
	}
	return gi, err
}

// ensureCompute gives the GPU instance one compute instance that spans it.
// The profile with the instance's own slice count is not always that one: in a
// GB200's 1g.47gb it has 18 of the 32 multiprocessors.
func (gi *gpuInstance) ensureCompute() error {
	if existing, err := gi.computeInstances(); err != nil || len(existing) > 0 {
		return err
	}
	profiles, err := gi.computeProfiles()
	if err != nil {
		return err
	}
	if len(profiles) == 0 {
		return failure("find a compute profile", nvml.ERROR_NOT_FOUND)
	}
	largest := slices.MaxFunc(profiles, func(a, b nvml.ComputeInstanceProfileInfo) int {
		return cmp.Compare(a.MultiprocessorCount, b.MultiprocessorCount)
	})
	if _, ret := gi.CreateComputeInstance(&largest); ret != nvml.SUCCESS {
		return failure("create the compute instance", ret)
	}
	return nil
}

// Destroy implements device.Partitioner.
func (b *backend) Destroy(_ context.Context, partition device.Partition) error {
	g, err := b.gpu(partition.Card)
	if err != nil {
		return err
	}
	gi, err := g.find(partition.PartitionSpec)
	if err != nil || gi == nil {
		return err
	}
	compute, err := gi.computeInstances()
	if err != nil {
		return err
	}
	for _, ci := range compute {
		if ret := ci.Destroy(); ret != nvml.SUCCESS {
			return b.changeFailure(g, "destroy the compute instance", ret)
		}
	}
	if ret := gi.Destroy(); ret != nvml.SUCCESS {
		return b.changeFailure(g, "destroy the GPU instance", ret)
	}
	return nil
}
