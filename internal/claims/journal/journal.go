package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/durable"
)

// Journal is a file with a line for each record. Storing one takes a single
// sync of a block that is there already, where replacing a file takes two and an
// inode. Nothing is cached: during an update two processes share it.
type Journal struct {
	path  string
	open  func(path string, flag int) (file, error)
	turns sync.Mutex
	// stuck is set while damage cannot be set aside, so that it is logged once.
	stuck atomic.Bool
}

// New returns the journal at path.
func New(path string) *Journal { return &Journal{path: path, open: openFile} }

// Put stores a record durably. The caller holds the claim's lock.
func (j *Journal) Put(record Record) error {
	return j.edit(func(s *sheet) error {
		var old []line
		var added line
		err := s.locked(unix.LOCK_EX, func() error {
			if len(s.text) == 0 { // the file is new
				if err := durable.SyncDir(filepath.Dir(j.path)); err != nil {
					return err
				}
			}
			var serial uint64
			old, serial = versions(s.text, record)
			text, err := encode(entry{record, serial + 1})
			if err == nil {
				added, err = s.add(text)
			}
			return err
		})
		if err != nil {
			return err
		}
		// Only once the new version is on the disk may the old go.
		if err = s.Sync(); err != nil {
			old = []line{added}
		}
		if len(old) == 0 {
			return nil
		}
		return errors.Join(err, s.locked(unix.LOCK_EX, func() error { return s.erase(old...) }))
	})
}

// Delete removes a record. The caller holds the claim's lock.
func (j *Journal) Delete(record Record) error {
	return j.edit(func(s *sheet) error {
		err := s.locked(unix.LOCK_EX, func() error {
			old, _ := versions(s.text, record)
			return errors.Join(s.erase(old...), s.shrink())
		})
		return cmp.Or(err, s.Sync())
	})
}

func (j *Journal) edit(edit func(*sheet) error) error {
	if err := j.checkNewer(); err != nil {
		return err
	}
	f, err := j.open(j.path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return writeError(err)
	}
	defer f.Close()
	return writeError(edit(&sheet{file: f, turns: &j.turns}))
}

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("write the journal: %w; check that the node's disk is writable and has room", err)
	}
	return nil
}

// versions returns the lines that hold a record, the oldest first, and the last
// serial. There are several after a crash within Put.
func versions(text []byte, record Record) (found []line, last uint64) {
	for l := range mentions(text, string(record.Claim.UID)) {
		if e, err := decode(l.text); err == nil && e.key() == record.key() {
			if e.Serial >= last {
				found, last = append(found, l), e.Serial
			} else {
				found = slices.Insert(found, 0, l)
			}
		}
	}
	return found, last
}

// mentions spares a call the decoding of records that do not concern it.
func mentions(text []byte, value string) iter.Seq[line] {
	quoted, _ := json.Marshal(value) // a string cannot fail
	return func(yield func(line) bool) {
		for l := range lines(text) {
			if (value == "" || bytes.Contains(l.text, quoted)) && !yield(l) {
				return
			}
		}
	}
}

// OfClaim returns a claim's records.
func (j *Journal) OfClaim(uid types.UID) ([]Record, error) {
	return j.read(string(uid), func(r Record) bool { return r.Claim.UID == uid })
}

// OnCard returns the records of all claims on a card.
func (j *Journal) OnCard(card device.Address) ([]Record, error) {
	return j.read(card.ID, func(r Record) bool { return r.Partition.Card == card })
}

// All returns every record.
func (j *Journal) All() ([]Record, error) { return j.read("", func(Record) bool { return true }) }

// Reload returns a record as it is now, if it is still there.
func (j *Journal) Reload(record Record) (Record, bool, error) {
	records, err := j.read(string(record.Claim.UID), func(r Record) bool { return r.key() == record.key() })
	if len(records) == 0 {
		return Record{}, false, err
	}
	return records[0], true, nil
}

// read returns the wanted among the records that mention a value, if one is given.
func (j *Journal) read(value string, wanted func(Record) bool) ([]Record, error) {
	if err := j.checkNewer(); err != nil {
		return nil, err
	}
	text, err := j.text()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, unix.EISDIR):
		return nil, j.setAside(err, j.moveDirectory)
	case err != nil:
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	records, damage := latest(mentions(text, value))
	if damage != nil {
		if err := j.setAside(damage, j.eraseDamaged); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(records, func(r Record) bool { return !wanted(r) }), nil
}

func (j *Journal) text() ([]byte, error) {
	f, err := j.open(j.path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	s := sheet{file: f, turns: &j.turns}
	err = s.locked(unix.LOCK_SH, func() error { return nil })
	return s.text, err
}

// latest returns the version of each record that counts, and what is wrong with
// the first line that cannot be read.
func latest(stored iter.Seq[line]) (records []Record, damage error) {
	entries := map[string]entry{}
	for l := range stored {
		if e, err := decode(l.text); err != nil {
			damage = cmp.Or(damage, err)
		} else if e.Serial >= entries[e.key()].Serial {
			entries[e.key()] = e
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		records = append(records, entries[key].Record)
	}
	return records, damage
}
