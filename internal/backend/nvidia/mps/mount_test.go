package mps

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mountedHome returns a daemon's home, on a tmpfs.
func mountedHome(t *testing.T) (Dir, home) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	dir := DirIn(t.TempDir())
	h := dir.home("d")
	require.NoError(t, tmpfsMounter{}.mount(h))
	t.Cleanup(func() { require.NoError(t, tmpfsMounter{}.unmount(h)) })
	require.NoError(t, h.prepare(t.TempDir()))
	return dir, h
}

func TestDaemonFollowsNoLinkOfAClient(t *testing.T) {
	_, h := mountedHome(t)
	outside := filepath.Join(t.TempDir(), "file")
	for _, dir := range []string{h.paths().pipe, h.paths().shm} {
		require.NoError(t, os.Symlink(outside, filepath.Join(dir, "pid")))
	}
	at := paths{pipe: t.TempDir(), shm: t.TempDir(), log: t.TempDir(), libraries: t.TempDir()}
	var errs []error
	require.NoError(t, inNewMountNamespace(func() error {
		err := bind(h.paths(), at)
		for _, dir := range []string{at.pipe, at.shm} {
			errs = append(errs, os.WriteFile(filepath.Join(dir, "pid"), []byte("7"), 0o644))
		}
		return err
	}))
	for _, err := range errs {
		require.ErrorIs(t, err, unix.ELOOP)
	}
	require.NoFileExists(t, outside)
}

func TestRemoveUnmountsWhatNoSupervisorHas(t *testing.T) {
	dir, _ := mountedHome(t)
	require.ErrorIs(t, os.RemoveAll(string(dir)), unix.EBUSY)
	require.NoError(t, dir.RemoveHomes())
	require.NoError(t, os.RemoveAll(string(dir)))
}

func TestMainThreadIsNotDisposable(t *testing.T) {
	for range 200 {
		require.NoError(t, onDisposableThread(func() error {
			if unix.Gettid() == os.Getpid() {
				return os.ErrInvalid
			}
			return nil
		}))
	}
}
