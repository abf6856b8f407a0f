package driver

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/internal/claims"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/kubelet"
)

// condition is the outcome of one look at a card.
type condition struct {
	claims.State
	faults                 []device.Fault
	checkErr, reconcileErr error
}

func (c condition) err() error { return cmp.Or(c.checkErr, c.reconcileErr) }

// findings is the latest that the leader's loops have seen.
type findings struct {
	// conditions is by card id, and lacks cards that were not looked at yet.
	conditions map[string]condition
	usage      kubelet.Usage
}

// board passes findings to those who publish them.
type board struct {
	mu       sync.Mutex
	findings findings
	// absent is when a card, or the vendor's driver, was last found to be away.
	absent  time.Time
	changed chan struct{}
}

func newBoard() *board {
	return &board{findings: findings{conditions: map[string]condition{}}, changed: make(chan struct{})}
}

// read returns the findings, and a channel that closes when there are newer.
func (b *board) read() (findings, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return findings{maps.Clone(b.findings.conditions), b.findings.usage}, b.changed
}

func (b *board) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

// touch wakes the readers, for a change in the catalog.
func (b *board) touch() { b.update(func() {}) }

func (b *board) setUsage(usage kubelet.Usage) {
	b.update(func() { b.findings.usage = usage })
}

func (b *board) setCondition(card string, c condition) {
	b.update(func() {
		b.findings.conditions[card] = c
		if kind := device.KindOf(c.err()); kind == device.Unloaded || kind == device.Lost {
			b.absent = time.Now()
		}
	})
}

func (b *board) condition(card string) condition {
	f, _ := b.read()
	return f.conditions[card]
}

func (b *board) knows(card string) bool {
	f, _ := b.read()
	_, ok := f.conditions[card]
	return ok
}

func (b *board) absenceSince(t time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.absent.After(t)
}
