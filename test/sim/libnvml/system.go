package main

// #include "abi.h"
import "C"

import (
	"fmt"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

//export nvmlSystemGetDriverVersion
func nvmlSystemGetDriverVersion(out *C.char, size C.uint) C.int {
	return onNode("nvmlSystemGetDriverVersion", func(n node) error {
		return putString(out, size, n.Driver.Version)
	})
}

//export nvmlSystemGetNVMLVersion
func nvmlSystemGetNVMLVersion(out *C.char, size C.uint) C.int {
	return onNode("nvmlSystemGetNVMLVersion", func(n node) error {
		return putString(out, size, fmt.Sprintf("%d.%s", n.Driver.CUDA/1000, n.Driver.Version))
	})
}

//export nvmlSystemGetCudaDriverVersion
func nvmlSystemGetCudaDriverVersion(out *C.int) C.int {
	return onNode("nvmlSystemGetCudaDriverVersion", func(n node) error {
		return put(out, C.int(n.Driver.CUDA))
	})
}

//export nvmlSystemGetCudaDriverVersion_v2
func nvmlSystemGetCudaDriverVersion_v2(out *C.int) C.int {
	return onNode("nvmlSystemGetCudaDriverVersion_v2", func(n node) error {
		return put(out, C.int(n.Driver.CUDA))
	})
}

//export nvmlDeviceGetCount_v2
func nvmlDeviceGetCount_v2(out *C.uint) C.int {
	return onNode("nvmlDeviceGetCount_v2", func(n node) error {
		return put(out, C.uint(len(n.GPUs)))
	})
}

//export nvmlDeviceGetHandleByIndex_v2
func nvmlDeviceGetHandleByIndex_v2(index C.uint, out *C.handle_t) C.int {
	return byIndex("nvmlDeviceGetHandleByIndex_v2", index, out)
}

//export nvmlDeviceGetHandleByIndex
func nvmlDeviceGetHandleByIndex(index C.uint, out *C.handle_t) C.int {
	return byIndex("nvmlDeviceGetHandleByIndex", index, out)
}

func byIndex(name string, index C.uint, out *C.handle_t) C.int {
	return lookUp(name, out, nvidia.ErrInvalidArgument, func(n node, gpu *nvidia.GPU) (ref, error) {
		return gpuIf(gpu, n.IndexOf(gpu) == int(index)), nil
	})
}

//export nvmlDeviceGetHandleByPciBusId_v2
func nvmlDeviceGetHandleByPciBusId_v2(address *C.char, out *C.handle_t) C.int {
	var domain, bus, device, function int
	if _, err := fmt.Sscanf(C.GoString(address), "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return onNode("nvmlDeviceGetHandleByPciBusId_v2", func(node) error { return nvidia.ErrInvalidArgument })
	}
	wanted := fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
	return lookUp("nvmlDeviceGetHandleByPciBusId_v2", out, nvidia.ErrNotFound, func(_ node, gpu *nvidia.GPU) (ref, error) {
		return gpuIf(gpu, gpu.PCI.Address() == wanted), nil
	})
}

//export nvmlDeviceGetHandleByUUID
func nvmlDeviceGetHandleByUUID(uuid *C.char, out *C.handle_t) C.int {
	wanted := C.GoString(uuid)
	return lookUp("nvmlDeviceGetHandleByUUID", out, nvidia.ErrNotFound, func(_ node, gpu *nvidia.GPU) (ref, error) {
		devices, err := gpu.MIGDevices()
		for _, d := range devices {
			if gpu.MIGUUID(d) == wanted {
				return migDeviceRef(gpu, d), nil
			}
		}
		return gpuIf(gpu, gpu.UUID == wanted), err
	})
}

// lookUp serves a call that searches the GPUs for a device; search returns the
// zero ref for a GPU that lacks it. The call counts as one about the GPU found,
// so that the faults of that GPU reach it.
func lookUp(name string, out *C.handle_t, missing nvidia.Error, search func(node, *nvidia.GPU) (ref, error)) C.int {
	n, err := session()
	if err != nil {
		return returnCode(err)
	}
	for _, gpu := range n.GPUs {
		found, err := search(n, gpu)
		if err != nil {
			return returnCode(err)
		}
		if found != (ref{}) {
			return serve(name, gpu, core.Reads, func(node) error { return put(out, found.handle()) })
		}
	}
	return onNode(name, func(node) error { return missing })
}

func gpuIf(gpu *nvidia.GPU, matches bool) ref {
	if !matches {
		return ref{}
	}
	return ref{kind: gpuKind, gpu: gpu}
}
