package main

// #include "abi.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
)

const initCall = "dcmi_init"

// node is the hardware that this copy of the library serves.
type node struct {
	machine *core.Machine
	*ascend.System
	// client is set by dcmi_init. DCMI has no call that detaches.
	client *core.Client
}

var attach = sync.OnceValues(func() (n node, err error) {
	library, err := filepath.Abs(C.GoString(C.sim_library_path()))
	if err != nil {
		return n, err
	}
	if n.machine, err = core.Locate(library); err != nil {
		return n, err
	}
	n.System, err = ascend.Open(n.machine)
	return n, err
})

var (
	// session is the node as dcmi_init found it.
	session atomic.Pointer[node]
	inCall  atomic.Bool
)

//export dcmi_init
func dcmi_init() C.int {
	return onNode(initCall, func(n node) (err error) {
		if n.client != nil {
			return nil
		}
		if n.System, err = n.Probe(n.machine); err != nil {
			return err
		}
		if n.client, err = n.machine.Module(ascend.Vendor).Attach(); err != nil {
			return err
		}
		session.Store(&n)
		return nil
	})
}

// enter runs a call. Huawei's library has no locks, and overlapping calls would
// corrupt it now and then; here they end the process every time.
func enter(name string, call func(node) error) C.int {
	if !inCall.CompareAndSwap(false, true) {
		panic("simulated DCMI: " + name + " overlaps another call, but the library is not thread-safe")
	}
	defer inCall.Store(false)
	if n := session.Load(); n != nil {
		return returnCode(call(*n))
	}
	if name != initCall {
		return C.int(ascend.ErrNotReady)
	}
	n, err := attach()
	if err == nil {
		err = call(n)
	}
	return returnCode(err)
}

// onNode runs the body of a call that is about no chip.
func onNode(name string, body func(node) error) C.int {
	return enter(name, func(n node) error {
		return n.machine.Do(core.Call{Name: name}, core.Reads, func() error { return body(n) })
	})
}

// onChip runs the body of a call about the chip at an address.
func onChip(name string, at address, access core.Access, body func(node, *ascend.NPU) error) C.int {
	return enter(name, func(n node) error {
		npu, err := n.find(at)
		if err != nil {
			return n.machine.Do(core.Call{Name: name}, core.Reads, func() error { return err })
		}
		return n.machine.Do(core.Call{Chip: npu.Name(), Name: name}, access, func() error { return body(n, npu) })
	})
}

// query runs a call that has one result, which a failure leaves unwritten.
func query[T any](name string, at address, out *T, get func(node, *ascend.NPU) (T, error)) C.int {
	return onChip(name, at, core.Reads, func(n node, npu *ascend.NPU) error {
		value, err := get(n, npu)
		if err != nil {
			return err
		}
		return put(out, value)
	})
}

func returnCode(err error) C.int {
	var (
		refusal  ascend.Error
		injected *core.InjectedError
	)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, core.ErrLost):
		return C.int(ascend.ErrNoDevice)
	case errors.Is(err, core.ErrUnloaded):
		return C.int(ascend.ErrInternal)
	case errors.As(err, &refusal):
		return C.int(refusal)
	case !errors.As(err, &injected):
		// The simulator itself has failed, and a code cannot say how.
		fmt.Fprintln(os.Stderr, "simulated DCMI:", err)
	case injected.Code != 0:
		return C.int(injected.Code)
	}
	return C.int(ascend.ErrInternal)
}
