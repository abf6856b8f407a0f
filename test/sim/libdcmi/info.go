package main

// #include "abi.h"
import "C"

import (
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
)

// command selects what dcmi_get_device_info returns.
type command struct{ main, sub C.uint }

var (
	oneVNPU        = command{52, 0}
	totalResources = command{52, 1}
	freeResources  = command{52, 2}
	vnpuActivity   = command{52, 5}
	superPod       = command{12, 1}
)

//export dcmi_get_device_info
func dcmi_get_device_info(card, device C.int, main, sub C.uint, buffer unsafe.Pointer, size *C.uint) C.int {
	return onChip("dcmi_get_device_info", at(card, device), core.Reads, func(n node, npu *ascend.NPU) error {
		if err := npu.CheckQueryable(); err != nil && main == oneVNPU.main {
			return err
		}
		switch c := (command{main, sub}); {
		case c == oneVNPU:
			return answer(npu, buffer, size, fillVNPU)
		case c == totalResources:
			return answer(npu, buffer, size, fillTotal)
		case c == freeResources:
			return answer(npu, buffer, size, fillFree)
		case c == vnpuActivity && npu.Model.Family == ascend.Family310P:
			return answer(npu, buffer, size, fillActivity)
		case c == superPod && npu.Model.Family == ascend.Family910C && !n.Host.OldDriver:
			return answer(npu, buffer, size, fillSuperPod)
		}
		return ascend.ErrNotSupported
	})
}

// answer lets fill write to the buffer if that has exactly the result's size.
func answer[T any](npu *ascend.NPU, buffer unsafe.Pointer, size *C.uint, fill func(*ascend.NPU, *T) error) error {
	out := (*T)(buffer)
	if out == nil || size == nil || uintptr(*size) != unsafe.Sizeof(*out) {
		return ascend.ErrBadParameter
	}
	return fill(npu, out)
}

func fillVNPU(npu *ascend.NPU, out *C.vnpu_t) error {
	v, err := npu.VNPU(uint32(out.id))
	if err != nil {
		return err
	}
	*out = allOnes[C.vnpu_t]()
	out.id, out.inContainer = C.uint32_t(v.ID), C.uint32_t(flag(v.Busy))
	setText(out.name[:], v.Name)
	out.resources = resources(npu, v.Resources, npu.ShareMiB(v.AICores))
	// The group is here; the field of the same name at the top stays unset.
	out.resources.group = groupOf(npu, v)
	return nil
}

func fillTotal(npu *ascend.NPU, out *C.total_t) error {
	usage, err := npu.Usage()
	*out = allOnes[C.total_t]()
	out.count = C.uint32_t(len(usage.VNPUs))
	for i, v := range usage.VNPUs {
		out.ids[i] = C.uint32_t(v.ID)
	}
	out.resources = resources(npu, usage.Total, npu.MemoryMiB())
	return err
}

func fillFree(npu *ascend.NPU, out *C.free_t) error {
	usage, err := npu.Usage()
	*out = allOnes[C.free_t]()
	out.resources = resources(npu, usage.Free, npu.ShareMiB(usage.Free.AICores))
	return err
}

func fillSuperPod(npu *ascend.NPU, out *C.super_pod_t) error {
	*out = C.super_pod_t{die: C.uint32_t(npu.Physical), size: 384, id: 7, server: 2}
	return nil
}

func resources(npu *ascend.NPU, r ascend.Resources, memoryMiB int) C.resources_t {
	const unsupported = -1
	out := allOnes[C.resources_t]()
	out.cores = C.float(r.AICores)
	if npu.Model.Family == ascend.Family910A {
		return out
	}
	out.cpus, out.memoryMiB = C.uint16_t(r.AICPUs), C.uint64_t(memoryMiB)
	out.vpc, out.venc, out.vdec = C.float(r.VPC), C.float(r.VENC), C.float(r.VDEC)
	out.jpegd, out.jpege, out.pngd = C.float(r.JPEGD), C.float(r.JPEGE), unsupported
	return out
}
