package main

// #include "abi.h"
import "C"

import "github.com/kerf-dra/kerf/test/sim/nvidia"

// device returns the GPU or the MIG device as processes compute on it.
func (t target) device() nvidia.Device {
	if t.kind == gpuKind {
		return t.gpu.Whole()
	}
	return t.gpu.Part(nvidia.MIGDevice{Instance: t.gi, Compute: t.ci})
}

//export nvmlDeviceGetComputeMode
func nvmlDeviceGetComputeMode(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetComputeMode", h, anyDevice, func(t target) error {
		usage, err := t.device().Usage()
		if err != nil {
			return err
		}
		return put(out, C.uint(usage.Mode))
	})
}

//export nvmlDeviceSetComputeMode
func nvmlDeviceSetComputeMode(h C.handle_t, mode C.uint) C.int {
	return change("nvmlDeviceSetComputeMode", h, anyDevice, func(t target) error {
		return t.device().SetComputeMode(nvidia.ComputeMode(mode))
	})
}

// checkLimitsCall checks the arguments of a call about a cgroup's limits.
func checkLimitsCall(t target, limits *C.memory_limits_t) error {
	switch {
	case limits == nil:
		return nvidia.ErrInvalidArgument
	case t.kind != gpuKind:
		return nvidia.ErrNotSupported
	}
	return nil
}

//export nvmlDeviceSetMemoryLimits_v1
func nvmlDeviceSetMemoryLimits_v1(h C.handle_t, limits *C.memory_limits_t) C.int {
	return change("nvmlDeviceSetMemoryLimits_v1", h, anyDevice, func(t target) error {
		if err := checkLimitsCall(t, limits); err != nil {
			return err
		}
		return t.gpu.SetMemoryLimit(C.GoString(limits.cgroup), uint64(limits.soft), uint64(limits.hard))
	})
}

//export nvmlDeviceGetMemoryLimits_v1
func nvmlDeviceGetMemoryLimits_v1(h C.handle_t, out *C.memory_usage_t) C.int {
	return query("nvmlDeviceGetMemoryLimits_v1", h, anyDevice, func(t target) error {
		if out == nil {
			return nvidia.ErrInvalidArgument
		}
		if err := checkLimitsCall(t, &out.limits); err != nil {
			return err
		}
		limit, used, err := t.gpu.MemoryLimit(C.GoString(out.limits.cgroup))
		if err == nil {
			out.limits.soft, out.limits.hard, out.used = C.ulonglong(limit.Soft), C.ulonglong(limit.Hard), C.ulonglong(used)
		}
		return err
	})
}
