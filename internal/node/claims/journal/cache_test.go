package journal

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReaderKeepsUpWithAnotherProcess(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	reader := journalWith(t, nil)
	writer := New(reader.path)
	disk{wrote: func() {}, syncing: func() error { return nil }}.under(writer)
	for step := range 200 {
		change := writer.Put
		if random.IntN(3) == 0 {
			change = writer.Delete
		}
		require.NoError(t, change(variant(random.IntN(8), step, random)))
		stored := all(t, New(reader.path))
		require.Equal(t, stored, all(t, reader))
		require.Len(t, reader.cache.byOffset, len(stored))
	}
}

func TestDamageToAKnownLineIsSeen(t *testing.T) {
	j := journalWith(t, withEnvelope(formatOne))
	require.Equal(t, []Record{sample}, all(t, j))
	damaged := strings.Replace(string(withEnvelope(formatOne)), `"id":149`, `"id":148`, 1)
	require.NoError(t, os.WriteFile(j.path, []byte(damaged), 0o600))
	require.Empty(t, all(t, j))
}
