package mps

import (
	"io"
	"log"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const model = `{vendor: nvidia, product: Test, architecture: ada, computeCapability: {major: 8}, memoryMiB: 1024}`

// newDaemon returns one that does not listen, so that a test can be any user.
func newDaemon(t *testing.T, multiUser bool) *Daemon {
	t.Helper()
	machine, err := core.Create(t.TempDir())
	require.NoError(t, err)
	built := fstest.MapFS{nvidia.Library: {}}
	for _, name := range []string{nvidia.CUDALibrary, nvidia.SMI, nvidia.MPSControl, nvidia.HAMiCore} {
		built[nvidia.BuildDir+name] = &fstest.MapFile{}
	}
	require.NoError(t, nvidia.Install(machine, []core.Group{{Model: []byte(model), Count: 1}}, built))
	noVariables := func(string) (string, bool) { return "", false }
	d := &Daemon{Options: Options{Machine: machine, Env: noVariables, MultiUser: multiUser, Log: log.New(io.Discard, "", 0)}}
	d.left = sync.NewCond(&d.mu)
	return d
}

func (d *Daemon) admitAs(client nvidia.Process, uid uint32) cuda.Offer {
	return d.admit(cuda.Request{Client: client, SharedMemory: cuda.SharedMemory()}, &unix.Ucred{Uid: uid})
}

func TestASecondUserWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, false)
		first := d.admitAs(1, 1000)
		second := make(chan cuda.Offer, 1)
		go func() { second <- d.admitAs(2, 2000) }()
		synctest.Wait()
		require.Empty(t, second)

		d.dismiss(1)
		offer := <-second
		require.Zero(t, offer.Refusal)
		require.NotEqual(t, first.Server, offer.Server)
	})
}

func TestAMultiUserServerTakesAllUsers(t *testing.T) {
	d := newDaemon(t, true)
	first := d.admitAs(1, 1000)
	require.Zero(t, first.Refusal)
	require.Equal(t, first, d.admitAs(2, 2000))
}

func TestWhomTheDaemonRefuses(t *testing.T) {
	d := newDaemon(t, false)
	d.uid = 1000
	require.Equal(t, cuda.ErrNotPermitted, d.admitAs(1, 0).Refusal)
	require.Contains(t, d.answer("quit", &unix.Ucred{Uid: 2000}).Error, "only root")
	elsewhere := cuda.Request{Client: 1, SharedMemory: cuda.FileID{Inode: 1}}
	require.Equal(t, cuda.ErrMPSConnectionFailed, d.admit(elsewhere, &unix.Ucred{Uid: 1000}).Refusal)
}
