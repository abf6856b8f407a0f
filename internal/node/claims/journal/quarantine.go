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

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// maxQuarantined limits the number of copies, in case a disk keeps damaging the journal.
const maxQuarantined = 20

var errAlreadyQuarantined = errors.New("another reader has quarantined the damage")

// quarantine calls move to take an unreadable part out of the journal, keeping a copy
// for diagnosis. The claims in that part are then adopted like any that have no record.
//
// If move fails, as on a full disk, the damage stays and readers skip it. That is no
// error, since other pods must still be able to end.
func (j *Journal) quarantine(damage error, move func() (copyPath string, err error)) error {
	// A newer Kerf may have started since the file was read, and the "damage" may be its records.
	if err := j.checkNoNewerKerf(); err != nil {
		return err
	}
	copyPath, err := move()
	switch {
	case errors.Is(err, errAlreadyQuarantined):
	case errors.Is(err, ErrNewerAlive):
		return err
	case err != nil:
		alreadyLogged := j.quarantineFailing.Swap(true)
		if !alreadyLogged {
			klog.ErrorS(err, "Passing over an unreadable part of the journal, which cannot be set aside yet", "damage", damage)
		}
	default:
		j.quarantineFailing.Store(false)
		klog.ErrorS(damage, "Set aside an unreadable part of the journal", "keptAs", copyPath)
		if err := j.pruneQuarantine(); err != nil {
			klog.ErrorS(err, "Cannot remove old copies of the journal")
		}
	}
	return nil
}

// WasDamaged reports whether a reader in any process has met damage, for as long as a copy of it is kept.
func (j *Journal) WasDamaged() bool {
	_, err := os.Lstat(j.quarantinePath(""))
	return err == nil || j.quarantineFailing.Load()
}

func (j *Journal) quarantinePath(name string) string {
	return filepath.Join(j.path+"-unreadable", name)
}

// quarantineLines copies the whole file, and then erases the lines that cannot be read.
// The copy is named by a hash of those lines, so that damage which cannot be erased is
// copied only once.
func (j *Journal) quarantineLines() (copyPath string, err error) {
	err = j.edit(func(f *lineFile) error {
		return f.withLock(unix.LOCK_EX, func() error {
			var damaged []line
			digest := sha256.New()
			for l := range lines(f.text) {
				if _, err := decode(l.text); err != nil {
					damaged = append(damaged, l)
					digest.Write(l.text)
				}
			}
			if len(damaged) == 0 {
				return errAlreadyQuarantined
			}
			copyPath = j.quarantinePath(hex.EncodeToString(digest.Sum(nil)[:8]))
			if err := durable.WriteFile(copyPath, f.text, 0o600); err != nil {
				return err
			}
			return f.erase(damaged...)
		})
	})
	return copyPath, err
}

// quarantineDirectory moves away a directory that is in the journal's place.
func (j *Journal) quarantineDirectory() (copyPath string, err error) {
	copyPath = j.quarantinePath(time.Now().UTC().Format("20060102T150405.000000000"))
	if err := os.MkdirAll(filepath.Dir(copyPath), 0o700); err != nil {
		return "", err
	}
	// The slash makes the rename fail if a new journal has replaced the directory meanwhile.
	err = os.Rename(j.path+"/", copyPath)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return "", errAlreadyQuarantined
	}
	return copyPath, err
}

// pruneQuarantine removes all but the newest copies.
func (j *Journal) pruneQuarantine() error {
	names, err := durable.Names(j.quarantinePath(""))
	if err != nil || len(names) <= maxQuarantined {
		return err
	}
	written := map[string]time.Time{}
	for _, name := range names {
		if info, err := os.Lstat(j.quarantinePath(name)); err == nil {
			written[name] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return written[b].Compare(written[a]) })
	for _, name := range names[maxQuarantined:] {
		err = errors.Join(err, os.RemoveAll(j.quarantinePath(name)))
	}
	return err
}
