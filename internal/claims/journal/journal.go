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
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
)

// Journal is a file with a line for each record. Storing one takes a single
// sync of a block that is there already, a third of the time that replacing a
// file would. Nothing is cached: during an update two processes share it.
type Journal struct{ path string }

// New returns the journal at path.
func New(path string) *Journal { return &Journal{path: path} }

// Put stores a record durably. The caller holds the claim's lock.
func (j *Journal) Put(record Record) error {
	var old []line
	s, err := j.edit(func(s *sheet) error {
		var serial uint64
		old, serial = versions(s.text, record)
		text, err := encode(entry{record, serial + 1})
		if err != nil {
			return err
		}
		return s.add(text)
	})
	if err != nil {
		return err
	}
	defer s.file.Close()
	// Only once the new version is on the disk may the old go.
	if err = s.sync(); err == nil && len(old) > 0 {
		err = s.locked(unix.LOCK_EX, func() error { return s.erase(old...) })
	}
	return writeError(err)
}

// Delete removes a record. The caller holds the claim's lock.
func (j *Journal) Delete(record Record) error {
	s, err := j.edit(func(s *sheet) error {
		old, _ := versions(s.text, record)
		if err := s.erase(old...); err != nil {
			return err
		}
		return s.shrink()
	})
	if err != nil {
		return err
	}
	defer s.file.Close()
	return writeError(s.sync())
}

func (j *Journal) edit(edit func(*sheet) error) (*sheet, error) {
	if err := j.checkNewer(); err != nil {
		return nil, err
	}
	s, err := editSheet(j.path, edit)
	return s, writeError(err)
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
			if e.serial >= last {
				found, last = append(found, l), e.serial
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
	text, err := readSheet(j.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, syscall.EISDIR):
		return nil, j.setAside(err, func(kept string) error { return os.Rename(j.path, kept) })
	case err != nil:
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	latest := map[string]entry{}
	var damage error
	for l := range mentions(text, value) {
		if e, err := decode(l.text); err != nil {
			damage = cmp.Or(damage, err)
		} else if wanted(e.Record) && e.serial >= latest[e.key()].serial {
			latest[e.key()] = e
		}
	}
	if damage != nil {
		if err := j.setAside(damage, j.eraseDamaged); err != nil {
			return nil, err
		}
	}
	var records []Record
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		records = append(records, latest[key].Record)
	}
	return records, nil
}
