package main

// #include "abi.h"
import "C"

import (
	"time"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const sensorOfDie = 0

//export nvmlDeviceGetUtilizationRates
func nvmlDeviceGetUtilizationRates(h C.handle_t, out *C.utilization_t) C.int {
	return queryUndivided("nvmlDeviceGetUtilizationRates", h, func(work nvidia.Work) error {
		return put(out, C.utilization_t{gpu: C.uint(work.Utilization())})
	})
}

//export nvmlDeviceGetProcessUtilization
func nvmlDeviceGetProcessUtilization(h C.handle_t, out *C.process_sample_t, count *C.uint, lastSeen C.ulonglong) C.int {
	return queryUndivided("nvmlDeviceGetProcessUtilization", h, func(work nvidia.Work) error {
		now := C.ulonglong(time.Now().UnixMicro())
		var samples []C.process_sample_t
		for _, job := range work.Jobs {
			// Only a process that has worked has a sample.
			if job.Load.Utilization > 0 && now > lastSeen {
				samples = append(samples, C.process_sample_t{pid: C.uint(job.Process.PID()), timestamp: now, sm: C.uint(job.Load.Utilization)})
			}
		}
		switch {
		case count == nil:
			return nvidia.ErrInvalidArgument
		case len(samples) == 0:
			return nvidia.ErrNotFound
		case out == nil || int(*count) < len(samples):
			*count = C.uint(len(samples))
			return nvidia.ErrInsufficientSize
		}
		return putList(out, count, samples)
	})
}

// queryUndivided serves a call that NVML's header says is not supported while MIG is on.
func queryUndivided(name string, h C.handle_t, body func(nvidia.Work) error) C.int {
	return query(name, h, anyDevice, func(t target) error {
		if t.gpu.RequireMIG() == nil {
			return nvidia.ErrNotSupported
		}
		work, err := t.gpu.Work()
		if err != nil {
			return err
		}
		return body(work[nvidia.WholeGPU])
	})
}

//export nvmlDeviceGetTemperature
func nvmlDeviceGetTemperature(h C.handle_t, sensor C.uint, out *C.uint) C.int {
	return querySensors("nvmlDeviceGetTemperature", h, func(celsius, _ int) error {
		if sensor != sensorOfDie {
			return nvidia.ErrInvalidArgument
		}
		return put(out, C.uint(celsius))
	})
}

//export nvmlDeviceGetPowerUsage
func nvmlDeviceGetPowerUsage(h C.handle_t, milliwatts *C.uint) C.int {
	return querySensors("nvmlDeviceGetPowerUsage", h, func(_, watts int) error { return put(milliwatts, C.uint(watts*1000)) })
}

func querySensors(name string, h C.handle_t, body func(celsius, watts int) error) C.int {
	return query(name, h, gpuKind, func(t target) error {
		work, err := t.gpu.Work()
		if err != nil {
			return err
		}
		return body(work[nvidia.WholeGPU].Load.Sensors())
	})
}

// work returns, by instance, that of a MIG device, or all that is anywhere on a GPU.
func (t target) work() (map[int]nvidia.Work, error) {
	if t.kind == gpuKind {
		return t.gpu.Work()
	}
	return map[int]nvidia.Work{t.gi.ID: t.gi.Work}, nil
}
