package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/durable"
)

// Journal is a directory with one file per record, named
// <card>_<claim UID>_<device>.json. So claims do not contend, a call reads
// only what concerns it, and damage stays with one device. Nothing is cached:
// during an update two processes share it.
type Journal struct{ dir string }

// New returns the journal in dir.
func New(dir string) *Journal { return &Journal{dir: dir} }

func fileName(record Record) string {
	return fmt.Sprintf("%s_%s_%s.json", record.Partition.Card.Name, record.Claim.UID, record.Partition.Device)
}

func claimPart(uid types.UID) string { return "_" + string(uid) + "_" }

// Put stores a record durably. The caller holds the claim's lock.
func (j *Journal) Put(record Record) error {
	data, err := encode(record)
	if err := cmp.Or(err, j.checkNewer()); err != nil {
		return err
	}
	return writeError(durable.WriteFile(filepath.Join(j.dir, fileName(record)), data, 0o600))
}

// Delete removes a record. The caller holds the claim's lock.
func (j *Journal) Delete(record Record) error {
	if err := j.checkNewer(); err != nil {
		return err
	}
	return writeError(durable.Remove(filepath.Join(j.dir, fileName(record))))
}

// Tidy removes what interrupted writes left of a claim's records.
func (j *Journal) Tidy(uid types.UID) error {
	return writeError(durable.RemoveScraps(j.dir, claimPart(uid)))
}

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("write the journal: %w; check that the node's disk is writable and has room", err)
	}
	return nil
}

// OfClaim returns a claim's records.
func (j *Journal) OfClaim(uid types.UID) ([]Record, error) {
	return j.read(func(name string) bool { return strings.Contains(name, claimPart(uid)) })
}

// OnCard returns the records of all claims on a card.
func (j *Journal) OnCard(card device.Address) ([]Record, error) {
	records, err := j.read(func(name string) bool { return strings.HasPrefix(name, card.Name+"_") })
	// A card that was replaced has passed on its name.
	return slices.DeleteFunc(records, func(r Record) bool { return r.Partition.Card.ID != card.ID }), err
}

// All returns every record.
func (j *Journal) All() ([]Record, error) { return j.read(func(string) bool { return true }) }

// Reload returns a record as it is now, if it is still there.
func (j *Journal) Reload(record Record) (Record, bool, error) { return j.load(fileName(record)) }

func (j *Journal) read(wanted func(name string) bool) ([]Record, error) {
	if err := j.checkNewer(); err != nil {
		return nil, err
	}
	names, err := durable.Names(j.dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, j.setAside(j.dir, err)
	} else if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".json" || !wanted(name) })
	slices.Sort(names)
	var records []Record
	for _, name := range names {
		if record, ok, err := j.load(name); err != nil {
			return nil, err
		} else if ok {
			records = append(records, record)
		}
	}
	return records, nil
}

func (j *Journal) load(name string) (Record, bool, error) {
	path := filepath.Join(j.dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) { // released since the listing
		return Record{}, false, nil
	} else if err != nil && !errors.Is(err, syscall.EISDIR) {
		return Record{}, false, fmt.Errorf("read the journal: %w", err)
	}
	record, err := decode(data)
	if err == nil && fileName(record) != name {
		err = errors.New("it holds another file's record")
	}
	if err != nil {
		if err := j.checkNewer(); err != nil {
			return Record{}, false, err
		}
		return Record{}, false, j.setAside(path, err)
	}
	return record, true, nil
}
