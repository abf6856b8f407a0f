package main

/*
// CUDA's functions are bound at their first call, so that the probe also runs without
// libcuda, and a preloaded library can come between the two.
#cgo LDFLAGS: -ldl -Wl,--export-dynamic -Wl,--unresolved-symbols=ignore-in-object-files
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int cuInit(unsigned int flags);
int cuGetErrorName(int code, const char **name);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemGetInfo_v2(size_t *available, size_t *total);
int cuMemAlloc_v2(unsigned long long *address, size_t bytes);

static const char *load(void) { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL) ? NULL : dlerror(); }

static int throttle(int device) {
	int (*ask)(int) = dlsym(RTLD_DEFAULT, "sim_vgpu_throttle");
	return ask ? ask(device) : 0;
}
*/
import "C"

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/kerf-dra/kerf/test/lab/probe"
)

const (
	mebibyte                 = 1 << 20
	attributeMultiprocessors = 16
)

// allocate returns an error only if there is no CUDA to ask. It ties the goroutine to its thread, where the context is current.
func allocate(device int, mebibytes int64) (*probe.Allocation, error) {
	runtime.LockOSThread()
	if failure := C.load(); failure != nil {
		return nil, fmt.Errorf("%s: does the container have a GPU?", C.GoString(failure))
	}
	var (
		context         unsafe.Pointer
		free, total     C.size_t
		multiprocessors C.int
		address         C.ulonglong
	)
	calls := []func() C.int{
		func() C.int { return C.cuInit(0) },
		func() C.int { return C.cuDeviceGetAttribute(&multiprocessors, attributeMultiprocessors, C.int(device)) },
		func() C.int { return C.cuDevicePrimaryCtxRetain(&context, C.int(device)) },
		func() C.int { return C.cuCtxSetCurrent(context) },
		func() C.int { return C.cuMemGetInfo_v2(&free, &total) },
	}
	if mebibytes > 0 {
		calls = append(calls, func() C.int { return C.cuMemAlloc_v2(&address, C.size_t(mebibytes*mebibyte)) })
	}
	var result C.int
	for _, call := range calls {
		if result = call(); result != 0 {
			break
		}
	}
	return &probe.Allocation{
		Device: device, TotalMiB: int64(total / mebibyte), FreeMiB: int64(free / mebibyte), Multiprocessors: int(multiprocessors),
		Throttle: int(C.throttle(C.int(device))), RequestMiB: mebibytes, Result: errorName(result),
	}, nil
}

// synchronize fails if the context that allocate made no longer works.
func synchronize() error {
	if result := C.cuCtxSynchronize(); result != 0 {
		return fmt.Errorf("the context has failed: %s", errorName(result))
	}
	return nil
}

func errorName(code C.int) string {
	var name *C.char
	if C.cuGetErrorName(code, &name) != 0 {
		return fmt.Sprint(code)
	}
	return C.GoString(name)
}
