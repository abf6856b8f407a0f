package nvidia

import (
	"context"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// instanceLoad is a GPU instance that is being read.
type instanceLoad struct {
	device.InstanceReading
	gpuInstanceID int
	computeSlices int
}

// readMIG reads a GPU with MIG on, for which NVML gives the utilisation neither of the GPU nor of a process.
// The GPU's utilisation is therefore worked out from that of its instances, if all of those are known.
func (b *backend) readMIG(ctx context.Context, handle nvml.Device) (readings []device.InstanceReading, utilization *int32) {
	// A GPU has at most one MIG device for each of its compute slices.
	computeSlices, ret := handle.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, nil
	}
	instances, complete := b.readInstances(handle, computeSlices)
	if b.hasGPM(handle) {
		b.addUtilization(ctx, handle, instances)
		// A guest does not see the instances of other guests.
		if complete && !isGuest(handle) {
			utilization = weightedUtilization(instances, computeSlices)
		}
	}
	for _, instance := range instances {
		readings = append(readings, instance.InstanceReading)
	}
	return readings, utilization
}

// readInstances reads the memory and the processes of each GPU instance that has a MIG device. Any other
// can do no work. The list is not complete if an instance could not be read, as when it goes meanwhile.
func (b *backend) readInstances(handle nvml.Device, maxDevices int) (instances []instanceLoad, complete bool) {
	complete = true
	for index := range maxDevices {
		mig, ret := handle.GetMigDeviceHandleByIndex(index)
		if ret != nvml.SUCCESS {
			complete = complete && ret == nvml.ERROR_NOT_FOUND
			continue
		}
		instance, ret := instanceOf(handle, mig)
		if ret != nvml.SUCCESS {
			complete = false
			continue
		}
		// The compute instances of a GPU instance share its memory, but each has its own processes.
		i := slices.IndexFunc(instances, func(other instanceLoad) bool { return other.gpuInstanceID == instance.gpuInstanceID })
		if i < 0 {
			instance.MemoryUsedBytes = b.memoryUsed(mig)
			i, instances = len(instances), append(instances, instance)
		}
		instances[i].Processes = append(instances[i].Processes, b.processes(mig)...)
	}
	return instances, complete
}

// instanceOf returns a MIG device's GPU instance, without figures.
func instanceOf(parent, mig nvml.Device) (instanceLoad, nvml.Return) {
	id, ret := mig.GetGpuInstanceId()
	if ret != nvml.SUCCESS {
		return instanceLoad{}, ret
	}
	attributes, ret := mig.GetAttributes()
	if ret != nvml.SUCCESS {
		return instanceLoad{}, ret
	}
	instance, ret := parent.GetGpuInstanceById(id)
	if ret != nvml.SUCCESS {
		return instanceLoad{}, ret
	}
	info, ret := instance.GetInfo()
	return instanceLoad{
		InstanceReading: device.InstanceReading{Placement: int(info.Placement.Start)},
		gpuInstanceID:   id, computeSlices: int(attributes.GpuInstanceSliceCount),
	}, ret
}

// weightedUtilization returns the mean utilisation of a GPU's compute slices. A slice that is in no instance does no work.
func weightedUtilization(instances []instanceLoad, computeSlices int) *int32 {
	sum := 0
	for _, instance := range instances {
		if instance.UtilizationPercent == nil {
			return nil
		}
		sum += int(*instance.UtilizationPercent) * instance.computeSlices
	}
	return percent(float64(sum) / float64(computeSlices))
}
