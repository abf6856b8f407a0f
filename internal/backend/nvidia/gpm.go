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

// instanceUtilization returns the utilisation of each of these GPU instances, or nil on a GPU without
// GPU Performance Monitoring (GPM). GPM came with Hopper, and is NVML's only source of that figure.
func (b *backend) instanceUtilization(ctx context.Context, handle nvml.Device, ids []int) []*int32 {
	if len(ids) == 0 || !b.has(gpmFunctions...) {
		return nil
	}
	if support, ret := handle.GpmQueryDeviceSupport(); ret != nvml.SUCCESS || support.IsSupportedDevice == 0 {
		return nil
	}
	before := b.sampleInstances(handle, ids)
	defer freeSamples(before)
	select {
	case <-time.After(gpmWindow):
	case <-ctx.Done():
		return nil
	}
	after := b.sampleInstances(handle, ids)
	defer freeSamples(after)

	utilization := make([]*int32, len(ids))
	for i, id := range ids {
		if before[id] == nil || after[id] == nil {
			continue
		}
		query := nvml.GpmMetricsGetType{NumMetrics: 1, Sample1: before[id], Sample2: after[id]}
		// This is the part of the time in which any work ran, as a whole GPU's utilisation is.
		query.Metrics[0].MetricId = uint32(nvml.GPM_METRIC_GRAPHICS_UTIL)
		if b.nvml.GpmMetricsGet(&query) == nvml.SUCCESS && nvml.Return(query.Metrics[0].NvmlReturn) == nvml.SUCCESS {
			utilization[i] = percent(query.Metrics[0].Value)
		}
	}
	return utilization
}

// sampleInstances returns, by id, a sample of each GPU instance that gives one. The caller frees them.
func (b *backend) sampleInstances(handle nvml.Device, ids []int) map[int]nvml.GpmSample {
	samples := map[int]nvml.GpmSample{}
	for _, id := range ids {
		sample, ret := b.nvml.GpmSampleAlloc()
		if ret != nvml.SUCCESS {
			continue
		}
		if handle.GpmMigSampleGet(id, sample) != nvml.SUCCESS {
			_ = sample.Free() // fails only for a sample that was not allocated
			continue
		}
		samples[id] = sample
	}
	return samples
}

func freeSamples(samples map[int]nvml.GpmSample) {
	for _, sample := range samples {
		_ = sample.Free() // fails only for a sample that was not allocated
	}
}
