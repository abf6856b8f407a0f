package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/durable"
)

// setAside has move take what cannot be read out of the way, and keeps it for
// whoever wants to know why. Its claims are then adopted like any that have no
// record. On a disk that is full it stays, since the other pods must be able to end.
func (j *Journal) setAside(cause error, move func() (kept string, err error)) error {
	// A newer Kerf may have started since the journal was opened.
	if err := j.checkNewer(); err != nil {
		return err
	}
	switch kept, err := move(); {
	case errors.Is(err, errMoved):
	case errors.Is(err, ErrNewerAlive):
		return err
	case err == nil:
		j.stuck.Store(false)
		klog.ErrorS(cause, "Set aside an unreadable part of the journal", "keptAs", kept)
	case !j.stuck.Swap(true):
		klog.ErrorS(err, "Passing over an unreadable part of the journal, which cannot be set aside yet", "damage", cause)
	}
	return nil
}

var errMoved = errors.New("another reader has set it aside")

func (j *Journal) keptAs(name string) string { return filepath.Join(j.path+"-unreadable", name) }

func (j *Journal) moveDirectory() (kept string, err error) {
	kept = j.keptAs(time.Now().UTC().Format("20060102T150405.000000000"))
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return "", err
	}
	// The slash spares a journal that has taken the directory's place since.
	err = os.Rename(j.path+"/", kept)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return "", errMoved
	}
	return kept, err
}

// eraseDamaged copies the whole file, and then erases the lines that it cannot
// read. The copy is named for those, so lines that cannot be erased make only one.
func (j *Journal) eraseDamaged() (kept string, err error) {
	err = j.edit(func(s *sheet) error {
		return s.locked(unix.LOCK_EX, func() error {
			damaged := slices.DeleteFunc(slices.Collect(lines(s.text)), func(l line) bool {
				_, err := decode(l.text)
				return err == nil
			})
			if len(damaged) == 0 {
				return errMoved
			}
			digest := sha256.New()
			for _, l := range damaged {
				digest.Write(l.text)
			}
			kept = j.keptAs(hex.EncodeToString(digest.Sum(nil)[:8]))
			if err := durable.WriteFile(kept, s.text, 0o600); err != nil {
				return err
			}
			return s.erase(damaged...)
		})
	})
	return kept, err
}
