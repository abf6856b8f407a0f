// Package lock provides named locks whose wait can be cancelled.
package lock

import (
	"context"
	"slices"
	"sync"
)

// Local is a set of locks within one process. The zero value is ready to use.
type Local struct {
	mu sync.Mutex
	// held has, for each lock that is taken, the waiters in order of arrival.
	held map[string][]chan struct{}
}

// Lock waits for the named lock until ctx ends. A free lock is taken even if
// ctx has already ended.
func (l *Local) Lock(ctx context.Context, name string) (unlock func(), err error) {
	unlock = func() { l.unlock(name) }
	l.mu.Lock()
	if l.held == nil {
		l.held = map[string][]chan struct{}{}
	}
	waiters, taken := l.held[name]
	if !taken {
		l.held[name] = nil
		l.mu.Unlock()
		return unlock, nil
	}
	turn := make(chan struct{})
	l.held[name] = append(waiters, turn)
	l.mu.Unlock()

	select {
	case <-turn:
		return unlock, nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	waiters = l.held[name]
	if i := slices.Index(waiters, turn); i >= 0 {
		l.held[name] = slices.Delete(waiters, i, i+1)
		return nil, ctx.Err()
	}
	return unlock, nil // the lock was handed to this waiter just as ctx ended
}

// TryLock takes the named lock if it is free.
func (l *Local) TryLock(name string) (unlock func(), ok bool) {
	unlock, err := l.Lock(cancelledContext(), name)
	return unlock, err == nil
}

func cancelledContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (l *Local) unlock(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiters := l.held[name]
	if len(waiters) == 0 {
		delete(l.held, name)
		return
	}
	l.held[name] = waiters[1:]
	close(waiters[0])
}
