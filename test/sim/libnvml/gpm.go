package main

// #include "abi.h"
import "C"

import (
	"sync"
	"time"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const (
	gpmVersion          = 1
	gpmGraphicsActivity = 1
	// gpmRefresh is the time that two samples must be apart.
	gpmRefresh = 100 * time.Millisecond
)

// gpmSample is the content of a sample buffer. It is the zero value until a sample has been taken.
type gpmSample struct {
	// serial is that of the GPU instance.
	serial      uint64
	time        time.Time
	utilization int
}

var gpmSamples = struct {
	sync.Mutex
	byHandle map[C.handle_t]gpmSample
}{byHandle: map[C.handle_t]gpmSample{}}

// withSamples runs do with the lock held, if all the handles are those of allocated samples.
func withSamples(do func(map[C.handle_t]gpmSample) error, allocated ...C.handle_t) error {
	gpmSamples.Lock()
	defer gpmSamples.Unlock()
	for _, h := range allocated {
		if _, ok := gpmSamples.byHandle[h]; !ok {
			return nvidia.ErrInvalidArgument
		}
	}
	return do(gpmSamples.byHandle)
}

//export nvmlGpmQueryDeviceSupport
func nvmlGpmQueryDeviceSupport(h C.handle_t, out *C.gpm_support_t) C.int {
	return query("nvmlGpmQueryDeviceSupport", h, anyDevice, func(t target) error {
		if out == nil || out.version != gpmVersion {
			return nvidia.ErrInvalidArgument
		}
		out.supported = flag(t.gpu.HasGPM())
		return nil
	})
}

//export nvmlGpmSampleAlloc
func nvmlGpmSampleAlloc(out *C.handle_t) C.int {
	return onNode("nvmlGpmSampleAlloc", func(node) error {
		return withSamples(func(samples map[C.handle_t]gpmSample) error {
			h := C.new_handle()
			samples[h] = gpmSample{}
			return put(out, h)
		})
	})
}

//export nvmlGpmSampleFree
func nvmlGpmSampleFree(sample C.handle_t) C.int {
	return onNode("nvmlGpmSampleFree", func(node) error {
		return withSamples(func(samples map[C.handle_t]gpmSample) error {
			delete(samples, sample)
			C.free_handle(sample)
			return nil
		}, sample)
	})
}

//export nvmlGpmMigSampleGet
func nvmlGpmMigSampleGet(h C.handle_t, id C.uint, sample C.handle_t) C.int {
	return query("nvmlGpmMigSampleGet", h, gpuKind, func(t target) error {
		if !t.gpu.HasGPM() {
			return nvidia.ErrNotSupported
		}
		gi, err := t.gpu.Instance(int(id))
		if err != nil {
			return err
		}
		return withSamples(func(samples map[C.handle_t]gpmSample) error {
			samples[sample] = gpmSample{serial: gi.Serial, time: time.Now(), utilization: gi.Work.Utilization()}
			return nil
		}, sample)
	})
}

//export nvmlGpmMetricsGet
func nvmlGpmMetricsGet(request *C.gpm_metrics_t) C.int {
	return onNode("nvmlGpmMetricsGet", func(node) error {
		if request == nil || request.version != gpmVersion || int(request.count) > len(request.metrics) {
			return nvidia.ErrInvalidArgument
		}
		return withSamples(func(samples map[C.handle_t]gpmSample) error {
			first, second := samples[request.first], samples[request.second]
			if first.serial != second.serial || second.time.Sub(first.time) <= gpmRefresh {
				return nvidia.ErrInvalidArgument
			}
			for i := range request.count {
				metric := &request.metrics[i]
				metric.code = C.int(nvidia.ErrNotSupported)
				if metric.id == gpmGraphicsActivity {
					metric.code, metric.value = 0, C.double(second.utilization)
				}
			}
			return nil
		}, request.first, request.second)
	})
}
