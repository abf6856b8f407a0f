package main

// #include "abi.h"
import "C"

import (
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

//export nvmlGpuInstanceGetComputeInstancePossiblePlacements
func nvmlGpuInstanceGetComputeInstancePossiblePlacements(h C.handle_t, profileID C.uint, out *C.placement_t, count *C.uint) C.int {
	return query("nvmlGpuInstanceGetComputeInstancePossiblePlacements", h, instanceKind, func(t target) error {
		cp, err := t.gpu.ComputeProfile(t.gi, int(profileID))
		if err != nil {
			return err
		}
		return putPlacements(out, count, cp.Placements)
	})
}

//export nvmlGpuInstanceGetComputeInstanceRemainingCapacity
func nvmlGpuInstanceGetComputeInstanceRemainingCapacity(h C.handle_t, profileID C.uint, out *C.uint) C.int {
	return query("nvmlGpuInstanceGetComputeInstanceRemainingCapacity", h, instanceKind, func(t target) error {
		cp, err := t.gpu.ComputeProfile(t.gi, int(profileID))
		if err != nil {
			return err
		}
		return put(out, C.uint(t.gi.RemainingCapacity(cp)))
	})
}

//export nvmlGpuInstanceCreateComputeInstance
func nvmlGpuInstanceCreateComputeInstance(h C.handle_t, profileID C.uint, out *C.handle_t) C.int {
	return change("nvmlGpuInstanceCreateComputeInstance", h, instanceKind, func(t target) error {
		return t.createCompute(profileID, nil, out)
	})
}

//export nvmlGpuInstanceCreateComputeInstanceWithPlacement
func nvmlGpuInstanceCreateComputeInstanceWithPlacement(h C.handle_t, profileID C.uint, at *C.placement_t, out *C.handle_t) C.int {
	return change("nvmlGpuInstanceCreateComputeInstanceWithPlacement", h, instanceKind, func(t target) error {
		if at == nil {
			return nvidia.ErrInvalidArgument
		}
		return t.createCompute(profileID, fromC(at), out)
	})
}

func (t target) createCompute(profileID C.uint, at *nvidia.Placement, out *C.handle_t) error {
	if out == nil {
		return nvidia.ErrInvalidArgument
	}
	ci, err := t.gpu.CreateCompute(t.gi.ID, int(profileID), at)
	if err != nil {
		return err
	}
	return put(out, t.computeHandle(ci.ID))
}

//export nvmlComputeInstanceDestroy
func nvmlComputeInstanceDestroy(h C.handle_t) C.int {
	return change("nvmlComputeInstanceDestroy", h, computeKind, func(t target) error {
		return t.gpu.DestroyCompute(t.gi.ID, t.ci.ID)
	})
}

//export nvmlGpuInstanceGetComputeInstances
func nvmlGpuInstanceGetComputeInstances(h C.handle_t, profileID C.uint, out *C.handle_t, count *C.uint) C.int {
	return query("nvmlGpuInstanceGetComputeInstances", h, instanceKind, func(t target) error {
		cp, err := t.gpu.ComputeProfile(t.gi, int(profileID))
		if err != nil {
			return err
		}
		var found []C.handle_t
		for _, ci := range t.gi.Computes {
			if ci.ProfileID == cp.ID {
				found = append(found, t.computeHandle(ci.ID))
			}
		}
		return putList(out, count, found)
	})
}

//export nvmlGpuInstanceGetComputeInstanceById
func nvmlGpuInstanceGetComputeInstanceById(h C.handle_t, id C.uint, out *C.handle_t) C.int {
	return query("nvmlGpuInstanceGetComputeInstanceById", h, instanceKind, func(t target) error {
		ci, err := t.gi.Compute(int(id))
		if err != nil {
			return err
		}
		return put(out, t.computeHandle(ci.ID))
	})
}

//export nvmlComputeInstanceGetInfo_v2
func nvmlComputeInstanceGetInfo_v2(h C.handle_t, out *C.compute_info_t) C.int {
	return query("nvmlComputeInstanceGetInfo_v2", h, computeKind, func(t target) error {
		return put(out, C.compute_info_t{
			device:      gpuHandle(t.gpu), // The parent, not the MIG device.
			gpuInstance: instanceHandle(t.gpu, t.gi.ID),
			id:          C.uint(t.ci.ID),
			profileId:   C.uint(t.ci.ProfileID),
			placement:   toC(t.ci.Placement),
		})
	})
}
