package main

// #include "library.h"
import "C"

import (
	"slices"

	"github.com/kerf-dra/kerf/test/sim/cuda"
)

// context is what a CUcontext stands for.
type context struct {
	*cuda.Context
	// allocations has the size of each allocation, by its address.
	allocations map[C.ulonglong]uint64
	// retained counts the users of a primary context.
	retained int
}

var (
	contexts = map[C.handle_t]*context{}
	// primaries has the primary context of each device that has one.
	primaries = map[*cuda.Device]C.handle_t{}
	// nextAddress is that of the next allocation. Addresses are not reused.
	nextAddress C.ulonglong = 1 << 40
)

func newContext(d *cuda.Device) (C.handle_t, error) {
	made, err := d.NewContext()
	if err != nil {
		return 0, err
	}
	// Go callers keep handles in pointers, so these must be real addresses.
	handle := C.handle_t(uintptr(C.malloc(1)))
	contexts[handle] = &context{Context: made, allocations: map[C.ulonglong]uint64{}}
	return handle, nil
}

func destroyContext(handle C.handle_t) error {
	c := contexts[handle]
	delete(contexts, handle)
	return c.Destroy()
}

// inContext serves a call about the calling thread's current context.
func inContext(body func(*context) error) C.int {
	return serve(func() error {
		c := contexts[*C.sim_current_context()]
		if c == nil {
			return cuda.ErrInvalidContext
		}
		if err := c.Synchronize(); err != nil {
			return err
		}
		return body(c)
	})
}

//export cuDevicePrimaryCtxRetain
func cuDevicePrimaryCtxRetain(out *C.handle_t, ordinal C.int) C.int {
	return onDevice(ordinal, func(d *cuda.Device) (err error) {
		if primaries[d] == 0 {
			if primaries[d], err = newContext(d); err != nil {
				return err
			}
		}
		contexts[primaries[d]].retained++
		return put(out, primaries[d])
	})
}

//export cuDevicePrimaryCtxRelease_v2
func cuDevicePrimaryCtxRelease_v2(ordinal C.int) C.int {
	return onDevice(ordinal, func(d *cuda.Device) error {
		handle := primaries[d]
		if handle == 0 {
			return cuda.ErrInvalidContext
		}
		if contexts[handle].retained--; contexts[handle].retained > 0 {
			return nil
		}
		delete(primaries, d)
		return destroyContext(handle)
	})
}

//export cuCtxCreate_v2
func cuCtxCreate_v2(out *C.handle_t, _ C.uint, ordinal C.int) C.int {
	return onDevice(ordinal, func(d *cuda.Device) error {
		handle, err := newContext(d)
		if err != nil {
			return err
		}
		*C.sim_current_context() = handle
		return put(out, handle)
	})
}

//export cuCtxDestroy_v2
func cuCtxDestroy_v2(handle C.handle_t) C.int {
	return serve(func() error {
		if c := contexts[handle]; c == nil || c.retained > 0 {
			return cuda.ErrInvalidContext
		}
		return destroyContext(handle)
	})
}

//export cuCtxSetCurrent
func cuCtxSetCurrent(handle C.handle_t) C.int {
	return serve(func() error {
		if handle != 0 && contexts[handle] == nil {
			return cuda.ErrInvalidContext
		}
		*C.sim_current_context() = handle
		return nil
	})
}

//export cuCtxGetCurrent
func cuCtxGetCurrent(out *C.handle_t) C.int {
	return serve(func() error { return put(out, *C.sim_current_context()) })
}

//export cuCtxGetDevice
func cuCtxGetDevice(out *C.int) C.int {
	return inContext(func(c *context) error { return put(out, C.int(slices.Index(process.Devices, c.Device))) })
}

//export cuCtxSynchronize
func cuCtxSynchronize() C.int { return inContext(func(*context) error { return nil }) }

//export cuMemGetInfo_v2
func cuMemGetInfo_v2(freeOut, totalOut *C.size_t) C.int {
	return inContext(func(c *context) error {
		free, total, err := c.Device.MemoryInfo()
		if err != nil {
			return err
		}
		if err := put(freeOut, C.size_t(free)); err != nil {
			return err
		}
		return put(totalOut, C.size_t(total))
	})
}

//export cuMemAlloc_v2
func cuMemAlloc_v2(out *C.ulonglong, bytes C.size_t) C.int {
	return inContext(func(c *context) error {
		if out == nil {
			return cuda.ErrInvalidValue
		}
		if err := c.Allocate(uint64(bytes)); err != nil {
			return err
		}
		*out, c.allocations[nextAddress] = nextAddress, uint64(bytes)
		nextAddress += C.ulonglong(bytes)
		return nil
	})
}

//export cuMemFree_v2
func cuMemFree_v2(address C.ulonglong) C.int {
	return inContext(func(c *context) error {
		bytes, allocated := c.allocations[address]
		if !allocated {
			return cuda.ErrInvalidValue
		}
		delete(c.allocations, address)
		return c.Free(bytes)
	})
}
