package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Down ends the lab in dir, or clears away what a killed one left. It returns
// ErrNotUp if there is neither.
func Down(ctx context.Context, dir string) error {
	if os.Geteuid() != 0 {
		return ErrNeedsRoot
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w in %s", ErrNotUp, dir)
	}
	return withLock(ctx, dir, func() {}, func() error {
		s, err := readState(dir)
		if err != nil {
			return err
		}
		return s.destroy()
	})
}

// Down ends the lab and removes all that it made.
func (l *Lab) Down() error {
	return errors.Join(Down(context.Background(), l.state.clusterDir()), l.cutLifeline())
}

func (l *Lab) cutLifeline() error {
	if l.lifeline == nil {
		return nil
	}
	lifeline := l.lifeline
	l.lifeline = nil
	return lifeline.Close()
}

// destroy removes the state file last, so that it can be tried again.
func (s *state) destroy() error {
	if err := s.Init.kill(); err != nil {
		return err
	}
	if s.isFirst() {
		if err := s.destroyFurtherNodes(); err != nil {
			return err
		}
	}
	for _, c := range s.Cgroups {
		if err := c.remove(); err != nil {
			return err
		}
	}
	for _, entry := range []string{hardwareDir, configDir, logDir, stateFile} {
		if err := os.RemoveAll(s.path(entry)); err != nil {
			return err
		}
	}
	if s.OwnsDir {
		// Files that someone has put there since are theirs to keep.
		if err := os.Remove(s.Dir); err != nil && !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
	return nil
}
