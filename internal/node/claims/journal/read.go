package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// All returns every record.
func (j *Journal) All() ([]Record, error) { return j.read("", func(Record) bool { return true }) }

// OfClaim returns a claim's records.
func (j *Journal) OfClaim(uid types.UID) ([]Record, error) {
	return j.read(string(uid), func(r Record) bool { return r.Claim.UID == uid })
}

// Reload returns a record as it is now, if it is still there. The caller holds the
// claim's lock.
func (j *Journal) Reload(record Record) (current Record, found bool, err error) {
	result, err := j.scan(string(record.Claim.UID))
	e, found := result.entries[record.key()]
	// A Put that was cut short has left an older version, which would count again if the
	// newer one were damaged. Storing the record once more erases the older version.
	if result.withOlderVersion.Has(record.key()) {
		_ = j.Put(e.Record) // a full disk must not hide the record
	}
	return e.Record, found, err
}

// read returns the records for which keep is true, sorted by key. It looks only at the
// lines that contain value.
func (j *Journal) read(value string, keep func(Record) bool) (records []Record, err error) {
	result, err := j.scan(value)
	for _, key := range slices.Sorted(maps.Keys(result.entries)) {
		if record := result.entries[key].Record; keep(record) {
			records = append(records, record)
		}
	}
	return records, err
}

// scanResult is what some of the file's lines hold.
type scanResult struct {
	// entries has the newest version of each record, by key.
	entries map[string]entry
	// withOlderVersion has the keys of the records that have more than one line.
	withOlderVersion sets.Set[string]
	// damage is the error for the first line that cannot be read.
	damage error
}

// scan decodes the lines that contain value, and quarantines any damage that it meets.
func (j *Journal) scan(value string) (scanResult, error) {
	if err := j.checkNoNewerKerf(); err != nil {
		return scanResult{}, err
	}
	text, err := j.readFile()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return scanResult{}, nil
	case errors.Is(err, unix.EISDIR):
		return scanResult{}, j.quarantine(err, j.quarantineDirectory)
	case err != nil:
		return scanResult{}, fmt.Errorf("read the journal: %w", err)
	}
	j.cache.prune(text)
	result := j.scanLines(linesContaining(text, value))
	if result.damage != nil {
		if err := j.quarantine(result.damage, j.quarantineLines); err != nil {
			return scanResult{}, err
		}
	}
	return result, nil
}

func (j *Journal) readFile() ([]byte, error) {
	opened, err := j.open(j.path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	f := lineFile{file: opened, processLock: j.processLock}
	err = f.withLock(unix.LOCK_SH, func() error { return nil })
	return f.text, err
}

func (j *Journal) scanLines(stored iter.Seq[line]) scanResult {
	result := scanResult{entries: map[string]entry{}, withOlderVersion: sets.New[string]()}
	for l := range stored {
		e, err := j.cache.decode(l)
		if err != nil {
			result.damage = cmp.Or(result.damage, err)
			continue
		}
		key := e.key()
		other, seen := result.entries[key]
		if seen {
			result.withOlderVersion.Insert(key)
		}
		if e.Serial >= other.Serial {
			result.entries[key] = e
		}
	}
	return result
}
