package core

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Exclusive runs do while no other goroutine or process holds the named lock.
// A chip's lock has the chip's name. The kernel frees the locks of a process
// that dies.
func (m *Machine) Exclusive(name string, do func() error) error {
	file, err := m.openLock(name)
	if err != nil {
		return err
	}
	return errors.Join(withFileLock(file, unix.LOCK_EX, do), file.Close())
}

func (m *Machine) openLock(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(m.root, StateDir, name+".lock"), os.O_RDONLY|os.O_CREATE, 0o644)
}

// withFileLock unlocks explicitly: closing would not do while a child that has
// been forked, but not yet executed, shares the descriptor.
func withFileLock(file *os.File, how int, do func() error) error {
	if err := flock(file, how); err != nil {
		return err
	}
	return errors.Join(do(), flock(file, unix.LOCK_UN))
}

func flock(file *os.File, how int) error {
	for {
		err := unix.Flock(int(file.Fd()), how)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("lock %s: %w", file.Name(), err)
		}
	}
}
