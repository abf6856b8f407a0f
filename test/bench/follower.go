package main

import "k8s.io/apimachinery/pkg/util/sets"

// follower decides when a node's order catches up with its allocations.
type follower interface {
	// advance is called before each event, with the event's time in mean lifetimes.
	advance(now float64)
	// allocated and released are called after the node's devices have changed.
	allocated()
	released()
}

func (p policy) follower(n *node) follower {
	switch {
	case p.lag > 0:
		return &laggingFollower{node: n, past: make([]sets.Set[string], p.lag)}
	case p.burst > 0:
		return &burstFollower{node: n}
	case p.lifetime > 0:
		return &pacedFollower{node: n, lifetime: p.lifetime}
	}
	return promptFollower{n}
}

// promptFollower reorders after each event.
type promptFollower struct{ *node }

func (promptFollower) advance(float64) {}
func (f promptFollower) allocated()    { f.reorder(f.held) }
func (f promptFollower) released()     { f.reorder(f.held) }

// laggingFollower reorders after each allocation, for the state after an earlier one.
type laggingFollower struct {
	*node
	past []sets.Set[string]
}

func (*laggingFollower) advance(float64) {}
func (*laggingFollower) released()       {}

func (f *laggingFollower) allocated() {
	f.reorder(f.past[0])
	f.past = append(f.past[1:], f.held.Clone())
}

// burstFollower reorders only when time has passed, so never within a burst.
type burstFollower struct {
	*node
	last float64
}

func (*burstFollower) allocated() {}
func (*burstFollower) released()  {}

func (f *burstFollower) advance(now float64) {
	if now > f.last {
		f.last = now
		f.reorder(f.held)
	}
}

// pacedFollower reorders as the driver does by default: one slice a second, with the
// slices taking turns. The state that it knows is a second old.
type pacedFollower struct {
	*node
	// lifetime is the mean lifetime of a job, and elapsed the time so far, both in seconds.
	lifetime, elapsed int
	known             sets.Set[string]
}

func (*pacedFollower) allocated() {}
func (*pacedFollower) released()  {}

func (f *pacedFollower) advance(now float64) {
	for ; float64(f.elapsed+1) <= now*float64(f.lifetime); f.elapsed++ {
		f.reorderAtMost(1, f.known)
		f.known = f.held.Clone()
	}
}
