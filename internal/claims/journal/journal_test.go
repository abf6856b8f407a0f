package journal

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

// formatOne is a record with every field of format 1. Nodes hold such files, so
// it must never be edited: a new format gets a fixture of its own.
const formatOne = `{"claim":{"uid":"u","namespace":"ns","name":"n"},"phase":"prepared",` +
	`"partition":{"device":"npu-3-vnpu-a-0","chips":["npu-3"],"profile":"a","aliases":["b"],"placement":2,"static":true,"card":{"id":"card-4","name":"card-4"},"id":149},` +
	`"costs":{"npu-3":{"memory":5}},"admin":true,"boot":"b","made":"2026-01-02T03:00:00Z","replayUntil":"2026-01-02T03:04:05Z","formerIDs":[148]}`

var sample = Record{
	Claim: Claim{UID: "u", Namespace: "ns", Name: "n"},
	Phase: Prepared,
	Partition: device.Partition{
		Cut:  device.Cut{Device: "npu-3-vnpu-a-0", Chips: []string{"npu-3"}, Profile: "a", Aliases: []string{"b"}, Placement: 2, Static: true},
		Card: device.Address{ID: "card-4", Name: "card-4"},
		ID:   149,
	},
	Costs:       device.Costs{"npu-3": {"memory": 5}},
	Admin:       true,
	Boot:        "b",
	Made:        time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC),
	ReplayUntil: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	FormerIDs:   []int{148},
}

func sealed(body string) []byte {
	return fmt.Appendf(nil, `{"version":1,"crc32":%d,"record":%s}`, crc32.ChecksumIEEE([]byte(body)), body)
}

func TestFormatOneOpensWhole(t *testing.T) {
	for _, body := range []string{formatOne, `{"addedLater":1,` + formatOne[1:]} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "card-4_u_npu-3-vnpu-a-0.json"), sealed(body), 0o600))
		records, err := New(dir).All()
		require.NoError(t, err)
		require.Equal(t, []Record{sample}, records)
	}
	written, err := encode(sample)
	require.NoError(t, err)
	require.Equal(t, string(sealed(formatOne)), string(written))
}

func TestFileInPlaceOfTheDirectoryIsSetAside(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	require.NoError(t, os.WriteFile(dir, []byte("junk"), 0o600))
	records, err := New(dir).All()
	require.NoError(t, err)
	require.Empty(t, records)
	require.NoError(t, New(dir).Put(sample))
}

var contents = []string{formatOne, ``, `{}`, `null`, `{"phase":"prepared"}`, string(sealed(formatOne)), `{"version":2}`}

func TestEachFileIsReadOrKept(t *testing.T) {
	for _, content := range contents {
		for _, data := range [][]byte{[]byte(content), sealed(content)} {
			dir := filepath.Join(t.TempDir(), "journal")
			j, neighbour := New(dir), sample
			neighbour.Claim.UID = "a"
			require.NoError(t, j.Put(neighbour))
			require.NoError(t, os.WriteFile(filepath.Join(dir, fileName(sample)), data, 0o600))

			records, err := j.All()
			require.NoError(t, err)
			require.Equal(t, neighbour, records[0])
			kept, err := filepath.Glob(dir + "-unreadable/*")
			require.NoError(t, err)
			require.Equal(t, 2, len(records)+len(kept))
		}
	}
}

// Whatever is read has a known phase, and can be stored and read again.
func FuzzDecode(f *testing.F) {
	for _, content := range contents {
		f.Add([]byte(content), true)
		f.Add([]byte(content), false)
	}
	f.Fuzz(func(t *testing.T, data []byte, seal bool) {
		if seal { // or nothing would get past the checksum
			data = sealed(string(data))
		}
		record, err := decode(data)
		if err != nil {
			return
		}
		require.Contains(t, []Phase{Preparing, Prepared, Releasing}, record.Phase)
		stored, err := encode(record)
		require.NoError(t, err)
		again, err := decode(stored)
		require.NoError(t, err)
		require.Equal(t, fileName(record), fileName(again))
		restored, err := encode(again)
		require.NoError(t, err)
		require.Equal(t, stored, restored)
	})
}
