package core

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const leaseLock = "leases"

// Lease shows that a process is alive, to processes in any namespace. It is a
// lock on one byte of a file, which the kernel frees when the holder dies. The
// holder must keep the lease from the garbage collector.
type Lease struct {
	// ID is never reused on a node.
	ID   uint64
	file *os.File
}

// NewLease returns a lease that lasts until Release, or the end of this process.
func (m *Machine) NewLease() (*Lease, error) {
	id, err := m.NextSerial()
	if err != nil {
		return nil, err
	}
	file, err := m.openLock(leaseLock)
	if err != nil {
		return nil, err
	}
	if _, err := lockByte(file, unix.F_OFD_SETLK, unix.F_RDLCK, id); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Lease{ID: id, file: file}, nil
}

// Release ends the lease.
func (l *Lease) Release() error {
	_, err := lockByte(l.file, unix.F_OFD_SETLK, unix.F_UNLCK, l.ID)
	return errors.Join(err, l.file.Close())
}

// Leased reports whether a lease still lasts.
func (m *Machine) Leased(id uint64) (bool, error) {
	file, err := m.openLock(leaseLock)
	if err != nil {
		return false, err
	}
	obstacle, err := lockByte(file, unix.F_OFD_GETLK, unix.F_WRLCK, id)
	return obstacle != unix.F_UNLCK, errors.Join(err, file.Close())
}

// lockByte returns the kind of lock that the kernel reports back.
func lockByte(file *os.File, command int, kind int16, offset uint64) (int16, error) {
	lock := unix.Flock_t{Type: kind, Start: int64(offset), Len: 1}
	if err := unix.FcntlFlock(file.Fd(), command, &lock); err != nil {
		return 0, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return lock.Type, nil
}
