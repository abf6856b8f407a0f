package core

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Store keeps one value in a file that many processes share.
//
// The file starts with a header that locates the value's JSON. A writer puts
// the new JSON beside the old and then replaces the header in one small write,
// so a process killed at any moment leaves either value whole. A reader that
// finds the header unchanged pays one system call. Renaming a new file into
// place would be simpler, but ext4 starts a flush on every such rename.
type Store[T any] struct {
	file *os.File
	// mu excludes goroutines, which share one file lock.
	mu     sync.Mutex
	cached atomic.Pointer[snapshot[T]]
}

type snapshot[T any] struct {
	header header
	value  T
}

type header struct {
	Generation, Offset, Length int64
}

const headerSize = 3 * 8

// CreateStore makes the named store of the node at root.
func CreateStore[T any](root, name string, value T) error {
	if err := os.MkdirAll(filepath.Join(root, StateDir), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(root, StateDir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	s := &Store[T]{file: file}
	// Any user of a container can use CUDA. See Create for the users of the host.
	return errors.Join(file.Chmod(0o666), s.write(header{Offset: headerSize}, value), file.Close())
}

// OpenStore opens the named store of the node at root. Its file is closed when
// the store is garbage collected.
func OpenStore[T any](root, name string) (*Store[T], error) {
	file, err := os.OpenFile(filepath.Join(root, StateDir, name), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &Store[T]{file: file}, nil
}

// Load returns the current value. What it refers to is shared with other
// callers and must not be modified.
func (s *Store[T]) Load() (T, error) {
	if cached := s.cached.Load(); cached != nil {
		if h, err := s.readHeader(); err == nil && h == cached.header {
			return cached.value, nil
		}
	}
	var current snapshot[T]
	err := s.locked(unix.LOCK_SH, func() (err error) {
		if current, err = s.read(); err == nil {
			s.cached.Store(&current)
		}
		return err
	})
	return current.value, err
}

// Update lets change modify a private copy of the value, and commits the copy
// unless change fails.
func (s *Store[T]) Update(change func(*T) error) error {
	return s.locked(unix.LOCK_EX, func() error {
		current, err := s.read()
		if err != nil {
			return err
		}
		if err := change(&current.value); err != nil {
			return err
		}
		return s.write(current.header, current.value)
	})
}

func (s *Store[T]) locked(how int, do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return withFileLock(s.file, how, do)
}

func (s *Store[T]) readHeader() (header, error) {
	var raw [headerSize]byte
	if _, err := s.file.ReadAt(raw[:], 0); err != nil {
		return header{}, fmt.Errorf("read %s: %w", s.file.Name(), err)
	}
	var h header
	_, err := binary.Decode(raw[:], binary.LittleEndian, &h)
	return h, err
}

func (s *Store[T]) read() (current snapshot[T], err error) {
	if current.header, err = s.readHeader(); err != nil {
		return current, err
	}
	body := make([]byte, current.header.Length)
	if _, err := s.file.ReadAt(body, current.header.Offset); err != nil {
		return current, fmt.Errorf("read %s: %w", s.file.Name(), err)
	}
	if err := json.Unmarshal(body, &current.value); err != nil {
		return current, fmt.Errorf("decode %s: %w", s.file.Name(), err)
	}
	return current, nil
}

func (s *Store[T]) write(old header, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	next := header{Generation: old.Generation + 1, Offset: headerSize, Length: int64(len(body))}
	if next.Offset+next.Length > old.Offset {
		next.Offset = old.Offset + old.Length
	}
	raw, err := binary.Append(nil, binary.LittleEndian, next)
	if err != nil {
		return err
	}
	if _, err := s.file.WriteAt(body, next.Offset); err != nil {
		return err
	}
	if _, err := s.file.WriteAt(raw, 0); err != nil {
		return err
	}
	s.cached.Store(&snapshot[T]{header: next, value: value})
	return nil
}
