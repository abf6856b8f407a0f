package worker

import (
	"context"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

// Options configure a Pool.
type Options struct {
	Vendor device.Vendor
	Host   device.Host
	// Command starts a program that passes its next argument to Serve.
	Command []string
	// Timeout is how long a call may take before its process is killed. The
	// start of the library has six times as long.
	Timeout time.Duration
}

// Pool is a device.Backend whose calls run in child processes, one call at a
// time per card. Processes are started as they are needed.
type Pool struct {
	options      Options
	startProcess func(Options, func(device.Event)) (*process, error)
	// cardLocks has a lock per card id, held for as long as a call can take effect.
	cardLocks lock.Local
	// readers has the processes that read the load. It is nil for a thread-safe library.
	readers *Pool

	// mu guards the fields below. The pool's methods whose names end in Locked need it held.
	mu sync.Mutex
	// serving are the processes that take new calls, the oldest first. A process
	// that has left this list is killed when its last call ends.
	serving []*process
	// isolatedCards has the ids of the cards whose last call hung or crashed. Each call
	// for such a card gets a process of its own, so that the other cards keep theirs.
	isolatedCards map[string]bool

	// These back-offs keep a lasting fault from using up a process at every call.
	starts       startGate
	failedCalls  map[callKey]failedCall
	replacements backoff

	list listState
	// reads is by card id.
	reads map[string]readState

	// watched are the cards that have been checked, and events what those cards have
	// raised since their last check. Both are by card id.
	watched map[string]device.Address
	events  map[string][]device.Event
}

// NewPool returns a pool with no process yet.
func NewPool(options Options) *Pool {
	p := newPool(options)
	if !options.Vendor.ThreadSafe {
		p.readers = newPool(options)
	}
	return p
}

func newPool(options Options) *Pool {
	return &Pool{
		options:       options,
		startProcess:  startProcess,
		isolatedCards: map[string]bool{},
		failedCalls:   map[callKey]failedCall{},
		reads:         map[string]readState{},
		watched:       map[string]device.Address{},
		events:        map[string][]device.Event{},
	}
}

// Close ends the processes, each once its calls have ended. A later call
// starts a new one.
func (p *Pool) Close() {
	if p.readers != nil {
		p.readers.Close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.watched)
	for len(p.serving) > 0 {
		p.retireLocked(p.serving[0])
	}
}

// WhenIdle calls done once no call can still take effect on the card. That is at
// once, unless the card's last caller gave up waiting.
func (p *Pool) WhenIdle(card device.Address, done func()) {
	if unlock, ok := p.cardLocks.TryLock(card.ID); ok {
		unlock()
		done()
		return
	}
	go func() {
		unlock, _ := p.cardLocks.Lock(context.Background(), card.ID) // fails only by its context
		unlock()
		done()
	}()
}
