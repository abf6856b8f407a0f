package journal

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

// formatOne is a record as an early Kerf wrote it. Nodes hold such files, so it must
// never be edited. format_test.go has a record with every field.
const formatOne = `{"claim":{"uid":"u","namespace":"ns","name":"n"},"phase":"prepared",` +
	`"partition":{"device":"npu-3-vnpu-a-0","chips":["npu-3"],"profile":"a","aliases":["b"],"placement":2,"static":true,` +
	`"card":{"id":"card-4","name":"card-4"},"id":149},` +
	`"costs":{"npu-3":{"memory":5}},"admin":true,"boot":"b",` +
	`"made":"2026-01-02T03:00:00Z","replayUntil":"2026-01-02T03:04:05Z","formerIDs":[148],"serial":7}`

var sample = Record{
	Claim: Claim{UID: "u", Namespace: "ns", Name: "n"},
	Phase: Prepared,
	Partition: device.Partition{
		PartitionSpec: device.PartitionSpec{
			DeviceName: "npu-3-vnpu-a-0", Chips: []string{"npu-3"}, Profile: "a", Aliases: []string{"b"}, Placement: 2, Static: true,
		},
		Card: device.Address{ID: "card-4", Name: "card-4"},
		ID:   149,
	},
	ConsumesCounters:    device.CounterSets{"npu-3": {"memory": 5}},
	Admin:               true,
	BootID:              "b",
	CreatedAt:           time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC),
	HostRestoreDeadline: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	FormerIDs:           []int{148},
}

func withEnvelope(body string) []byte { return inFormat(firstFormat, body) }

func inFormat(version int, body string) []byte {
	return fmt.Appendf(nil, `{"version":%d,"crc32":%d,"record":%s}`, version, crc32.ChecksumIEEE([]byte(body)), body)
}

func journalWith(t *testing.T, text []byte) *Journal {
	j := New(filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, os.WriteFile(j.path, text, 0o600))
	return j
}

func textOf(t *testing.T, j *Journal) []byte {
	text, err := os.ReadFile(j.path)
	require.NoError(t, err)
	return text
}

func all(t *testing.T, j *Journal) []Record {
	records, err := j.All()
	require.NoError(t, err)
	return records
}

func TestFormatOneOpensWhole(t *testing.T) {
	for _, body := range []string{formatOne, `{"addedLater":1,` + formatOne[1:]} {
		j := journalWith(t, fmt.Appendf(nil, "\n\n%s\n\n\n", withEnvelope(body)))
		require.Equal(t, []Record{sample}, all(t, j))
	}
	written, err := encode(entry{sample, 7})
	require.NoError(t, err)
	require.Equal(t, string(withEnvelope(formatOne)), string(written))
}

func TestDirectoryInPlaceOfTheFileIsQuarantined(t *testing.T) {
	j := New(filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, os.Mkdir(j.path, 0o700))
	require.Empty(t, all(t, j))
	require.NoError(t, j.Put(sample))
	_, err := j.quarantineDirectory()
	require.ErrorIs(t, err, errAlreadyQuarantined)
	require.Equal(t, []Record{sample}, all(t, j))
}

func TestDamageThatCannotBeQuarantinedIsSkipped(t *testing.T) {
	j := journalWith(t, []byte("torn"))
	require.NoError(t, os.WriteFile(j.path+"-unreadable", nil, 0o600))
	require.NoError(t, j.Put(sample))
	require.Equal(t, []Record{sample}, all(t, j))
	require.NoError(t, j.Delete(sample))
	require.Empty(t, all(t, j))
	require.Contains(t, string(textOf(t, j)), "torn")
}

// A power cut can leave the head of one line before the tail of another.
func TestNoSpliceOfTwoLinesIsAThird(t *testing.T) {
	a, b := entry{sample, 1}, entry{sample, 2}
	b.Claim.UID = "v"
	head, err := encode(b)
	require.NoError(t, err)
	tail, err := encode(a)
	require.NoError(t, err)
	for at := range min(len(head), len(tail)) {
		if e, err := decode(slices.Concat(head[:at], tail[at:])); err == nil {
			require.Contains(t, []entry{a, b}, e)
		}
	}
}

var contents = []string{formatOne, "\x00", `{}`, `null`, `{"phase":"prepared"}`, string(withEnvelope(formatOne)), `{"version":2}`}

func TestEachLineIsReadOrKept(t *testing.T) {
	for _, content := range contents {
		for _, data := range [][]byte{[]byte(content), withEnvelope(content)} {
			j, neighbour := journalWith(t, data), sample
			neighbour.Claim.UID = "a"
			require.NoError(t, j.Put(neighbour))
			before := textOf(t, j)

			records := all(t, j)
			require.Contains(t, records, neighbour)
			require.Equal(t, records, all(t, j))
			kept, err := filepath.Glob(j.path + "-unreadable/*")
			require.NoError(t, err)
			require.Equal(t, 2, len(records)+len(kept))
			for _, path := range kept {
				require.Equal(t, before, textOf(t, New(path)))
			}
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
			data = withEnvelope(string(data))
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
		require.Equal(t, record.key(), again.key())
		restored, err := encode(again)
		require.NoError(t, err)
		require.Equal(t, stored, restored)
	})
}
