package worker

import (
	"slices"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// startTimeouts is the time that a library has to start, as a multiple of the
// time for one call. A start can initialise every chip of the node in turn.
const startTimeouts = 6

// spawn starts a process, unless starts have been failing and the next is not
// due. The caller holds the mutex.
func (p *Pool) spawn() (*process, error) {
	if err := p.starts.admit(p.options); err != nil {
		return nil, err
	}
	child, err := start(p.options, p.record)
	if err != nil {
		p.starts.err = err
		return nil, err
	}
	go p.supervise(child)
	return child, nil
}

// supervise follows a process from the start of its library to its exit.
func (p *Pool) supervise(child *process) {
	p.awaitStart(child)
	<-child.exited
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.serving, child) {
		p.retire(child)
		p.revive(child)
	}
}

func (p *Pool) awaitStart(child *process) {
	defer close(child.started)
	allowance := startTimeouts * p.options.Timeout
	var overdue *process
	select {
	case result := <-child.client.call(Request{Method: "Start"}):
		child.startErr = p.errorOf(result)
	case <-time.After(allowance):
		overdue, child.startErr = child, p.slowStart("did not start within "+allowance.String())
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case child.startErr == nil:
		p.starts = startGate{}
	case !child.killed: // a start that the pool cut short says nothing of the library
		p.starts.err, p.starts.overdue = child.startErr, overdue
		p.retire(child)
		p.end(child)
	}
}

// slowStart is not of the kind Hung, since it is no fault of any one chip.
func (p *Pool) slowStart(what string) error {
	remedy := "check the node's kernel log"
	if p.options.Vendor.SlowStartRemedy != "" {
		remedy = p.options.Vendor.SlowStartRemedy + ", and " + remedy
	}
	return device.Unloaded.Errorf("the %s library %s; %s", p.options.Vendor.Name, what, remedy)
}
