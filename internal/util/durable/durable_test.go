package durable

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// requireOnlyFile checks a file's content, and that nothing else is in its directory.
func requireOnlyFile(t *testing.T, path, content string) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, content, string(data))
	names, err := Names(filepath.Dir(path))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Base(path)}, names)
}

func TestReaderOfTheOldFileSeesNoneOfTheNew(t *testing.T) {
	for _, write := range []func(string, []byte, fs.FileMode) error{WriteFile, Replace} {
		path := filepath.Join(t.TempDir(), "new", "file")
		require.NoError(t, write(path, []byte("old"), 0o600))
		reader, err := os.Open(path)
		require.NoError(t, err)

		require.NoError(t, write(path, []byte("new"), 0o666))
		requireOnlyFile(t, path, "new")
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o666), info.Mode(), "the umask does not apply")
		old, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.Equal(t, "old", string(old))
		require.NoError(t, reader.Close())
	}
}

func TestFailedCopyLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, WriteFile(path, []byte("old"), 0o600))
	content := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(syscall.EIO))
	require.ErrorIs(t, Copy(path, content, 0o600), syscall.EIO)
	requireOnlyFile(t, path, "old")
}

func TestRemovingTwiceIsNoError(t *testing.T) {
	for _, remove := range []func(string) error{Remove, Unlink} {
		path := filepath.Join(t.TempDir(), "dir", "file")
		require.NoError(t, remove(path))
		require.NoError(t, WriteFile(path, nil, 0o600))
		require.NoError(t, remove(path))
		require.NoFileExists(t, path)
		require.NoError(t, remove(path))
	}
}

func TestOnlyTheNamedFilesTempFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteFile(filepath.Join(dir, "mine"), nil, 0o600))
	temp := map[string]string{}
	for _, name := range []string{"mine", "other"} {
		interrupted, err := createTemp(filepath.Join(dir, name), 0o600)
		require.NoError(t, err)
		require.NoError(t, interrupted.Close())
		temp[name] = filepath.Base(interrupted.Name())
	}
	require.NoError(t, RemoveTempFiles(dir, "mine"))
	names, err := Names(dir)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"mine", temp["other"]}, names)
}

func TestFullDiskIsToldFromOtherErrors(t *testing.T) {
	require.True(t, IsFull(fmt.Errorf("write: %w", syscall.ENOSPC)))
	require.True(t, IsFull(&fs.PathError{Err: syscall.EDQUOT}))
	require.False(t, IsFull(syscall.EROFS))
}
