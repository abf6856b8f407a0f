package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// minFileSize is the size below which the file is never truncated, so that an idle
// node can write its next record without asking the file system for room.
const minFileSize = 4096

// lockTimeout bounds the wait for a lock that is normally held for microseconds.
const lockTimeout = 5 * time.Second

var errLocked = fmt.Errorf("it has been locked for %s, by a frozen process or over a stalled disk", lockTimeout)

// file is what a lineFile needs of the disk.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
	Fd() uintptr
}

// dataFile syncs only its data. Syncing the modification time too would take a second write.
type dataFile struct{ *os.File }

func (f dataFile) Sync() error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

func openFile(path string, flag int) (file, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	return dataFile{f}, err
}

// A lineFile is a text file that is changed in place, a line at a time. A line is
// written into a gap, and erased by filling it with newlines. So a write that
// is cut short garbles only its own line, and erasing needs no room on the disk.
type lineFile struct {
	file
	// processLock is a mutex that all of this process's lineFiles share. The file's own
	// lock has to be polled for, which is then needed only against another process.
	processLock chan struct{}
	// text is the file as it was last read, without the lines that have been erased since.
	text []byte
}

// line is a line that is not empty, and its place in the file.
type line struct {
	offset int
	text   []byte
}

// within reports whether the line is still in its place.
func (l line) within(text []byte) bool {
	return l.offset <= len(text) && bytes.HasPrefix(text[l.offset:], l.text)
}

// withLock locks the file, reads it into f.text, and calls do. The mode is unix.LOCK_SH
// or unix.LOCK_EX. Callers sync after withLock has returned, so that work on one card
// does not wait for another card's sync.
func (f *lineFile) withLock(mode int, do func() error) error {
	deadline := time.After(lockTimeout)
	select {
	case f.processLock <- struct{}{}:
		defer func() { <-f.processLock }()
	case <-deadline:
		return errLocked
	}
	fd := int(f.Fd())
	if err := pollFlock(fd, mode, deadline); err != nil {
		return err
	}
	err := f.load()
	if err == nil {
		err = do()
	}
	// Closing is not enough while a child that is being started shares the descriptor.
	return errors.Join(err, unix.Flock(fd, unix.LOCK_UN))
}

// pollFlock polls for a file's lock, because a flock that blocks cannot time out.
func pollFlock(fd, mode int, deadline <-chan time.Time) error {
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		err := unix.Flock(fd, mode|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		select {
		case <-time.After(pause):
		case <-deadline:
			return errLocked
		}
	}
}

// flush syncs the file. After a failed sync, Linux still shows the unwritten changes
// to readers, but never writes them. So flush then writes the whole file again, which
// lets the next sync store them.
func (f *lineFile) flush() error {
	err := f.Sync()
	if err == nil {
		return nil
	}
	return errors.Join(err, f.withLock(unix.LOCK_EX, func() error {
		_, err := f.WriteAt(f.text, 0)
		return err
	}))
}

func (f *lineFile) load() error {
	info, err := f.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return unix.EISDIR
	}
	f.text = make([]byte, info.Size())
	_, err = f.ReadAt(f.text, 0)
	return err
}

// lines yields the lines of text, and skips the gaps between them.
func lines(text []byte) iter.Seq[line] {
	return func(yield func(line) bool) {
		for rest := bytes.TrimLeft(text, "\n"); len(rest) > 0; {
			first, after, _ := bytes.Cut(rest, []byte("\n"))
			if !yield(line{offset: len(text) - len(rest), text: first}) {
				return
			}
			rest = bytes.TrimLeft(after, "\n")
		}
	}
}

// linesContaining yields the lines that may have value as a JSON string, or all lines if
// value is empty. It saves decoding the records that a call is not about.
func linesContaining(text []byte, value string) iter.Seq[line] {
	quoted, _ := json.Marshal(value) // cannot fail for a string
	// The search is much quicker without the opening quote, the commonest byte in a line.
	pattern := quoted[1:]
	return func(yield func(line) bool) {
		for l := range lines(text) {
			if value != "" && !bytes.Contains(l.text, pattern) {
				continue
			}
			if !yield(l) {
				return
			}
		}
	}
}

func newlines(n int) []byte { return bytes.Repeat([]byte("\n"), n) }

// add writes a line into the first gap that has room, or at the end.
func (f *lineFile) add(text []byte) (line, error) {
	framed := slices.Concat(newlines(1), text, newlines(1))
	gap := newlines(len(framed))
	offset := bytes.Index(f.text, gap)
	if offset < 0 {
		offset = len(bytes.TrimRight(f.text, "\n"))
	}
	_, err := f.WriteAt(framed, int64(offset))
	if err != nil { // a full disk may have taken part of the line
		_, _ = f.WriteAt(gap, int64(offset))
	}
	return line{offset: offset + 1, text: text}, err
}

// erase fills lines with newlines. It skips a line that is no longer in its place.
func (f *lineFile) erase(lines ...line) error {
	for _, l := range lines {
		if !l.within(f.text) {
			continue
		}
		blank := newlines(len(l.text))
		if _, err := f.WriteAt(blank, int64(l.offset)); err != nil {
			return err
		}
		copy(f.text[l.offset:], blank)
	}
	return nil
}

// shrink truncates the gap at the end of the file.
func (f *lineFile) shrink() error {
	used := len(bytes.TrimRight(f.text, "\n")) + 1
	if size := max(used, minFileSize); size < len(f.text) {
		return f.Truncate(int64(size))
	}
	return nil
}
