package nvidia

import (
	"context"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// gpmWindow is the time between the two samples from which GPM works out a metric. NVML asks for more than 100 ms.
const gpmWindow = 250 * time.Millisecond

var gpmFunctions = []string{
	"nvmlGpmQueryDeviceSupport", "nvmlGpmSampleAlloc", "nvmlGpmSampleFree", "nvmlGpmMigSampleGet", "nvmlGpmMetricsGet",
}

// hasGPM reports whether a GPU has GPU Performance Monitoring. GPM came
// with Hopper, and is NVML's only source of a GPU instance's utilisation.
func (b *backend) hasGPM(handle nvml.Device) bool {
	if !b.has(gpmFunctions...) {
		return false
	}
	support, ret := handle.GpmQueryDeviceSupport()
	return ret == nvml.SUCCESS && support.IsSupportedDevice != 0
}

// addUtilization sets the utilisation of each instance for which GPM gives one.
func (b *backend) addUtilization(ctx context.Context, handle nvml.Device, instances []instanceLoad) {
	if len(instances) == 0 {
		return
	}
	before := b.sampleInstances(handle, instances)
	defer freeSamples(before)
	select {
	case <-time.After(gpmWindow):
	case <-ctx.Done():
		return
	}
	after := b.sampleInstances(handle, instances)
	defer freeSamples(after)

	for i, instance := range instances {
		query := nvml.GpmMetricsGetType{NumMetrics: 1, Sample1: before[instance.gpuInstanceID], Sample2: after[instance.gpuInstanceID]}
		if query.Sample1 == nil || query.Sample2 == nil {
			continue
		}
		// This is the part of the time in which any work ran, as a whole GPU's utilisation is.
		query.Metrics[0].MetricId = uint32(nvml.GPM_METRIC_GRAPHICS_UTIL)
		if b.nvml.GpmMetricsGet(&query) == nvml.SUCCESS && nvml.Return(query.Metrics[0].NvmlReturn) == nvml.SUCCESS {
			instances[i].UtilizationPercent = percent(query.Metrics[0].Value)
		}
	}
}

// sampleInstances returns, by id, a sample of each GPU instance that gives one. The caller frees them.
func (b *backend) sampleInstances(handle nvml.Device, instances []instanceLoad) map[int]nvml.GpmSample {
	samples := map[int]nvml.GpmSample{}
	for _, instance := range instances {
		sample, ret := b.nvml.GpmSampleAlloc()
		if ret != nvml.SUCCESS {
			continue
		}
		if handle.GpmMigSampleGet(instance.gpuInstanceID, sample) != nvml.SUCCESS {
			_ = sample.Free() // fails only for a sample that was not allocated
			continue
		}
		samples[instance.gpuInstanceID] = sample
	}
	return samples
}

func freeSamples(samples map[int]nvml.GpmSample) {
	for _, sample := range samples {
		_ = sample.Free() // fails only for a sample that was not allocated
	}
}
