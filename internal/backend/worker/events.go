package worker

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// A card's events reach only the processes that listen at that moment, and
// workers are replaced. So a worker passes each event to the pool at once, and
// the pool keeps the event for the next Check. A worker that is given up stays
// until its successor listens, and a worker that dies gets a successor at once.

const (
	// overlap is the time that a worker has to pass on the events from just
	// before its successor began to listen.
	overlap = 100 * time.Millisecond
	// steadyAge is the age from which a worker's death counts as chance.
	steadyAge = time.Minute
)

// Check implements device.Backend. The health has the card's events even when
// it comes with an error.
func (p *Pool) Check(ctx context.Context, card device.Address, config v1alpha1.Config) (device.Health, error) {
	reply, err := p.call(ctx, Request{Method: "Check", Card: card, Config: config})
	if p.options.Vendor.ApplyEvent == nil {
		return reply.Health, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched[card.ID] = card
	for _, event := range p.events[card.ID] {
		p.options.Vendor.ApplyEvent(&reply.Health, card, event, config)
	}
	delete(p.events, card.ID)
	return reply.Health, err
}

// record keeps one of each event: errors come in storms, and two workers can
// report the same one.
func (p *Pool) record(event device.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := slices.ContainsFunc(p.events[event.Card], func(other device.Event) bool { return reflect.DeepEqual(event, other) })
	if !known {
		p.events[event.Card] = append(p.events[event.Card], event)
	}
}

// handOver ends a process that has left the serving list, once a successor
// listens in its place. The caller holds the mutex.
func (p *Pool) handOver(old *process) {
	listening := p.listen()
	if listening == nil {
		p.retire(old)
		return
	}
	old.calls++
	go func() {
		<-listening
		time.Sleep(overlap)
		p.mu.Lock()
		defer p.mu.Unlock()
		old.calls--
		p.retire(old)
	}()
}

// revive replaces a serving process that has died, without waiting for the next
// call. The caller holds the mutex.
func (p *Pool) revive(dead *process) {
	if time.Since(dead.born) > steadyAge {
		p.revivals = backoff{}
	}
	p.revivals.extend()
	time.AfterFunc(p.revivals.remaining(), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.listen()
	})
}

// listen has a serving process watch every card that has been checked, but for
// the suspects. The channel closes when that is done or has failed, and is nil
// if there is nothing to wait for. The caller holds the mutex.
func (p *Pool) listen() <-chan struct{} {
	var cards []device.Address
	for _, card := range p.watched {
		if !p.suspects[card.ID] {
			cards = append(cards, card)
		}
	}
	if len(cards) == 0 || checkPaused(p.options.Host) != nil {
		return nil
	}
	if len(p.serving) == 0 {
		child, err := p.spawn()
		if err != nil {
			return nil // the next call reports the error
		}
		p.serving = append(p.serving, child)
	}
	child, listening := p.serving[0], make(chan struct{})
	go func() {
		defer close(listening)
		<-child.started
		if child.startErr != nil {
			return
		}
		var watches sync.WaitGroup
		for _, card := range cards {
			watches.Go(func() { p.watch(child, card) })
		}
		watches.Wait()
	}()
	return listening
}

// watch does not wait long for a card that hangs, and reports no error. The
// card's next Check does both.
func (p *Pool) watch(child *process, card device.Address) {
	select {
	case <-child.client.call(Request{Method: "Watch", Card: card}):
	case <-time.After(p.options.Timeout / 4):
	}
}
