package main

// #include "abi.h"
import "C"

import (
	"fmt"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const brandNVIDIA = 14

//export nvmlDeviceGetName
func nvmlDeviceGetName(h C.handle_t, out *C.char, size C.uint) C.int {
	return query("nvmlDeviceGetName", h, anyDevice, func(t target) error {
		if t.kind == gpuKind {
			return putString(out, size, t.gpu.Model.Product)
		}
		cp, err := t.gpu.ComputeProfile(t.gi, t.ci.ProfileID)
		if err != nil {
			return err
		}
		return putString(out, size, t.gpu.Model.Product+" "+namePrefix+cp.Name)
	})
}

//export nvmlDeviceGetUUID
func nvmlDeviceGetUUID(h C.handle_t, out *C.char, size C.uint) C.int {
	return query("nvmlDeviceGetUUID", h, anyDevice, func(t target) error {
		if t.kind == gpuKind {
			return putString(out, size, t.gpu.UUID)
		}
		return putString(out, size, t.gpu.MIGUUID(nvidia.MIGDevice{Instance: t.gi, Compute: t.ci}))
	})
}

//export nvmlDeviceGetIndex
func nvmlDeviceGetIndex(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetIndex", h, anyDevice, func(t target) error {
		if t.kind == gpuKind {
			return put(out, C.uint(t.node.IndexOf(t.gpu)))
		}
		return put(out, C.uint(t.ci.Slot))
	})
}

//export nvmlDeviceGetMinorNumber
func nvmlDeviceGetMinorNumber(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetMinorNumber", h, gpuKind, func(t target) error {
		return put(out, C.uint(t.gpu.Minor))
	})
}

//export nvmlDeviceGetBrand
func nvmlDeviceGetBrand(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetBrand", h, gpuKind, func(target) error {
		return put(out, brandNVIDIA)
	})
}

//export nvmlDeviceGetArchitecture
func nvmlDeviceGetArchitecture(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetArchitecture", h, gpuKind, func(t target) error {
		return put(out, C.uint(t.gpu.Model.Architecture.Code()))
	})
}

//export nvmlDeviceGetCudaComputeCapability
func nvmlDeviceGetCudaComputeCapability(h C.handle_t, major, minor *C.int) C.int {
	return query("nvmlDeviceGetCudaComputeCapability", h, gpuKind, func(t target) error {
		if major == nil || minor == nil {
			return nvidia.ErrInvalidArgument
		}
		capability := t.gpu.Model.ComputeCapability
		*major, *minor = C.int(capability.Major), C.int(capability.Minor)
		return nil
	})
}

//export nvmlDeviceGetVirtualizationMode
func nvmlDeviceGetVirtualizationMode(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetVirtualizationMode", h, gpuKind, func(target) error {
		return put(out, 0) // Bare metal.
	})
}

//export nvmlDeviceGetPersistenceMode
func nvmlDeviceGetPersistenceMode(h C.handle_t, out *C.uint) C.int {
	return query("nvmlDeviceGetPersistenceMode", h, gpuKind, func(target) error {
		return put(out, flag(true))
	})
}

//export nvmlDeviceGetPciInfo_v3
func nvmlDeviceGetPciInfo_v3(h C.handle_t, out *C.pci_info_t) C.int {
	return query("nvmlDeviceGetPciInfo_v3", h, gpuKind, func(t target) error {
		pci := t.gpu.PCI
		info := C.pci_info_t{domain: C.uint(pci.Domain), bus: C.uint(pci.Bus), pciDeviceId: C.uint(pci.Device<<16 | pci.Vendor)}
		// Neither spelling is that of sysfs.
		fill(info.busIdLegacy[:], fmt.Sprintf("%04X:%02X:00.0", pci.Domain, pci.Bus))
		fill(info.busId[:], fmt.Sprintf("%08X:%02X:00.0", pci.Domain, pci.Bus))
		return put(out, info)
	})
}

//export nvmlDeviceGetMemoryInfo
func nvmlDeviceGetMemoryInfo(h C.handle_t, out *C.memory_t) C.int {
	return query("nvmlDeviceGetMemoryInfo", h, anyDevice, func(t target) error {
		memory, err := t.memory()
		if err != nil {
			return err
		}
		return put(out, memory)
	})
}

//export nvmlDeviceGetMemoryInfo_v2
func nvmlDeviceGetMemoryInfo_v2(h C.handle_t, out *C.memory_v2_t) C.int {
	return query("nvmlDeviceGetMemoryInfo_v2", h, anyDevice, func(t target) error {
		if out == nil {
			return nvidia.ErrInvalidArgument
		}
		if out.version != structVersion[C.memory_v2_t](2) {
			return nvidia.ErrVersionMismatch
		}
		memory, err := t.memory()
		if err != nil {
			return err
		}
		return put(out, C.memory_v2_t{version: out.version, total: memory.total, free: memory.free, used: memory.used})
	})
}

func (t target) memory() (C.memory_t, error) {
	contexts, err := t.contexts()
	if err != nil {
		return C.memory_t{}, err
	}
	usage := nvidia.Usage{Contexts: contexts}
	total, used := C.ulonglong(t.device().Memory), C.ulonglong(usage.Used())
	work, err := t.work()
	for _, w := range work {
		used = min(used+C.ulonglong(w.Bytes()), total)
	}
	return C.memory_t{total: total, free: total - used, used: used}, err
}
