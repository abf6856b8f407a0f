package main

// #include "abi.h"
import "C"

import (
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const (
	// namePrefix starts the name of every profile.
	namePrefix = "MIG "
	// sharedEngines is the only engine profile there is.
	sharedEngines = 0

	instanceCapabilityGraphics = 0x2
	computeCapabilityGraphics  = 0x1
)

//export nvmlDeviceGetGpuInstanceProfileInfo
func nvmlDeviceGetGpuInstanceProfileInfo(h C.handle_t, index C.uint, out *C.profile_v1_t) C.int {
	return query("nvmlDeviceGetGpuInstanceProfileInfo", h, gpuKind, func(t target) error {
		if err := t.gpu.RequireProfiles(); err != nil {
			return err
		}
		p, err := t.gpu.ProfileByIndex(int(index))
		if err != nil {
			return err
		}
		return put(out, profileV1(p))
	})
}

//export nvmlDeviceGetGpuInstanceProfileInfoV
func nvmlDeviceGetGpuInstanceProfileInfoV(h C.handle_t, index C.uint, out *C.profile_v2_t) C.int {
	return query("nvmlDeviceGetGpuInstanceProfileInfoV", h, gpuKind, func(t target) error {
		if err := t.gpu.RequireProfileNames(); err != nil {
			return err
		}
		p, err := t.gpu.ProfileByIndex(int(index))
		if err != nil {
			return err
		}
		return putProfile(out, p)
	})
}

//export nvmlDeviceGetGpuInstanceProfileInfoByIdV
func nvmlDeviceGetGpuInstanceProfileInfoByIdV(h C.handle_t, id C.uint, out *C.profile_v2_t) C.int {
	return query("nvmlDeviceGetGpuInstanceProfileInfoByIdV", h, gpuKind, func(t target) error {
		if err := t.gpu.RequireMIG(); err != nil {
			return err
		}
		p, err := t.gpu.ProfileByID(int(id))
		if err != nil {
			return err
		}
		return putProfile(out, p)
	})
}

func profileV1(p nvidia.Profile) C.profile_v1_t {
	return C.profile_v1_t{
		id: C.uint(p.ID), slices: C.uint(p.Slices()), instances: C.uint(p.Max),
		units: units(p.SM, p.Engines), memoryMiB: C.ulonglong(p.MemoryMiB),
	}
}

// putProfile fills in the version of the struct that the caller has passed.
func putProfile(out *C.profile_v2_t, p nvidia.Profile) error {
	if out == nil {
		return nvidia.ErrInvalidArgument
	}
	v1 := profileV1(p)
	switch out.version {
	case structVersion[C.profile_v2_t](2):
		v2 := C.profile_v2_t{
			version: out.version, id: v1.id, slices: v1.slices, instances: v1.instances, units: v1.units, memoryMiB: v1.memoryMiB,
		}
		fill(v2.name[:], namePrefix+p.Name)
		return put(out, v2)
	case structVersion[C.profile_v3_t](3):
		v3 := C.profile_v3_t{
			version: out.version, id: v1.id, slices: v1.slices, instances: v1.instances, units: v1.units, memoryMiB: v1.memoryMiB,
		}
		fill(v3.name[:], namePrefix+p.Name)
		v3.capabilities = flag(p.Graphics()) * instanceCapabilityGraphics
		return put((*C.profile_v3_t)(unsafe.Pointer(out)), v3)
	}
	return nvidia.ErrVersionMismatch
}

//export nvmlGpuInstanceGetComputeInstanceProfileInfo
func nvmlGpuInstanceGetComputeInstanceProfileInfo(h C.handle_t, index, engines C.uint, out *C.compute_profile_v1_t) C.int {
	return query("nvmlGpuInstanceGetComputeInstanceProfileInfo", h, instanceKind, func(t target) error {
		info, err := t.computeProfile(index, engines)
		if err != nil {
			return err
		}
		return put(out, info.v2.v1)
	})
}

//export nvmlGpuInstanceGetComputeInstanceProfileInfoV
func nvmlGpuInstanceGetComputeInstanceProfileInfoV(h C.handle_t, index, engines C.uint, out *C.compute_profile_v2_t) C.int {
	return query("nvmlGpuInstanceGetComputeInstanceProfileInfoV", h, instanceKind, func(t target) error {
		if out == nil {
			return nvidia.ErrInvalidArgument
		}
		info, err := t.computeProfile(index, engines)
		if err != nil {
			return err
		}
		info.v2.version = out.version
		switch out.version {
		case structVersion[C.compute_profile_v2_t](2):
			return put(out, info.v2)
		case structVersion[C.compute_profile_v3_t](3):
			return put((*C.compute_profile_v3_t)(unsafe.Pointer(out)), info)
		}
		return nvidia.ErrVersionMismatch
	})
}

// computeProfile returns the newest struct, which contains the older ones.
func (t target) computeProfile(index, engines C.uint) (info C.compute_profile_v3_t, err error) {
	if engines != sharedEngines {
		return info, nvidia.ErrInvalidArgument
	}
	cp, err := t.gpu.ComputeProfile(t.gi, int(index))
	if err != nil {
		return info, err
	}
	p := t.gpu.ProfileOf(t.gi)
	info.v2.v1 = C.compute_profile_v1_t{
		id: C.uint(cp.ID), slices: C.uint(cp.Slices), instances: C.uint(len(cp.Placements)), units: units(cp.SM, p.Engines),
	}
	fill(info.v2.name[:], namePrefix+cp.Name)
	info.capabilities = flag(p.Graphics()) * computeCapabilityGraphics
	return info, nil
}
