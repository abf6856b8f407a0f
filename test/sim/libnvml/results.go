package main

// #include "abi.h"
import "C"

import (
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// put stores a result where the caller asked for it.
func put[T any](out *T, value T) error {
	if out == nil {
		return nvidia.ErrInvalidArgument
	}
	*out = value
	return nil
}

// putList fills an array that the caller has promised to be large enough.
func putList[T any](out *T, count *C.uint, values []T) error {
	if out == nil || count == nil {
		return nvidia.ErrInvalidArgument
	}
	*count = C.uint(copy(unsafe.Slice(out, len(values)), values))
	return nil
}

func putString(out *C.char, size C.uint, s string) error {
	if out == nil {
		return nvidia.ErrInvalidArgument
	}
	if len(s) >= int(size) {
		return nvidia.ErrInsufficientSize
	}
	fill(unsafe.Slice(out, len(s)+1), s)
	return nil
}

// putPlacements gives only their number if out is nil.
func putPlacements(out *C.placement_t, count *C.uint, placements []nvidia.Placement) error {
	if out == nil {
		return put(count, C.uint(len(placements)))
	}
	list := make([]C.placement_t, len(placements))
	for i, p := range placements {
		list[i] = toC(p)
	}
	return putList(out, count, list)
}

// fill writes as much of s as fits, and a terminator.
func fill(buffer []C.char, s string) {
	n := min(len(s), len(buffer)-1)
	for i := range n {
		buffer[i] = C.char(s[i])
	}
	buffer[n] = 0
}

// structVersion is what a caller puts in the first field of a versioned struct.
func structVersion[T any](version C.uint) C.uint {
	var value T
	return C.uint(unsafe.Sizeof(value)) | version<<24
}

func flag(set bool) C.uint {
	if set {
		return 1
	}
	return 0
}

func toC(p nvidia.Placement) C.placement_t {
	return C.placement_t{start: C.uint(p.Start), size: C.uint(p.Size)}
}

func fromC(p *C.placement_t) *nvidia.Placement {
	return &nvidia.Placement{Start: int(p.start), Size: int(p.size)}
}

func units(sm int, e nvidia.Engines) C.units_t {
	return C.units_t{
		sm: C.uint(sm), copy: C.uint(e.Copy), decoders: C.uint(e.Decoders),
		encoders: C.uint(e.Encoders), jpeg: C.uint(e.JPEG), ofa: C.uint(e.OFA),
	}
}
