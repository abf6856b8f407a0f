package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/lock"
)

// spareLifetime is how long a process beyond the first may stay idle.
const spareLifetime = 30 * time.Second

// Options configure a Pool.
type Options struct {
	Vendor device.Vendor
	Host   device.Host
	// Command starts a program that passes its next argument to Serve.
	Command []string
	// Timeout is how long a call may take before its process is killed.
	Timeout time.Duration
}

// Pool is a device.Backend whose calls run in child processes, one call at a
// time per card. Processes are started as they are needed.
type Pool struct {
	options Options
	cards   lock.Local

	mu sync.Mutex
	// serving take new calls, the oldest first. A process that has left
	// this list is killed when its last call ends.
	serving []*process
	listed  *[]device.Address
	// suspects are the cards whose last call ended its process. Each of their
	// calls gets a process of its own, so that the others keep theirs.
	suspects map[string]bool
}

// NewPool returns a pool with no process yet.
func NewPool(options Options) *Pool { return &Pool{options: options, suspects: map[string]bool{}} }

// Close ends the processes, each once its calls have ended. A later call
// starts a new one.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.serving) > 0 {
		p.retire(p.serving[0])
	}
}

// WhenIdle calls done once no call can still take effect on the card: at once,
// unless its last caller gave up waiting.
func (p *Pool) WhenIdle(card device.Address, done func()) {
	if unlock, ok := p.cards.TryLock(card.ID); ok {
		unlock()
		done()
		return
	}
	go func() {
		unlock, _ := p.cards.Lock(context.Background(), card.ID) // fails only by its context
		unlock()
		done()
	}()
}

func (p *Pool) call(ctx context.Context, request Request) (Reply, error) {
	unlock, err := p.cards.Lock(ctx, request.Card.ID)
	if err != nil {
		return Reply{}, p.hung()
	}
	child, err := p.acquire(request)
	if err != nil {
		unlock()
		return Reply{}, err
	}
	request.Timeout = p.options.Timeout / 2
	coming, done := child.client.call(request), make(chan outcome, 1)
	// The card stays locked until the call can no longer take effect, which
	// may be after the caller has given up.
	go func() {
		defer unlock()
		p.await(child, request, coming, done)
	}()
	select {
	case result := <-done:
		return result.reply, result.err
	case <-ctx.Done():
		return Reply{}, p.hung()
	}
}

func (p *Pool) await(child *process, request Request, coming <-chan outcome, done chan<- outcome) {
	var result outcome
	select {
	case result = <-coming:
	case <-time.After(p.options.Timeout):
		p.suspect(request, true)
		p.release(child, true)
		done <- outcome{err: p.hung()}
		<-child.exited
		return
	}
	reply := result.reply
	p.suspect(request, result.err != nil)
	p.release(child, result.err != nil || reply.Spent || len(reply.Listing.Broken) > 0)
	switch {
	case result.err != nil:
		done <- outcome{err: device.Transient.Errorf("the process that calls the %s library ended (%v); see Kerf's log on the node", p.options.Vendor.Name, result.err)}
		<-child.exited
	case reply.Err != nil:
		done <- outcome{err: reply.Err}
	default:
		done <- outcome{reply: reply}
	}
}

func (p *Pool) hung() error {
	return device.Hung.Errorf("the %s driver did not answer in time; check the node's kernel log, and reset the chip if it lasts", p.options.Vendor.Name)
}

func (p *Pool) suspect(request Request, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspects[request.Card.ID] = failed
}

func (p *Pool) acquire(request Request) (*process, error) {
	if err := checkPaused(p.options.Host); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving = slices.DeleteFunc(p.serving, func(child *process) bool { return !child.alive() })
	if p.suspects[request.Card.ID] || request.Method == "List" && len(p.serving) > 0 {
		child, err := start(p.options)
		if err == nil {
			child.calls = 1
		}
		return child, err
	}
	i := slices.IndexFunc(p.serving, func(child *process) bool { return child.calls == 0 || p.options.Vendor.ThreadSafe })
	if i < 0 {
		child, err := start(p.options)
		if err != nil {
			return nil, err
		}
		i, p.serving = len(p.serving), append(p.serving, child)
	}
	child := p.serving[i]
	child.calls++
	if child.idle != nil {
		child.idle.Stop()
	}
	return child, nil
}

func (p *Pool) release(child *process, spent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	child.calls--
	switch i := slices.Index(p.serving, child); {
	case spent || i < 0:
		p.retire(child)
	case i > 0:
		child.idle = time.AfterFunc(spareLifetime, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.retire(child)
		})
	}
}

// retire spares the calls for other cards that are still running in the process.
func (p *Pool) retire(child *process) {
	p.serving = slices.DeleteFunc(p.serving, func(other *process) bool { return other == child })
	if child.calls == 0 {
		child.kill()
	}
}
