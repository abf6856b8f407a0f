package soak

import (
	"context"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/test/sim"
)

// changingCalls are the library calls with which the driver changes hardware.
var changingCalls = map[string][]string{
	"nvidia": {
		"nvmlDeviceSetMigMode", "nvmlDeviceCreateGpuInstanceWithPlacement", "nvmlGpuInstanceCreateComputeInstance",
		"nvmlComputeInstanceDestroy", "nvmlGpuInstanceDestroy",
	},
	"ascend": {"dcmi_create_vdevice", "dcmi_set_destroy_vdevice"},
}

// mishap is what befalls one call of the driver. The zero value is nothing.
type mishap struct {
	fault sim.Fault
	// fuse, if set, kills the driver between two calls of its backend.
	fuse int
	// killed and abandoned say how a hang ends, if not by passing.
	killed, abandoned bool
	// impatient ends the call at its first failed attempt.
	impatient bool
}

func (w *world) chooseMishap() (m mishap) {
	switch roll := w.random.IntN(100); {
	case roll < 8 && !w.steady:
		m.fuse = 1 + w.random.IntN(12)
	case roll >= 88:
		m.fault = sim.Fault{Effect: pick(w, []sim.Effect{sim.Fail, sim.FailAfter, sim.Ignore, sim.Hang, sim.HangAfter}), Times: 1}
		// A read that reports success and writes no result is a lie
		// about the hardware itself, which nothing could see through.
		if m.fault.Effect == sim.Ignore || w.chance(60) {
			m.fault.Call = pick(w, changingCalls[w.Vendor.Name])
		} else {
			m.fault.Skip = w.random.IntN(1 << w.random.IntN(8))
		}
		if m.hangs() {
			m.killed, m.abandoned = w.chance(40) && !w.steady, w.chance(40)
		} else {
			m.fault.Times += w.random.IntN(2)
			m.impatient = w.chance(40)
		}
	}
	return m
}

func (m mishap) hangs() bool { return m.fault.Effect == sim.Hang || m.fault.Effect == sim.HangAfter }

// outcome is how a call went.
type outcome struct {
	err error
	// faulted says that a fault struck, and cut that the call was not let finish.
	faulted, cut bool
}

// call runs one call of the driver to its end, and restarts the driver if that killed it.
func (w *world) call(m mishap, do func(context.Context) error) (o outcome) {
	k := w.kerf
	ctx, cancel := context.WithCancel(k.life)
	defer cancel()
	ctx = klog.NewContext(ctx, funcr.New(func(_, line string) {
		w.history.add("    " + line)
		if m.impatient && strings.Contains(line, "Attempt failed") {
			cancel()
		}
	}, funcr.Options{Verbosity: 2}))

	if m != (mishap{}) {
		w.note("  with %+v", m)
	}
	if m.fault.Effect != "" {
		require.NoError(w.t, w.Inject(m.fault))
	}
	k.fuse.Store(int64(m.fuse))
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.err = do(ctx)
		k.awaitIdle()
	}()
	workersKilled := false
	if m.hangs() && w.awaitHang(done) {
		if workersKilled = m.killed; m.killed {
			k.kill()
			k.killWorkers()
		} else if m.abandoned {
			cancel()
		}
		o.faulted = true
		require.NoError(w.t, w.ClearFaults())
	}
	<-done
	k.fuse.Store(0)
	if m.fault.Effect != "" {
		if o.faulted = o.faulted || w.fired(); o.faulted {
			w.counts["("+string(m.fault.Effect)+")"]++
		}
		require.NoError(w.t, w.ClearFaults())
	}
	o.cut = ctx.Err() != nil
	if k.dead() {
		o.err = context.Canceled // whatever it answered, no one heard
		w.counts["(killed)"]++
		if workersKilled {
			k.Close()
			w.start(nil)
		} else {
			// Between calls a worker has no state, and a new one is slow to start.
			w.start(k.Pool)
		}
	}
	w.note("  returned %v", o.err)
	return o
}

// awaitHang reports whether the call hangs before it is done.
func (w *world) awaitHang(done <-chan struct{}) bool {
	for !w.fired() {
		select {
		case <-done:
			return false
		case <-time.After(time.Millisecond):
		}
	}
	return true
}

func (w *world) fired() bool {
	count, err := w.Fired()
	require.NoError(w.t, err)
	return count > 0
}
