package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	if err != nil {
		return err
	}
	return writeError(durable.WriteFile(filepath.Join(j.dir, fileName(record)), data, 0o600))
}

// Delete removes a record. The caller holds the claim's lock.
func (j *Journal) Delete(record Record) error {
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
	return j.read(func(name string) bool { return strings.HasPrefix(name, card.Name+"_") })
}

func (j *Journal) read(wanted func(name string) bool) ([]Record, error) {
	names, err := durable.Names(j.dir)
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".json" || !wanted(name) })
	slices.Sort(names)
	var records []Record
	for _, name := range names {
		path := filepath.Join(j.dir, name)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // released since the listing
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the journal: %w", err)
		}
		record, err := decode(data)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		records = append(records, record)
	}
	return records, nil
}
