package worker

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
)

// TestMain makes the test binary double as a worker with one fake card.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "worker" {
		if err := Serve([]device.Vendor{fake.New(1).Vendor()}, os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	m.Run()
}

func realOptions(t *testing.T) Options {
	self, err := os.Executable()
	require.NoError(t, err)
	return Options{Vendor: fake.New(0).Vendor(), Host: newHost(t), Command: []string{self, "worker"}, Timeout: time.Minute}
}

func TestArgumentsAndResultsCrossToAProcess(t *testing.T) {
	t.Parallel()
	ctx, want := t.Context(), fake.Card(0)
	pool := NewPool(realOptions(t))
	defer pool.Close()

	listing, err := pool.List(ctx)
	require.NoError(t, err)
	require.Equal(t, []device.Address{want.Address}, listing.Cards)
	described, err := pool.Describe(ctx, want.Address, v1alpha1.Config{})
	require.NoError(t, err)
	require.Equal(t, want, described)

	partition := device.Partition{PartitionSpec: want.Devices[1].PartitionSpec, Card: want.Address}
	require.NoError(t, pool.SetMode(ctx, want.Address, fake.SlicedMode))
	created, err := pool.CreateAndObserve(ctx, partition)
	require.NoError(t, err)
	require.True(t, created.Observation.Has(partition))
	edits, err := pool.Edits(ctx, partition)
	require.NoError(t, err)
	require.NotEmpty(t, edits.Common.Env)
	require.Equal(t, *created.Edits, edits)
	identity, err := pool.Identify(ctx, partition)
	require.NoError(t, err)
	require.Equal(t, want.ID, identity.ParentUUID)

	require.NoError(t, pool.Destroy(ctx, partition))
	observation, err := pool.Observe(ctx, want.Address)
	require.NoError(t, err)
	require.Empty(t, observation.Instances)
	_, err = pool.Observe(ctx, card("missing"))
	require.Equal(t, device.Lost, device.KindOf(err))
}

func TestPauseEndsTheWorkers(t *testing.T) {
	t.Parallel()
	options := realOptions(t)
	child, err := startProcess(options, nil)
	require.NoError(t, err)
	require.NoError(t, (<-child.client.send(request{Method: startMethod.name})).err)
	require.NoError(t, Pause(t.Context(), options.Host))
	<-child.exited
}

func TestAChangeLockOutlastsTheParent(t *testing.T) {
	t.Parallel()
	options := realOptions(t)
	orphan, err := startProcess(options, nil)
	require.NoError(t, err)
	require.NoError(t, orphan.changeLocks.lock(card("a")))
	orphan.changeLocks.close() // as when the parent ends

	peer := openChangeLocks(options.Host)
	defer peer.close()
	held := func() bool {
		held, err := peer.heldByAnother(card("a"))
		require.NoError(t, err)
		return held
	}
	require.True(t, held())
	require.NoError(t, orphan.kill())
	<-orphan.exited
	// A process that another test is starting may hold the descriptor until its exec.
	require.Eventually(t, func() bool { return !held() }, time.Minute, time.Millisecond)
}
