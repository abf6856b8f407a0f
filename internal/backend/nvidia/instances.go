package nvidia

import (
	"context"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// gpuInstance is a live GPU instance. Its id is reused as soon as it goes, so
// it is always found afresh by profile and placement.
type gpuInstance struct {
	nvml.GpuInstance
	info nvml.GpuInstanceInfo
	gpu  *gpu
}

// Observe implements device.Backend.
func (b *backend) Observe(_ context.Context, card device.Address) (device.Observation, error) {
	var observation device.Observation
	g, err := b.gpu(card)
	if err != nil {
		return observation, err
	}
	observation, err = g.observeMode()
	if err != nil || observation.Mode != PartitionedMode {
		return observation, err
	}
	for _, p := range g.profiles {
		instances, err := g.instances(p)
		if err != nil {
			return observation, err
		}
		for _, gi := range instances {
			compute, err := gi.computeInstances()
			if err != nil {
				return observation, err
			}
			var multiprocessors int64
			for _, ci := range compute {
				multiprocessors += ci.multiprocessors
			}
			observation.Instances = append(observation.Instances, device.Instance{
				Chip:             card.Name,
				Profile:          p.name,
				Placement:        int(gi.info.Placement.Start),
				Complete:         len(compute) > 0,
				Compute:          multiprocessors,
				ConsumesCounters: device.CounterSets{card.Name: p.consumption(gi.info.Placement, g.counters)},
			})
		}
	}
	return observation, nil
}

// instances returns the GPU instances of a profile. It uses GetGpuInstances, since
// MIG device handles do not show a GPU instance that has no compute instance.
func (g *gpu) instances(p profile) ([]gpuInstance, error) {
	// go-nvml sizes its buffer by the instance limit, which some drivers
	// understate.
	query := p.GpuInstanceProfileInfo
	query.InstanceCount = max(query.InstanceCount, uint32(len(p.placements)))
	handles, ret := g.GetGpuInstances(&query)
	if ret == nvml.ERROR_NOT_SUPPORTED { // MIG is off
		return nil, nil
	}
	if ret != nvml.SUCCESS {
		return nil, failure("list the instances of "+p.name, ret)
	}
	instances := make([]gpuInstance, len(handles))
	for i, handle := range handles {
		instances[i].GpuInstance, instances[i].gpu = handle, g
		if instances[i].info, ret = handle.GetInfo(); ret != nvml.SUCCESS {
			return nil, failure("read a GPU instance", ret)
		}
	}
	return instances, nil
}

// find returns the GPU instance in the partition's place, or nil.
func (g *gpu) find(spec device.PartitionSpec) (*gpuInstance, error) {
	p, placement, err := g.locate(spec)
	if err != nil {
		return nil, err
	}
	instances, err := g.instances(p)
	for _, gi := range instances {
		if gi.info.Placement.Start == placement.Start {
			return &gi, nil
		}
	}
	return nil, err
}

// computeProfiles returns the compute profiles of the instance. NVML tells them only
// for a live instance, but they are the same for all instances of one GPU profile.
func (gi *gpuInstance) computeProfiles() ([]nvml.ComputeInstanceProfileInfo, error) {
	profiles := gi.gpu.computeProfiles[gi.info.ProfileId]
	if len(profiles) > 0 {
		return profiles, nil
	}
	for index := range maxProfileIndex {
		info, ret := gi.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED)
		if ret == nvml.ERROR_INVALID_ARGUMENT && index >= nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
			break
		}
		if ret != nvml.SUCCESS && !absent(ret) {
			return nil, failure("read the compute profiles", ret)
		}
		if ret == nvml.SUCCESS && info.InstanceCount > 0 {
			profiles = append(profiles, info)
		}
	}
	gi.gpu.computeProfiles[gi.info.ProfileId] = profiles
	return profiles, nil
}

type computeInstance struct {
	nvml.ComputeInstance
	multiprocessors int64
}

func (gi *gpuInstance) computeInstances() ([]computeInstance, error) {
	profiles, err := gi.computeProfiles()
	if err != nil {
		return nil, err
	}
	var instances []computeInstance
	for _, p := range profiles {
		found, ret := gi.GetComputeInstances(&p)
		if ret != nvml.SUCCESS {
			return nil, failure("list the compute instances", ret)
		}
		for _, ci := range found {
			instances = append(instances, computeInstance{ci, int64(p.MultiprocessorCount)})
		}
	}
	return instances, nil
}
