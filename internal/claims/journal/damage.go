package journal

import (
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
func (j *Journal) setAside(cause error, move func(kept string) error) error {
	// A newer Kerf may have started since the journal was opened.
	if err := j.checkNewer(); err != nil {
		return err
	}
	kept := filepath.Join(j.path+"-unreadable", time.Now().UTC().Format("20060102T150405.000000000"))
	switch err := move(kept); {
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

func (j *Journal) moveDirectory(kept string) error {
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return err
	}
	// The slash spares a journal that has taken the directory's place since.
	err := os.Rename(j.path+"/", kept)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return errMoved
	}
	return err
}

// eraseDamaged copies the whole file, and then erases the lines that it cannot read.
func (j *Journal) eraseDamaged(kept string) error {
	return j.edit(func(s *sheet) error {
		return s.locked(unix.LOCK_EX, func() error {
			damaged := slices.DeleteFunc(slices.Collect(lines(s.text)), func(l line) bool {
				_, err := decode(l.text)
				return err == nil
			})
			if len(damaged) == 0 {
				return errMoved
			}
			if err := durable.WriteFile(kept, s.text, 0o600); err != nil {
				return err
			}
			return s.erase(damaged...)
		})
	})
}
