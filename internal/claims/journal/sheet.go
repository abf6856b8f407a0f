package journal

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/durable"
)

// keptSize is how much of the file is never given back, so that an idle node
// writes its next record without asking the file system for room.
const keptSize = 4096

// A sheet is a text file that is changed in place, a line at a time. A line is
// written into a gap, and erased by filling it with newlines. So a write that
// is cut short garbles only its own line, and erasing needs no room on the disk.
type sheet struct {
	file *os.File
	// text is as it was read, less what this sheet has erased.
	text []byte
}

// line is text that is not empty, and where it starts.
type line struct {
	offset int
	text   []byte
}

// readSheet returns a file's text between two changes.
func readSheet(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	s := sheet{file: file}
	err = s.locked(unix.LOCK_SH, s.load)
	return s.text, err
}

// editSheet opens a file, which it makes if need be, and calls edit with its
// lock held. The caller closes the sheet, unless there is an error.
func editSheet(path string, edit func(*sheet) error) (*sheet, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &sheet{file: file}
	err = s.locked(unix.LOCK_EX, func() error {
		err := s.load()
		if err == nil && len(s.text) == 0 {
			err = durable.SyncDir(filepath.Dir(path))
		}
		if err != nil {
			return err
		}
		return edit(s)
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

// locked is never held for a sync of the text, so cards do not wait for each other's.
func (s *sheet) locked(how int, do func() error) error {
	if err := unix.Flock(int(s.file.Fd()), how); err != nil {
		return err
	}
	// Closing is not enough while a child that is being started shares the descriptor.
	return errors.Join(do(), unix.Flock(int(s.file.Fd()), unix.LOCK_UN))
}

func (s *sheet) load() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	s.text = make([]byte, info.Size())
	_, err = io.ReadFull(s.file, s.text)
	return err
}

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

func newlines(n int) []byte { return bytes.Repeat([]byte("\n"), n) }

// add writes a line into the first gap that has room, or at the end.
func (s *sheet) add(text []byte) error {
	framed := slices.Concat(newlines(1), text, newlines(1))
	offset := bytes.Index(s.text, newlines(len(framed)))
	if offset < 0 {
		offset = len(bytes.TrimRight(s.text, "\n"))
	}
	_, err := s.file.WriteAt(framed, int64(offset))
	if err != nil { // a full disk may have taken a part
		_, _ = s.file.WriteAt(newlines(len(framed)), int64(offset))
	}
	return err
}

func (s *sheet) erase(lines ...line) error {
	for _, l := range lines {
		blank := newlines(len(l.text))
		if _, err := s.file.WriteAt(blank, int64(l.offset)); err != nil {
			return err
		}
		copy(s.text[l.offset:], blank)
	}
	return nil
}

// shrink gives back the gap at the end.
func (s *sheet) shrink() error {
	if size := max(len(bytes.TrimRight(s.text, "\n"))+1, keptSize); size < len(s.text) {
		return s.file.Truncate(int64(size))
	}
	return nil
}

func (s *sheet) sync() error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(s.file.Fd())))
}
