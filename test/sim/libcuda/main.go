// Command libcuda is a simulated libcuda.so.1, to be built with
// -buildmode=c-shared. It only translates: the rules are in package cuda.
//
// The library serves the node in whose root it lies.
package main

// #cgo LDFLAGS: -ldl
// #include "library.h"
import "C"

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/cuda"
)

func main() {}

var (
	// mu lets one call run at a time, and guards all of the package's variables.
	mu sync.Mutex
	// process is nil until cuInit has succeeded.
	process *cuda.Process
	// errorNames holds C strings, which callers may keep for ever.
	errorNames = map[C.int]*C.char{0: C.CString("CUDA_SUCCESS")}
)

//export cuInit
func cuInit(flags C.uint) C.int {
	mu.Lock()
	defer mu.Unlock()
	switch {
	case flags != 0:
		return C.int(cuda.ErrInvalidValue)
	case process != nil:
		return 0
	}
	return result(initialize())
}

func initialize() error {
	library, err := filepath.Abs(C.GoString(C.sim_cuda_path()))
	if err != nil {
		return err
	}
	machine, err := core.Locate(library)
	if err != nil {
		return err
	}
	process, err = cuda.Start(machine, os.LookupEnv, os.Getpid())
	return err
}

//export cuDriverGetVersion
func cuDriverGetVersion(out *C.int) C.int {
	return serve(func() error { return put(out, C.int(process.DriverVersion())) })
}

//export cuGetErrorName
func cuGetErrorName(code C.int, out **C.char) C.int {
	mu.Lock()
	defer mu.Unlock()
	if errorNames[code] == nil {
		errorNames[code] = C.CString(cuda.Error(code).Error())
	}
	return result(put(out, errorNames[code]))
}

//export cuGetErrorString
func cuGetErrorString(code C.int, out **C.char) C.int { return cuGetErrorName(code, out) }

// serve runs the body of a call that needs cuInit.
func serve(body func() error) C.int {
	mu.Lock()
	defer mu.Unlock()
	if process == nil {
		return C.int(cuda.ErrNotInitialized)
	}
	return result(body())
}

func result(err error) C.int {
	if err == nil {
		return 0
	}
	code := cuda.Code(err)
	if code == cuda.ErrUnknown {
		// The simulator itself has failed, and a code cannot say how.
		fmt.Fprintln(os.Stderr, "simulated CUDA:", err)
	}
	return C.int(code)
}

// put stores a result where the caller asked for it.
func put[T any](out *T, value T) error {
	if out == nil {
		return cuda.ErrInvalidValue
	}
	*out = value
	return nil
}
