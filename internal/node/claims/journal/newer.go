package journal

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrNewerAlive means that a Kerf with a newer format is running, so this one must not
// read or write the journal.
var ErrNewerAlive = errors.New("a newer Kerf is running on this node, and its journal is left to it; this passes when the update ends")

// formatsPath is the file through which versions of Kerf learn of each other. Each running
// Kerf holds a read lock on the byte whose offset is the newest format that it writes. All
// future versions must do the same.
func (j *Journal) formatsPath() string { return j.path + "-formats.lock" }

// LockFormat tells versions with an older format to leave the journal alone, until unlock
// is called or this process ends.
func (j *Journal) LockFormat() (unlock func(), err error) {
	file, err := os.OpenFile(j.formatsPath(), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, writeError(err)
	}
	ownFormat := unix.Flock_t{Type: unix.F_RDLCK, Start: Version, Len: 1}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &ownFormat); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// checkNoNewerKerf returns ErrNewerAlive if anyone has locked a newer format.
func (j *Journal) checkNoNewerKerf() error {
	file, err := os.Open(j.formatsPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	newerFormats := unix.Flock_t{Type: unix.F_WRLCK, Start: Version + 1} // a length of 0 reaches to the end
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &newerFormats); err != nil {
		return err
	}
	if newerFormats.Type != unix.F_UNLCK {
		return ErrNewerAlive
	}
	return nil
}
