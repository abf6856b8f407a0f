package journal

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/internal/util/durable"
)

// Journal is a file with one line for each record. It is changed in place, so storing a
// record takes one sync, where replacing a file would take two and a new inode.
//
// Every call reads the file afresh, because two processes share it during an update.
// Callers share the maps and slices of the records that they get, and must not change them.
type Journal struct {
	path string
	open func(path string, flag int) (file, error)
	// processLock is that of the journal's lineFiles.
	processLock chan struct{}
	cache       decodeCache
	// quarantineFailing is set while damage cannot be quarantined, so that this is logged once.
	quarantineFailing atomic.Bool
}

// New returns the journal at path.
func New(path string) *Journal {
	return &Journal{path: path, open: openFile, processLock: make(chan struct{}, 1)}
}

// Put stores a record durably. The caller holds the claim's lock.
func (j *Journal) Put(record Record) error {
	return j.edit(func(f *lineFile) error {
		// 1. Write the new version beside the old.
		var old []line
		var added line
		err := f.withLock(unix.LOCK_EX, func() (err error) {
			old, added, err = j.addVersion(f, record)
			return err
		})
		if err != nil {
			return err
		}

		// 2. Sync. If that fails, the old version stands and the new one is erased.
		if err := f.flush(); err != nil {
			return errors.Join(err, f.withLock(unix.LOCK_EX, func() error { return f.erase(added) }))
		}

		// 3. Erase the old version. This needs no sync, since the higher serial counts.
		if len(old) == 0 {
			return nil
		}
		return f.withLock(unix.LOCK_EX, func() error { return f.erase(old...) })
	})
}

// addVersion writes a record with its next serial. It returns the lines of the older
// versions, and the new line.
func (j *Journal) addVersion(f *lineFile, record Record) (old []line, added line, err error) {
	if len(f.text) == 0 { // the file is new, and its name must be durable too
		if err := durable.SyncDir(filepath.Dir(j.path)); err != nil {
			return nil, line{}, err
		}
	}
	old, lastSerial := j.versions(f.text, record)
	text, err := encode(entry{Record: record, Serial: lastSerial + 1})
	if err != nil {
		return nil, line{}, err
	}
	added, err = f.add(text)
	return old, added, err
}

// Delete removes a record durably. The caller holds the claim's lock.
func (j *Journal) Delete(record Record) error {
	return j.edit(func(f *lineFile) error {
		err := f.withLock(unix.LOCK_EX, func() error {
			old, _ := j.versions(f.text, record)
			return errors.Join(f.erase(old...), f.shrink())
		})
		syncErr := f.flush()
		return cmp.Or(err, syncErr)
	})
}

// edit opens the file for writing, and calls do.
func (j *Journal) edit(do func(*lineFile) error) error {
	if err := j.checkNoNewerKerf(); err != nil {
		return err
	}
	f, err := j.open(j.path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return writeError(err)
	}
	defer f.Close()
	return writeError(do(&lineFile{file: f, processLock: j.processLock}))
}

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("write the journal: %w; check that the node's disk is writable and has room", err)
	}
	return nil
}

// versions returns the lines that hold a record, and their highest serial. There are
// several after a crash within Put. The newest line comes last, so that a crash while
// the lines are erased cannot leave an older version in force.
func (j *Journal) versions(text []byte, record Record) (found []line, lastSerial uint64) {
	for l := range linesContaining(text, string(record.Claim.UID)) {
		e, err := j.cache.decode(l)
		if err != nil || e.key() != record.key() {
			continue
		}
		if e.Serial >= lastSerial {
			found = append(found, l)
			lastSerial = e.Serial
		} else {
			found = slices.Insert(found, 0, l)
		}
	}
	return found, lastSerial
}
