package lock

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A lock that another process holds is polled for. That is rare, and seldom lasts long.
const (
	firstPoll = 5 * time.Millisecond
	maxPoll   = 500 * time.Millisecond
)

// Shared is a set of locks that hold across processes and end with their
// holder. Each is one byte of a single file, so there is no file per claim to
// clean up. Two versions of Kerf share the file during an update, so the byte
// for a name must never change.
type Shared struct {
	path  string
	local Local
}

// NewShared returns the locks kept in the file at path.
func NewShared(path string) *Shared { return &Shared{path: path} }

// Lock waits for the named lock until ctx ends. A free lock is taken even if
// ctx has already ended.
func (s *Shared) Lock(ctx context.Context, name string) (unlock func(), err error) {
	unlockLocal, err := s.local.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		unlockLocal()
		return nil, fmt.Errorf("%w; check that the node's disk is writable", err)
	}
	region := unix.Flock_t{Type: unix.F_WRLCK, Start: offset(name), Len: 1}
	unlock = func() {
		// Closing is not enough while a child that is being started
		// still shares the descriptor.
		region.Type = unix.F_UNLCK
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &region)
		_ = file.Close()
		unlockLocal()
	}
	for poll := firstPoll; ; poll = min(2*poll, maxPoll) {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &region)
		if err == nil {
			return unlock, nil
		}
		if errors.Is(err, unix.EAGAIN) {
			select {
			case <-time.After(poll):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		unlock()
		return nil, err
	}
}

// TryLock takes the named lock if it is free. A lock that is busy is no error.
func (s *Shared) TryLock(name string) (unlock func(), ok bool, err error) {
	unlock, err = s.Lock(cancelledContext(), name)
	if errors.Is(err, context.Canceled) {
		return nil, false, nil
	}
	return unlock, err == nil, err
}

// offset returns the byte that stands for a name.
func offset(name string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return int64(hash.Sum64() >> 2)
}
