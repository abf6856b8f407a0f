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
	`"partition":{"device":"npu-3-vnpu-a-0","chips":["npu-3"],"profile":"a","aliases":["b"],"placement":2,"card":{"id":"card-4","name":"card-4"},"id":149},` +
	`"costs":{"npu-3":{"memory":5}},"admin":true,"boot":"b","replayUntil":"2026-01-02T03:04:05Z","formerIDs":[148]}`

var sample = Record{
	Claim: Claim{UID: "u", Namespace: "ns", Name: "n"},
	Phase: Prepared,
	Partition: device.Partition{
		Cut:  device.Cut{Device: "npu-3-vnpu-a-0", Chips: []string{"npu-3"}, Profile: "a", Aliases: []string{"b"}, Placement: 2},
		Card: device.Address{ID: "card-4", Name: "card-4"},
		ID:   149,
	},
	Costs:       device.Costs{"npu-3": {"memory": 5}},
	Admin:       true,
	Boot:        "b",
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

// Whatever a file holds, it is read or kept aside, and its neighbour is unharmed.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{formatOne, `{}`, `null`, `{"phase":"prepared"}`, string(sealed(formatOne)), `{"version":2}`} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, data []byte, seal bool) {
		if seal { // or nothing would get past the checksum
			data = sealed(string(data))
		}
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
		for _, record := range records {
			require.NoError(t, j.Put(record))
			_, ok, err := j.Reload(record)
			require.NoError(t, err)
			require.True(t, ok)
		}
	})
}
