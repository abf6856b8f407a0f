package main

// #include "abi.h"
import "C"

import (
	"bytes"
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/ascend"
)

func put[T any](out *T, value T) error {
	if out == nil {
		return ascend.ErrBadParameter
	}
	*out = value
	return nil
}

// allOnes returns a result as DCMI starts it. What is not set afterwards reads
// as the largest number, or as NaN.
func allOnes[T any]() (value T) {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value))
	for i := range raw {
		raw[i] = 0xFF
	}
	return value
}

func asBytes(field []C.char) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(field))), len(field))
}

// setText terminates the text only if there is room, and leaves the rest as it is.
func setText(field []C.char, text string) { copy(asBytes(field), text+"\x00") }

func getText(field []C.char) string {
	text, _, _ := bytes.Cut(asBytes(field), []byte{0})
	return string(text)
}

// putText fills a caller's buffer, which must have the documented size however
// short the text is.
func putText(buffer *C.char, size, minimum int, text string) error {
	if buffer == nil || size < max(minimum, len(text)+1) {
		return ascend.ErrBadParameter
	}
	setText(unsafe.Slice(buffer, size), text)
	return nil
}

func flag(on bool) C.int {
	if on {
		return 1
	}
	return 0
}
