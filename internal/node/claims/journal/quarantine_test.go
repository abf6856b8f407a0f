package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheNewestUnreadableCopiesAreKept(t *testing.T) {
	j := New(filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, os.Mkdir(j.quarantinePath(""), 0o700))
	for age := range maxQuarantined {
		path, written := j.quarantinePath(fmt.Sprint(age)), time.Now().Add(-time.Duration(1+age)*time.Hour)
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, written, written))
	}
	require.NoError(t, os.WriteFile(j.path, []byte("damage\n"), 0o600))
	_, err := j.All()
	require.NoError(t, err)

	copies, err := os.ReadDir(j.quarantinePath(""))
	require.NoError(t, err)
	require.Len(t, copies, maxQuarantined)
	require.NoFileExists(t, j.quarantinePath(fmt.Sprint(maxQuarantined-1)))
}
