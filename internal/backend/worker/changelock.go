package worker

import (
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/device"
)

// changeLocks shows every Kerf on the node which cards a worker is changing.
//
// The lock that Prepare takes on a card ends with the Kerf that holds it, but that
// Kerf's worker can still be inside a call that the kernel will not interrupt. Another
// Kerf must not read the card before the call has taken effect.
//
// A change lock is a read lock on one byte of the plugin directory. It belongs to
// a descriptor that the parent shares with the worker, so it lasts until the
// parent unlocks it or both processes have gone.
type changeLocks struct {
	// dir is nil without a plugin directory, where no other Kerf can be at work.
	dir *os.File
}

func openChangeLocks(host device.Host) changeLocks {
	dir, err := os.Open(host.PluginDir)
	if err != nil {
		return changeLocks{}
	}
	return changeLocks{dir}
}

func (l changeLocks) lock(card device.Address) error {
	_, err := l.fcntl(unix.F_OFD_SETLK, unix.F_RDLCK, card)
	return err
}

func (l changeLocks) unlock(card device.Address) {
	_, _ = l.fcntl(unix.F_OFD_SETLK, unix.F_UNLCK, card) // fails only once the descriptor is closed
}

// heldByAnother reports whether another worker is changing the card.
func (l changeLocks) heldByAnother(card device.Address) (bool, error) {
	conflict, err := l.fcntl(unix.F_OFD_GETLK, unix.F_WRLCK, card)
	return conflict != unix.F_UNLCK, err
}

// fcntl runs a lock command on a card's byte. It returns the type of lock that the
// kernel leaves in the command's argument.
func (l changeLocks) fcntl(command int, kind int16, card device.Address) (int16, error) {
	if l.dir == nil {
		return unix.F_UNLCK, nil
	}
	// Two versions of Kerf meet here in an upgrade, so a card's byte must never change.
	hash := fnv.New64a()
	hash.Write([]byte(card.ID))
	region := unix.Flock_t{Type: kind, Start: int64(hash.Sum64() >> 2), Len: 1}
	raw, err := l.dir.SyscallConn()
	if err != nil {
		return 0, err
	}
	// Control keeps the descriptor open while the worker's exit is being handled.
	var lockErr error
	if err := raw.Control(func(fd uintptr) { lockErr = unix.FcntlFlock(fd, command, &region) }); err != nil {
		return 0, err
	}
	return region.Type, lockErr
}

func (l changeLocks) close() {
	if l.dir != nil {
		_ = l.dir.Close() // nothing was written
	}
}
