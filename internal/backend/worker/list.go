package worker

import (
	"context"
	"slices"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// exitTimeout is how long a killed process may take to exit before it counts as
// stuck in the kernel.
const exitTimeout = 2 * time.Second

// listState is what a pool remembers of its calls to List.
type listState struct {
	// pending is the attempt whose result no caller has taken yet.
	pending *listAttempt
	// lastEnded and lastSucceeded are nil before there is such an attempt.
	lastEnded, lastSucceeded *listAttempt
}

// listAttempt is one attempt to list the cards.
type listAttempt struct {
	done    chan struct{}
	listing device.Listing
	err     error
}

// List implements device.Backend. A library sees only the cards that were there
// when it was loaded. So List runs in a new process and, if the cards have changed,
// replaces the other processes too.
//
// A library can take longer to start than a caller waits. The attempt then goes
// on, and the next caller gets its result.
func (p *Pool) List(ctx context.Context) (device.Listing, error) {
	attempt := p.joinListAttempt()
	select {
	case <-attempt.done:
	case <-ctx.Done():
		return device.Listing{}, p.gaveUpError(nil)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.list.pending == attempt {
		p.list.pending = nil
	}
	return attempt.listing, attempt.err
}

// joinListAttempt returns the pending attempt, and starts one if there is none.
func (p *Pool) joinListAttempt() *listAttempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.list.pending == nil {
		p.list.pending = &listAttempt{done: make(chan struct{})}
		go p.runListAttempt(p.list.pending, p.list.lastEnded)
	}
	return p.list.pending
}

func (p *Pool) runListAttempt(attempt, previous *listAttempt) {
	defer close(attempt.done)
	if previous != nil && p.lastListIsStuck() {
		// Another process would get stuck on the same card, and the cards that
		// answered last time must still be served.
		attempt.listing, attempt.err = previous.listing, previous.err
	} else {
		attempt.listing, attempt.err = listMethod.call(context.Background(), p, device.Address{}, none{})
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.list.lastEnded = attempt
	if attempt.err != nil {
		p.list.pending = nil // an old failure is of no use to a later caller
		return
	}
	before := p.list.lastSucceeded
	p.list.lastSucceeded = attempt
	if before != nil && !slices.Equal(before.listing.Cards, attempt.listing.Cards) {
		if p.readers != nil {
			p.readers.Close()
		}
		outdated := p.serving
		p.serving = nil
		for _, child := range outdated {
			p.retireAfterSuccessorLocked(child)
		}
	}
}

// lastListIsStuck reports whether the process of the last attempt was given up and
// has not exited. Until it does, that attempt holds the card lock of the empty address.
func (p *Pool) lastListIsStuck() bool {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	unlock, err := p.cardLocks.Lock(ctx, device.Address{}.ID)
	if err != nil {
		return true
	}
	unlock()
	return false
}
