package journal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

// variant is a version of one of several records, with a length of its own.
func variant(claim, step int, random *rand.Rand) Record {
	record := sample
	record.Claim.UID = types.UID(fmt.Sprint("u", claim))
	record.Claim.Name = fmt.Sprint(step, strings.Repeat("n", random.IntN(250)))
	return record
}

// disk stands between a journal and its file.
type disk struct {
	file
	// wrote is called after each change, and syncing in place of each sync.
	wrote   func()
	syncing func() error
}

func (d disk) WriteAt(text []byte, offset int64) (int, error) {
	defer d.wrote()
	return d.file.WriteAt(text, offset)
}

func (d disk) Truncate(size int64) error {
	defer d.wrote()
	return d.file.Truncate(size)
}

func (d disk) Sync() error { return d.syncing() }

func (d disk) under(j *Journal) {
	j.open = func(path string, flag int) (_ file, err error) {
		d.file, err = openFile(path, flag)
		return d, err
	}
}

// tear returns what a disk may hold after a power cut: each sector of any of
// the texts that the file has had since its last sync.
func tear(random *rand.Rand, texts [][]byte) []byte {
	const sector = 512
	torn := make([]byte, len(texts[random.IntN(len(texts))]))
	for at := 0; at < len(torn); at += sector {
		if text := texts[random.IntN(len(texts))]; at < len(text) {
			copy(torn[at:min(at+sector, len(torn))], text[at:])
		}
	}
	return torn
}

func TestPowerCutLeavesTheOldRecordOrTheNew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	j := journalWith(t, nil)
	unsynced := [][]byte{nil}
	// allowed is what a power cut may leave of each record, the zero value being nothing.
	allowed := map[types.UID][]Record{}
	checkPowerCuts := func() {
		for range 4 {
			found := map[types.UID]Record{}
			for _, e := range j.scanLines(lines(tear(random, unsynced))).entries {
				found[e.Claim.UID] = e.Record
			}
			for uid, versions := range allowed {
				require.Contains(t, versions, found[uid])
			}
		}
	}
	disk{
		wrote: func() {
			unsynced = append(unsynced, textOf(t, j))
			checkPowerCuts()
		},
		syncing: func() error { unsynced = unsynced[len(unsynced)-1:]; return nil },
	}.under(j)

	stored, former := map[types.UID]Record{}, map[types.UID]Record{}
	for step := range 200 {
		record := variant(random.IntN(8), step, random)
		uid := record.Claim.UID
		if random.IntN(3) == 0 {
			// The last Put's erasing may not have reached the disk.
			allowed[uid] = []Record{former[uid], stored[uid], {}}
			require.NoError(t, j.Delete(record))
			record = Record{}
		} else {
			allowed[uid] = []Record{stored[uid], record}
			require.NoError(t, j.Put(record))
		}
		former[uid], stored[uid], allowed[uid] = stored[uid], record, []Record{record}
		checkPowerCuts()
	}
}

func TestCrashBetweenTwoVersions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	j := journalWith(t, nil)
	var atSync []byte
	disk{wrote: func() {}, syncing: func() error { atSync = textOf(t, j); return nil }}.under(j)
	// The newer version lies now before the older, now behind it.
	for step := range 10 {
		record := variant(0, step, random)
		require.NoError(t, j.Put(record))
		require.Len(t, slices.Collect(lines(textOf(t, j))), 1)
		require.NoError(t, os.WriteFile(j.path, atSync, 0o600))
		require.Equal(t, []Record{record}, all(t, j))
	}
	require.NoError(t, j.Delete(variant(0, 0, random)))
	require.Empty(t, bytes.TrimSpace(textOf(t, j)))
}

func TestReloadErasesTheOlderVersion(t *testing.T) {
	older := sample
	older.Phase = Preparing
	text, err := encode(entry{older, 6})
	require.NoError(t, err)
	j := journalWith(t, slices.Concat(withEnvelope(formatOne), newlines(1), text))
	record, ok, err := j.Reload(older)
	require.NoError(t, err)
	require.True(t, ok)
	require.Equal(t, sample, record)
	require.Len(t, slices.Collect(lines(textOf(t, j))), 1)
	require.Equal(t, []Record{sample}, all(t, j))
}

