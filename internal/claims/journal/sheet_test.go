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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

// variant is a version of one of several records, with a length of its own.
func variant(claim, step int, random *rand.Rand) Record {
	record := sample
	record.Claim.UID = types.UID(fmt.Sprint("u", claim))
	record.Claim.Name = fmt.Sprint(step, strings.Repeat("n", random.IntN(250)))
	return record
}

// overlay is a text with the lines of another written over it.
func overlay(under, over []byte) []byte {
	text := append(slices.Clone(under), newlines(max(len(over)-len(under), 0))...)
	for l := range lines(over) {
		copy(text[l.offset:], l.text)
	}
	return text
}

// tear returns what a disk may hold after a power cut: each sector of any of
// the texts that the file has had since its last sync.
func tear(random *rand.Rand, texts ...[]byte) []byte {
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
	j, rebooted := holding(t, nil), holding(t, nil)
	stored := map[types.UID]Record{}
	// The erasing with which a Put ends is not synced.
	var synced []byte
	for step := range 400 {
		record := variant(random.IntN(12), step, random)
		uid, before := record.Claim.UID, textOf(t, j)
		old, existed := stored[uid]
		deleting := random.IntN(3) == 0
		var next []byte
		if deleting {
			require.NoError(t, j.Delete(record))
			delete(stored, uid)
			next = textOf(t, j)
		} else {
			require.NoError(t, j.Put(record))
			stored[uid] = record
			next = overlay(before, textOf(t, j))
		}

		recovered := func(texts ...[]byte) map[types.UID]Record {
			require.NoError(t, os.WriteFile(rebooted.path, tear(random, texts...), 0o600))
			records := map[types.UID]Record{}
			for _, r := range all(t, rebooted) {
				records[r.Claim.UID] = r
			}
			return records
		}
		require.Equal(t, stored, recovered(next, textOf(t, j)), "after step %d", step)
		during := recovered(synced, before, next)
		for other, want := range stored {
			if other != uid {
				require.Equal(t, want, during[other], "beside step %d", step)
			}
		}
		if got, ok := during[uid]; !deleting && (ok || existed) {
			require.Contains(t, []Record{old, record}, got, "during step %d", step)
		}
		synced = next
	}
}

func TestCrashBetweenTwoVersions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	j := holding(t, nil)
	// The newer version lies now before the older, now behind it.
	for step := range 10 {
		before, record := textOf(t, j), variant(0, step, random)
		require.NoError(t, j.Put(record))
		require.Len(t, slices.Collect(lines(textOf(t, j))), 1)
		require.NoError(t, os.WriteFile(j.path, overlay(before, textOf(t, j)), 0o600))
		require.Equal(t, []Record{record}, all(t, j))
	}
	require.NoError(t, j.Delete(variant(0, 0, random)))
	require.Empty(t, bytes.TrimSpace(textOf(t, j)))
}

func TestWritersDoNotDisturbEachOther(t *testing.T) {
	const writers = 16
	j := holding(t, nil)
	var wg sync.WaitGroup
	for claim := range writers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(claim)))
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
	require.LessOrEqual(t, len(textOf(t, j)), 2*keptSize)
}
