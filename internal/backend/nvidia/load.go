package nvidia

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// A reading can run beside any other call, so it uses nothing of gpuState.
// Of a reading, only the GPU's handle stays. An instance that reuses an id inherits nothing.

// processWindow is how old a sample of a process's utilisation may be. NVML's own
// period for a GPU's utilisation is at most as long.
const processWindow = time.Second

// ReadLoad implements device.LoadReader.
func (b *backend) ReadLoad(ctx context.Context, card device.Address) ([]device.ChipReading, error) {
	handle, mig, err := b.handleForLoad(card)
	if err != nil {
		return nil, err
	}
	reading := device.ChipReading{Chip: card.Name}
	reading.MemoryUsedBytes = b.memoryUsed(handle)
	if b.has("nvmlDeviceGetTemperature") {
		if celsius, ret := handle.GetTemperature(nvml.TEMPERATURE_GPU); ret == nvml.SUCCESS {
			reading.TemperatureCelsius = new(int32(celsius))
		}
	}
	if milliwatts, ret := handle.GetPowerUsage(); ret == nvml.SUCCESS {
		reading.PowerMilliwatts = new(int64(milliwatts))
	}
	if mig == migOn {
		reading.Instances, reading.UtilizationPercent = b.readMIG(ctx, handle)
		return []device.ChipReading{reading}, nil
	}
	if rates, ret := handle.GetUtilizationRates(); ret == nvml.SUCCESS {
		reading.UtilizationPercent = percent(float64(rates.Gpu))
	}
	reading.Processes = b.withUtilization(handle, b.processes(handle))
	return []device.ChipReading{reading}, nil
}

// has reports whether the library has all these functions. A call of one that it lacks would end the process.
func (b *backend) has(functions ...string) bool {
	return !slices.ContainsFunc(functions, func(name string) bool { return b.nvml.Extensions().LookupSymbol(name) != nil })
}

// handleForLoad returns a GPU's handle, which it looks up again after a switch of mode has ended the last one.
func (b *backend) handleForLoad(card device.Address) (nvml.Device, migState, error) {
	if stored, ok := b.loadHandles.Load(card.ID); ok {
		handle := stored.(nvml.Device)
		if mig, ret := readMIGState(handle); ret == nvml.SUCCESS {
			return handle, mig, nil
		}
	}
	handle, ret := b.nvml.DeviceGetHandleByUUID(card.ID)
	if ret != nvml.SUCCESS {
		return nil, 0, failure("open "+card.ID, ret)
	}
	mig, ret := readMIGState(handle)
	if ret != nvml.SUCCESS {
		return nil, 0, failure("read the MIG mode", ret)
	}
	b.loadHandles.Store(card.ID, handle)
	return handle, mig, nil
}

// memoryUsed uses the second version of the call, since the first counts the driver's reserve as used.
func (b *backend) memoryUsed(handle nvml.Device) *int64 {
	if !b.has("nvmlDeviceGetMemoryInfo_v2") {
		return nil
	}
	memory, ret := handle.GetMemoryInfo_v2()
	if ret != nvml.SUCCESS {
		return nil
	}
	return byteCount(memory.Used)
}

// processes lists the compute processes with their memory, or none if the list would be incomplete.
// The clients of an MPS server have a list of their own, and some drivers have them in both.
func (b *backend) processes(handle nvml.Device) (processes []device.ProcessReading) {
	listed, ret := handle.GetComputeRunningProcesses()
	if ret != nvml.SUCCESS {
		return nil
	}
	if b.has("nvmlDeviceGetMPSComputeRunningProcesses") {
		clients, ret := handle.GetMPSComputeRunningProcesses()
		if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
			return nil
		}
		listed = append(listed, clients...)
	}
	for _, p := range listed {
		if indexOfPID(processes, p.Pid) < 0 {
			processes = append(processes, device.ProcessReading{PID: int(p.Pid), Load: v1alpha1.Load{MemoryUsedBytes: byteCount(p.UsedGpuMemory)}})
		}
	}
	return processes
}

// withUtilization adds each process's latest utilisation. NVML has samples only of the processes that have worked,
// and among them may be one that it does not list.
func (b *backend) withUtilization(handle nvml.Device, processes []device.ProcessReading) []device.ProcessReading {
	if !b.has("nvmlDeviceGetProcessUtilization") {
		return processes
	}
	samples, ret := handle.GetProcessUtilization(uint64(time.Now().Add(-processWindow).UnixMicro()))
	if ret == nvml.ERROR_NOT_FOUND {
		samples = nil // go-nvml can return its unwritten buffer
	} else if ret != nvml.SUCCESS {
		return processes
	}
	for i := range processes {
		processes[i].UtilizationPercent = new(int32(0))
	}
	latest := map[uint32]uint64{}
	for _, sample := range samples {
		if sample.Pid == 0 || sample.TimeStamp < latest[sample.Pid] {
			continue
		}
		latest[sample.Pid] = sample.TimeStamp
		i := indexOfPID(processes, sample.Pid)
		if i < 0 {
			i, processes = len(processes), append(processes, device.ProcessReading{PID: int(sample.Pid)})
		}
		processes[i].UtilizationPercent = percent(float64(sample.SmUtil))
	}
	return processes
}

func indexOfPID(processes []device.ProcessReading, pid uint32) int {
	return slices.IndexFunc(processes, func(p device.ProcessReading) bool { return p.PID == int(pid) })
}

// percent rounds up, so that a little work does not pass for none. It returns nil for what is no percentage.
func percent(value float64) *int32 {
	if value >= 0 && value <= 100 {
		return new(int32(math.Ceil(value)))
	}
	return nil
}

// byteCount returns nil for NVML_VALUE_NOT_AVAILABLE, which has all bits set.
func byteCount(value uint64) *int64 {
	if value > math.MaxInt64 {
		return nil
	}
	return new(int64(value))
}
