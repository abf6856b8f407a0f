package driver

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// condition is the outcome of one look at a card.
type condition struct {
	claims.State
	faults, linkFaults     []device.Fault
	checkErr, reconcileErr error
}

func (c condition) err() error { return cmp.Or(c.checkErr, c.reconcileErr) }

// absent reports whether the card, or the vendor's driver, is away.
func (c condition) absent() bool {
	kind := device.KindOf(c.err())
	return kind == device.Unloaded || kind == device.Lost
}

// findings is the latest that the leader's loops have seen.
type findings struct {
	// conditions is by card id, and lacks cards that were not looked at yet.
	conditions map[string]condition
	// usage is the kubelet's last answer, if usageKnown.
	usage      kubelet.Usage
	usageKnown bool
	leftovers  []recovery.Leftover
	incidents  []incident
	// cordonGaps are the devices of cordoned chips that lack a rule.
	cordonGaps []string
}

// board passes findings to those who publish them.
type board struct {
	mu       sync.Mutex
	findings findings
	// moved is when a card, or the vendor's driver, last went away or came back.
	moved   time.Time
	changed chan struct{}
}

func newBoard() *board {
	return &board{findings: findings{conditions: map[string]condition{}}, changed: make(chan struct{})}
}

// read returns the findings, and a channel that closes when there are newer.
func (b *board) read() (findings, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.findings
	f.conditions = maps.Clone(f.conditions)
	return f, b.changed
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
	b.update(func() { b.findings.usage, b.findings.usageKnown = usage, true })
}

func (b *board) setLeftovers(leftovers []recovery.Leftover) {
	b.update(func() { b.findings.leftovers = leftovers })
}

func (b *board) setCondition(card string, c condition) {
	b.update(func() {
		if c.absent() != b.findings.conditions[card].absent() {
			b.moved = time.Now()
		}
		b.findings.conditions[card] = c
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

func (b *board) movedSince(t time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.moved.After(t)
}
