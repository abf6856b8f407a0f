package worker

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// A card's events reach only the processes that watch it at that moment, and
// workers get replaced. Three rules keep events from being lost:
//
//   - A worker passes each event to the pool at once, which keeps it for the next Check.
//   - A worker that is given up stays until its successor watches the cards.
//   - A worker that dies gets a successor at once.

const (
	// watchOverlap is the time that a worker has to pass on the events from just
	// before its successor began to watch.
	watchOverlap = 100 * time.Millisecond
	// stableAge is the age from which a worker's death no longer counts as part of a crash loop.
	stableAge = time.Minute
)

// storeEvent keeps an event for the next Check. It drops duplicates, since errors
// come in storms, and two workers can report the same one.
func (p *Pool) storeEvent(event device.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := slices.ContainsFunc(p.events[event.Card], func(other device.Event) bool { return reflect.DeepEqual(event, other) })
	if !known {
		p.events[event.Card] = append(p.events[event.Card], event)
	}
}

// applyEvents moves a card's stored events into its health. From now on, the pool
// keeps the card watched.
func (p *Pool) applyEvents(health *device.Health, card device.Address, config v1alpha1.Config) {
	if p.options.Vendor.ApplyEvent == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched[card.ID] = card
	for _, event := range p.events[card.ID] {
		p.options.Vendor.ApplyEvent(health, card, event, config)
	}
	delete(p.events, card.ID)
}

// retireAfterSuccessorLocked retires a process that has left the serving list, once
// another process watches the cards.
func (p *Pool) retireAfterSuccessorLocked(old *process) {
	watching := p.watchCardsLocked()
	if watching == nil {
		p.retireLocked(old)
		return
	}
	old.users++
	go func() {
		<-watching
		time.Sleep(watchOverlap)
		p.mu.Lock()
		defer p.mu.Unlock()
		old.users--
		p.retireLocked(old)
	}()
}

// replaceDeadLocked replaces a serving process that has died, without waiting for the next call.
func (p *Pool) replaceDeadLocked(dead *process) {
	if time.Since(dead.startTime) > stableAge {
		p.replacements = backoff{}
	}
	p.replacements.extend()
	time.AfterFunc(p.replacements.remaining(), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watchCardsLocked()
	})
}

// watchCardsLocked has the first serving process watch every card that has been
// checked and is not isolated. It starts that process if there is none. The channel
// closes when the watches have begun or failed, and is nil if there is nothing to wait for.
func (p *Pool) watchCardsLocked() <-chan struct{} {
	var cards []device.Address
	for _, card := range p.watched {
		if !p.isolatedCards[card.ID] {
			cards = append(cards, card)
		}
	}
	if len(cards) == 0 || checkPaused(p.options.Host) != nil {
		return nil
	}
	if len(p.serving) == 0 {
		child, err := p.spawnLocked()
		if err != nil {
			return nil // the next call reports the error
		}
		p.serving = append(p.serving, child)
	}
	child := p.serving[0]
	watching := make(chan struct{})
	go func() {
		defer close(watching)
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
	return watching
}

// watch has a process watch one card. It gives up early on a card that hangs, and
// ignores errors, because the card's next Check reports both.
func (p *Pool) watch(child *process, card device.Address) {
	select {
	case <-child.client.send(request{Method: watchMethod.name, Card: card}):
	case <-time.After(p.options.Timeout / 4):
	}
}
