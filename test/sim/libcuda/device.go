package main

// #include "library.h"
import "C"

import "github.com/kerf-dra/kerf/test/sim/cuda"

// The values of CUdevice_attribute that are simulated.
const (
	attributeMultiprocessors          = 16
	attributeThreadsPerMultiprocessor = 39
)

// threadsPerMultiprocessor is the figure of the A100 and the H100, given for all models.
const threadsPerMultiprocessor = 2048

func onDevice(ordinal C.int, body func(*cuda.Device) error) C.int {
	return serve(func() error {
		if ordinal < 0 || int(ordinal) >= len(process.Devices) {
			return cuda.ErrInvalidDevice
		}
		return body(process.Devices[ordinal])
	})
}

//export cuDeviceGetCount
func cuDeviceGetCount(out *C.int) C.int {
	return serve(func() error { return put(out, C.int(len(process.Devices))) })
}

//export cuDeviceGet
func cuDeviceGet(out *C.int, ordinal C.int) C.int {
	return onDevice(ordinal, func(*cuda.Device) error { return put(out, ordinal) })
}

//export cuDeviceGetAttribute
func cuDeviceGetAttribute(out *C.int, attribute, ordinal C.int) C.int {
	return onDevice(ordinal, func(d *cuda.Device) error {
		switch attribute {
		case attributeMultiprocessors:
			return put(out, C.int(d.Multiprocessors))
		case attributeThreadsPerMultiprocessor:
			return put(out, threadsPerMultiprocessor)
		}
		return cuda.ErrInvalidValue
	})
}

//export cuDeviceTotalMem_v2
func cuDeviceTotalMem_v2(out *C.size_t, ordinal C.int) C.int {
	return onDevice(ordinal, func(d *cuda.Device) error {
		_, total, err := d.MemoryInfo()
		if err != nil {
			return err
		}
		return put(out, C.size_t(total))
	})
}