func TestChangesThatAFailedSyncDroppedAreWrittenByTheNext(t *testing.T) {
	j := journalWith(t, withEnvelope(formatOne))
	stored, dirty, failure := textOf(t, j), false, error(unix.EIO)
	disk{wrote: func() { dirty = true }, syncing: func() error {
		if dirty && failure == nil {
			stored = textOf(t, j)
		}
		dirty = false
		return failure
	}}.under(j)
	require.ErrorIs(t, j.Delete(sample), unix.EIO)
	failure = nil
	require.NoError(t, j.Delete(sample))
	require.Empty(t, bytes.TrimSpace(stored))
}

func TestStalledWriteHoldsUpOthersForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := journalWith(t, nil)
		disk{wrote: func() { time.Sleep(time.Hour) }, syncing: func() error { return nil }}.under(j)
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, j.Put(sample)) })
		synctest.Wait()
		_, err := j.All()
		require.ErrorIs(t, err, errLocked)
		wg.Wait()
	})
}

func TestDamageThatCannotBeErasedIsCopiedOnce(t *testing.T) {
	j := journalWith(t, []byte("torn"))
	j.open = func(path string, _ int) (file, error) { return openFile(path, os.O_RDONLY) }
	for range 3 {
		require.Empty(t, all(t, j))
	}
	copies, err := os.ReadDir(j.path + "-unreadable")
	require.NoError(t, err)
	require.Len(t, copies, 1)
}

func TestRecordThatCannotBeSyncedIsNotStored(t *testing.T) {
	j, next := journalWith(t, withEnvelope(formatOne)), sample
	disk{wrote: func() {}, syncing: func() error { return unix.EIO }}.under(j)
	next.Phase = Releasing
	require.ErrorIs(t, j.Put(next), unix.EIO)
	require.Equal(t, []Record{sample}, all(t, j))
}

func TestFileRewrittenDuringAPutKeepsItsLines(t *testing.T) {
	j, other := journalWith(t, withEnvelope(formatOne)), sample
	other.Claim.UID = "v"
	text, err := encode(entry{other, 1})
	require.NoError(t, err)
	disk{wrote: func() {}, syncing: func() error { return os.WriteFile(j.path, text, 0o600) }}.under(j)
	require.NoError(t, j.Put(sample))
	require.Equal(t, []Record{other}, all(t, j))
}

func TestLockThatIsNeverReleasedIsAnError(t *testing.T) {
	j := journalWith(t, nil)
	frozen, err := os.Open(j.path)
	require.NoError(t, err)
	defer frozen.Close()
	require.NoError(t, unix.Flock(int(frozen.Fd()), unix.LOCK_EX))
	synctest.Test(t, func(t *testing.T) {
		_, err := j.All()
		require.ErrorContains(t, err, "read the journal: it has been locked for 5s")
	})
}

func TestWritersDoNotDisturbEachOther(t *testing.T) {
	const writers = 16
	j := journalWith(t, nil)
	processes := []*Journal{j, New(j.path)}
	var wg sync.WaitGroup
	for claim := range writers {
		wg.Go(func() {
			j, random := processes[claim%2], rand.New(rand.NewPCG(1, uint64(claim)))
			for step := range 40 {
				record := variant(claim, step, random)
				assert.NoError(t, j.Put(record))
				records, err := j.OfClaim(record.Claim.UID)
				assert.NoError(t, err)
				assert.Equal(t, []Record{record}, records)
				assert.Less(t, len(textOf(t, j)), 3*writers*1024, "gaps are filled")
			}
			assert.NoError(t, j.Delete(variant(claim, 0, random)))
		})
	}
	wg.Wait()
	require.Empty(t, all(t, j))
	require.NoDirExists(t, j.path+"-unreadable")
	require.LessOrEqual(t, len(textOf(t, j)), 2*minFileSize)
}
