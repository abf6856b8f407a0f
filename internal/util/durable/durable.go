// Package durable changes files so that a crash or a power cut leaves either
// the old content or the new.
package durable

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// WriteFile replaces the file at path, and makes its directory if need be.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return Copy(path, bytes.NewReader(data), mode)
}

// Copy is WriteFile for content that is too large to hold in memory.
func Copy(path string, content io.Reader, mode fs.FileMode) error {
	pending, err := createTemp(path, mode)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // if this fails, RemoveTempFiles removes the file later
	if _, err := io.Copy(pending, content); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// Replace is WriteFile without the syncs, for a file that must outlast a crash but need
// not outlast a power cut.
func Replace(path string, data []byte, mode fs.FileMode) error {
	pending, err := createTemp(path, mode)
	if err != nil {
		return err
	}
	_, err = pending.Write(data)
	err = errors.Join(err, pending.Close())
	if err == nil {
		err = os.Rename(pending.Name(), path)
	}
	if err != nil {
		_ = os.Remove(pending.Name()) // if this fails, RemoveTempFiles removes the file later
	}
	return err
}

// createTemp creates the temporary file that is to replace path, in the same directory.
func createTemp(path string, mode fs.FileMode) (*renameio.PendingFile, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
}

// Remove removes the file at path, if there is one.
func Remove(path string) error {
	if absent(path) {
		return nil
	}
	if err := Unlink(path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// Unlink is Remove without the sync, so a power cut may bring the file back.
func Unlink(path string) error {
	// On a read-only disk, os.Remove fails even for a file that does not exist.
	if err := os.Remove(path); err != nil && !absent(path) {
		return err
	}
	return nil
}

func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Names lists a directory. A directory that does not exist counts as empty.
func Names(dir string) ([]string, error) {
	file, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

// RemoveTempFiles removes the temporary files that interrupted writes have left in dir,
// for the files whose name contains part. The caller must be the only writer of those files.
func RemoveTempFiles(dir, part string) error {
	names, err := Names(dir)
	for _, name := range names {
		if strings.HasPrefix(name, ".") && strings.Contains(name, part) {
			err = errors.Join(err, Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// IsFull reports whether a write failed for lack of room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
