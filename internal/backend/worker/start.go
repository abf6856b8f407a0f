package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// startTimeoutFactor is the time that a library has to start, as a multiple of the
// time for one call. A start can initialise every chip of the node in turn.
const startTimeoutFactor = 6

// spawnLocked starts a process, unless starts have been failing and the next is not due.
func (p *Pool) spawnLocked() (*process, error) {
	if err := p.starts.admit(p.options); err != nil {
		return nil, err
	}
	child, err := p.startProcess(p.options, p.storeEvent)
	if err != nil {
		p.starts.err = err
		return nil, err
	}
	go p.supervise(child)
	return child, nil
}

// supervise follows a process from the start of its library to its exit.
func (p *Pool) supervise(child *process) {
	p.startLibrary(child)
	<-child.exited
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.serving, child) {
		p.retireLocked(child)
		p.replaceDeadLocked(child)
	}
}

// startLibrary has a process open the vendor's library, and kills the process if that fails.
func (p *Pool) startLibrary(child *process) {
	defer close(child.started)
	timeout := startTimeoutFactor * p.options.Timeout
	var timedOut *process
	select {
	case r := <-child.client.send(request{Method: startMethod.name}):
		child.startErr = p.responseError(r)
	case <-time.After(timeout):
		child.startErr = p.slowStartError("did not start within " + timeout.String())
		timedOut = child
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case child.startErr == nil:
		p.starts = startGate{}
	case !child.killed: // a start that the pool cut short says nothing of the library
		p.starts.err, p.starts.timedOut = child.startErr, timedOut
		p.retireLocked(child)
		p.killLocked(child) // the calls that wait for it will never be sent
	}
}

// slowStartError is not of the kind Hung, since a slow start is no fault of any one chip.
func (p *Pool) slowStartError(what string) error {
	remedy := "check the node's kernel log"
	if p.options.Vendor.SlowStartRemedy != "" {
		remedy = p.options.Vendor.SlowStartRemedy + ", and " + remedy
	}
	return device.Unloaded.Errorf("the %s library %s; %s", p.options.Vendor.Name, what, remedy)
}

// startGate limits the starts of a library that fails to start. Calls are
// refused and not delayed, because pods must be able to end without a driver.
type startGate struct {
	backoff
	// err is why the last start failed, or nil.
	err error
	// fingerprint is the driverFingerprint at the last retry.
	fingerprint string
	// timedOut is the last process that was killed for not starting.
	timedOut *process
}

// admit returns the last failure unless another start is due.
func (g *startGate) admit(options Options) error {
	if g.err == nil {
		return nil
	}
	// A process that is stuck in the kernel ignores SIGKILL, and so would the next.
	if g.timedOut != nil && g.timedOut.alive() {
		return g.err
	}
	if now := driverFingerprint(options); now != g.fingerprint {
		g.fingerprint, g.backoff = now, backoff{}
	}
	if g.remaining() > 0 {
		return g.err
	}
	g.extend()
	return nil
}

// driverFingerprint changes when the vendor's library is installed or replaced, or
// a kernel driver is loaded. Reading it costs far less than starting a process.
func driverFingerprint(options Options) string {
	drivers, _ := os.ReadFile(filepath.Join(options.Host.Proc, "devices")) // without it, the back-off alone decides
	path := options.Vendor.Library(options.Host)
	info, err := os.Stat(path)
	if err != nil {
		return string(drivers)
	}
	return fmt.Sprint(string(drivers), path, info.Size(), info.ModTime().UnixNano())
}
