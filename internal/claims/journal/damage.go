package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/durable"
)

// setAside has move take what cannot be read out of the way, and keeps it for
// whoever wants to know why. Its claims are then adopted like any that have no
// record.
func (j *Journal) setAside(cause error, move func(kept string) error) error {
	// A newer Kerf may have started since the journal was opened.
	if err := j.checkNewer(); err != nil {
		return err
	}
	kept := filepath.Join(j.path+"-unreadable", time.Now().UTC().Format("20060102T150405.000000000"))
	err := os.MkdirAll(filepath.Dir(kept), 0o700)
	if err == nil {
		err = move(kept)
	}
	if errors.Is(err, fs.ErrNotExist) { // another reader was first
		return nil
	}
	if err == nil {
		klog.ErrorS(cause, "Set aside an unreadable part of the journal", "keptAs", kept)
	}
	return writeError(err)
}

// eraseDamaged copies the whole file, and then erases the lines that it cannot read.
func (j *Journal) eraseDamaged(kept string) error {
	s, err := editSheet(j.path, func(s *sheet) error {
		var damaged []line
		for l := range lines(s.text) {
			if _, err := decode(l.text); err != nil {
				damaged = append(damaged, l)
			}
		}
		if len(damaged) == 0 {
			return fs.ErrNotExist
		}
		if err := os.WriteFile(kept, s.text, 0o600); err != nil {
			return errors.Join(err, durable.Unlink(kept))
		}
		return s.erase(damaged...)
	})
	if err != nil {
		return err
	}
	return s.file.Close()
}
