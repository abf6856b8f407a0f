package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// changePoll is how often a call looks whether another worker's change has ended.
const changePoll = 20 * time.Millisecond

// call is one use of a method.
type call struct {
	traits
	card device.Address
	arg  json.RawMessage
}

// callKey is one method on one card.
type callKey struct{ card, method string }

func (c call) key() callKey { return callKey{c.card.ID, c.name} }

// failedCall is the state of a call whose last attempt used up its process.
type failedCall struct {
	backoff
	err error
}

// outcome is what came of a call.
type outcome struct {
	reply reply
	err   error
	// unsent says that the request never reached the process.
	unsent bool
	// unanswered says that the process hung or ended while it had the request.
	unanswered bool
}

// mayStillRun reports whether the call can take effect until its process has exited.
func (o outcome) mayStillRun() bool { return o.unanswered || o.reply.LeftHanging }

// call runs a call in a process, and returns its encoded result. If ctx ends first,
// the call goes on without its caller.
func (p *Pool) call(ctx context.Context, c call) (json.RawMessage, error) {
	if err := p.awaitBackoff(ctx, c); err != nil {
		return nil, err
	}
	unlockCard, err := p.cardLocks.Lock(ctx, c.card.ID)
	if err != nil {
		return nil, p.gaveUpError(nil)
	}
	child, err := p.acquire(c)
	if err != nil {
		unlockCard()
		return nil, err
	}
	done := make(chan outcome, 1)
	go func() {
		// The card stays locked until the call can no longer take effect, which
		// may be after the caller has given up.
		defer unlockCard()
		result := p.send(child, c)
		p.release(child, c, result)
		done <- result
		if result.mayStillRun() {
			<-child.exited
		}
	}()
	select {
	case result := <-done:
		return result.reply.Result, result.err
	case <-ctx.Done():
		return nil, p.gaveUpError(child)
	}
}

// awaitBackoff waits until a call that has failed may be tried again. If ctx ends
// first, it returns the error of the last attempt.
func (p *Pool) awaitBackoff(ctx context.Context, c call) error {
	p.mu.Lock()
	last := p.failedCalls[c.key()]
	p.mu.Unlock()
	if last.remaining() <= 0 {
		return nil
	}
	select {
	case <-time.After(last.remaining()):
		return nil
	case <-ctx.Done():
		return last.err
	}
}

// send makes the call in a process. The timeout runs from when the library has started.
func (p *Pool) send(child *process, c call) outcome {
	<-child.started
	err := child.startErr
	if err == nil && c.waitsForChanges {
		err = p.awaitOtherChanges(child, c.card)
	}
	if err == nil && c.changesCard {
		err = child.changeLocks.lock(c.card)
	}
	if err != nil {
		return outcome{err: err, unsent: true}
	}
	select {
	case r := <-child.client.send(request{Method: c.name, Card: c.card, Arg: c.arg, Timeout: p.options.Timeout / 2}):
		// Without a reply, the change lock lasts until the process has exited.
		if r.err == nil && c.changesCard {
			child.changeLocks.unlock(c.card)
		}
		return outcome{reply: r.reply, err: p.responseError(r), unanswered: r.err != nil}
	case <-time.After(p.options.Timeout):
		return outcome{err: p.hungError(), unanswered: true}
	}
}

// awaitOtherChanges waits until no other worker on the node is changing the card.
func (p *Pool) awaitOtherChanges(child *process, card device.Address) error {
	deadline := time.Now().Add(p.options.Timeout)
	for time.Now().Before(deadline) {
		changing, err := child.changeLocks.heldByAnother(card)
		if err != nil || !changing {
			return err
		}
		time.Sleep(changePoll)
	}
	return p.hungError()
}

// recordOutcomeLocked isolates a card whose call went unanswered, and backs off a
// call that used up its process. A call that succeeds undoes both.
func (p *Pool) recordOutcomeLocked(c call, result outcome) {
	recovered := p.isolatedCards[c.card.ID] && !result.unanswered
	p.isolatedCards[c.card.ID] = result.unanswered
	if recovered {
		p.watchCardsLocked()
	}
	if !result.unanswered && !result.reply.MustRestart {
		delete(p.failedCalls, c.key())
		return
	}
	failed := p.failedCalls[c.key()]
	failed.extend()
	failed.err = cmp.Or(result.err, p.hungError())
	p.failedCalls[c.key()] = failed
}

// responseError returns the failure of the process, or else that of its call.
func (p *Pool) responseError(r response) error {
	switch {
	case r.err != nil:
		return device.Transient.Errorf("the process that calls the %s library ended (%v); see Kerf's log on the node",
			p.options.Vendor.Name, r.err)
	case r.reply.Err != nil:
		return r.reply.Err
	}
	return nil
}

func (p *Pool) hungError() error {
	return device.Hung.Errorf("the %s driver did not answer in time; check the node's kernel log, and reset the chip if it lasts",
		p.options.Vendor.Name)
}

// gaveUpError is the error for a caller whose context has ended. The child is the
// process that has the call, or nil if the call has none yet.
func (p *Pool) gaveUpError(child *process) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if child == nil && len(p.serving) > 0 {
		child = p.serving[0]
	}
	if child != nil && child.starting() {
		return p.slowStartError("is still starting")
	}
	return p.hungError()
}
