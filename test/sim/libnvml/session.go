package main

// #include "abi.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// node is the hardware that this copy of the library serves.
type node struct {
	machine *core.Machine
	*nvidia.System
}

var attach = sync.OnceValues(func() (node, error) {
	n, err := locate()
	if err != nil {
		fmt.Fprintln(os.Stderr, "simulated NVML:", err)
		return node{}, nvidia.ErrDriverNotLoaded
	}
	return n, nil
})

func locate() (n node, err error) {
	library, err := filepath.Abs(C.GoString(C.sim_library_path()))
	if err != nil {
		return n, err
	}
	if n.machine, err = core.Locate(library); err != nil {
		return n, err
	}
	n.System, err = nvidia.Open(n.machine)
	return n, err
}

// sessions is the library's attachment to the kernel driver.
var sessions struct {
	sync.Mutex
	// open counts the calls of nvmlInit that nvmlShutdown has not yet matched.
	open int
	// The first of them sets these.
	client *core.Client
	probed node
}

func openSession(n node) error {
	sessions.Lock()
	defer sessions.Unlock()
	if sessions.open == 0 {
		client, err := n.machine.Module(nvidia.Vendor).Attach()
		if err != nil {
			return err
		}
		if n.System, err = n.Probe(n.machine); err != nil {
			return errors.Join(err, client.Detach())
		}
		sessions.client, sessions.probed = client, n
	}
	sessions.open++
	return nil
}

func closeSession(node) error {
	sessions.Lock()
	defer sessions.Unlock()
	if sessions.open == 0 {
		return nvidia.ErrUninitialized
	}
	if sessions.open--; sessions.open > 0 {
		return nil
	}
	return sessions.client.Detach()
}

func initialize(name string) C.int {
	n, err := attach()
	if err != nil {
		return returnCode(err)
	}
	return returnCode(n.machine.Do(core.Call{Name: name}, core.Reads, func() error { return openSession(n) }))
}

//export nvmlInit_v2
func nvmlInit_v2() C.int { return initialize("nvmlInit_v2") }

//export nvmlInitWithFlags
func nvmlInitWithFlags(_ C.uint) C.int { return initialize("nvmlInitWithFlags") }

//export nvmlShutdown
func nvmlShutdown() C.int { return onNode("nvmlShutdown", closeSession) }

//export simUnsupported
func simUnsupported(name *C.char) C.int {
	return onNode(C.GoString(name), func(node) error { return nvidia.ErrNotSupported })
}

// session returns the node, if the library is initialised.
func session() (node, error) {
	sessions.Lock()
	defer sessions.Unlock()
	if sessions.open == 0 {
		return node{}, nvidia.ErrUninitialized
	}
	return sessions.probed, nil
}

// serve runs the body of a call about a GPU, or about none if gpu is nil.
func serve(name string, gpu *nvidia.GPU, access core.Access, body func(node) error) C.int {
	n, err := session()
	if err != nil {
		return returnCode(err)
	}
	call := core.Call{Name: name}
	if gpu != nil {
		call.Chip = gpu.Name()
	}
	return returnCode(n.machine.Do(call, access, func() error { return body(n) }))
}

func onNode(name string, body func(node) error) C.int {
	return serve(name, nil, core.Reads, body)
}

func returnCode(err error) C.int {
	var (
		refusal  nvidia.Error
		injected *core.InjectedError
	)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, core.ErrLost):
		return C.int(nvidia.ErrGPUIsLost)
	case errors.Is(err, core.ErrUnloaded):
		return C.int(nvidia.ErrDriverNotLoaded)
	case errors.As(err, &refusal):
		return C.int(refusal)
	case !errors.As(err, &injected):
		// The simulator itself has failed, and a code cannot say how.
		fmt.Fprintln(os.Stderr, "simulated NVML:", err)
	case injected.Code != 0:
		return C.int(injected.Code)
	}
	return C.int(nvidia.ErrUnknown)
}

// errorStrings holds C strings, which callers may keep for ever.
var errorStrings = struct {
	sync.Mutex
	byCode map[C.int]*C.char
}{byCode: map[C.int]*C.char{0: C.CString("Success")}}

//export nvmlErrorString
func nvmlErrorString(code C.int) *C.char {
	errorStrings.Lock()
	defer errorStrings.Unlock()
	if errorStrings.byCode[code] == nil {
		errorStrings.byCode[code] = C.CString(nvidia.Error(code).Error())
	}
	return errorStrings.byCode[code]
}
