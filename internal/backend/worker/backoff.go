package worker

import "time"

const (
	firstDelay = 250 * time.Millisecond
	maxDelay   = 30 * time.Second
)

// backoff spaces out the attempts at something that keeps using up a process.
// The zero value allows an attempt at once.
type backoff struct {
	// next is the delay after the next failure.
	next  time.Duration
	until time.Time
}

// extend puts off the next attempt. The first delay is zero, since a single
// failure is usually chance.
func (b *backoff) extend() {
	b.until = time.Now().Add(b.next)
	b.next = min(max(2*b.next, firstDelay), maxDelay)
}

func (b *backoff) remaining() time.Duration { return time.Until(b.until) }
