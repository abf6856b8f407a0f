package claims_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

func TestLostJournalIsRebuiltFromTheCDIFiles(t *testing.T) {
	for name, content := range map[string]string{
		"empty":          "",
		"zeros":          "\x00\x00",
		"wrong checksum": `{"version":1,"crc32":1,"record":{}}`,
		"newer format":   `{"version":2,"record":[]}`,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				claim := newClaim("a", small)
				ids := n.MustPrepare(claim)
				require.NoError(t, os.WriteFile(n.JournalPath(), []byte(content), 0o600))
				creates := countCalls(n, "Create", nil)

				require.NoError(t, n.AdoptFromCDIFiles(n.Ctx))
				require.Equal(t, "default/a", n.MustRecords()[0].Claim.String())
				require.Empty(t, n.Sweep().Foreign)
				require.Equal(t, ids, n.MustPrepare(claim))
				require.Zero(t, creates.Load())
				copies, err := filepath.Glob(n.JournalPath() + "-unreadable/*")
				require.NoError(t, err)
				require.Equal(t, content != "", len(copies) == 1, "damage, and only damage, is quarantined")
				n.MustUnprepare(claim)
				n.RequireClean()
			})
		})
	}
}

func TestPrepareAndUnprepareAdoptByThemselves(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		ids := n.MustPrepare(claim)
		n.LoseJournal()
		require.Equal(t, ids, n.MustPrepare(claim))
		n.LoseJournal()
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestAnotherDriversPartitionIsDestroyedOnlyIfCreatedForTheClaim(t *testing.T) {
	for name, c := range map[string]struct {
		checkpoint device.CheckpointEntry
		left       []string
	}{
		"no checkpoint": {left: []string{small}},
		"static":        {checkpoint: device.CheckpointEntry{Found: true}, left: []string{small}},
		"dynamic":       {checkpoint: device.CheckpointEntry{Found: true, CreatedForClaim: true}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				claim := newClaim("a", small)
				n.MustPrepare(claim)
				n.DisguiseAsAnotherDrivers()
				n.Options.Vendor.ReadCheckpoint = func(device.Host, types.UID, string) (device.CheckpointEntry, error) {
					return c.checkpoint, nil
				}
				n.Restart()
				require.NoError(t, n.AdoptFromCDIFiles(n.Ctx))

				// Kerf rewrites the CDI file, which must not make the partition its own.
				n.Sweep()
				n.LoseJournal()
				n.MustUnprepare(claim)
				require.Equal(t, c.left, n.Hardware.Partitions())
			})
		})
	}
}

func TestNewerKerfsJournalIsLeftAloneWhileItRuns(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		newer, err := os.Create(n.JournalPath() + "-formats.lock")
		require.NoError(t, err)
		nextFormat := unix.Flock_t{Type: unix.F_RDLCK, Start: journal.Version + 1, Len: 1}
		require.NoError(t, unix.FcntlFlock(newer.Fd(), unix.F_OFD_SETLK, &nextFormat))
		content, err := os.ReadFile(n.JournalPath())
		require.NoError(t, err)
		written := strings.Replace(string(content), `"version":1`, `"version":2`, 1)
		require.NoError(t, os.WriteFile(n.JournalPath(), []byte(written), 0o600))

		require.ErrorIs(t, n.AdoptFromCDIFiles(n.Ctx), journal.ErrNewerAlive)
		require.ErrorIs(t, n.Unprepare(n.Ctx, claim.UID), journal.ErrNewerAlive)
		_, err = n.Reconcile(n.Ctx, n.Cards[0])
		require.ErrorIs(t, err, journal.ErrNewerAlive)
		content, err = os.ReadFile(n.JournalPath())
		require.NoError(t, err)
		require.Equal(t, written, string(content))

		require.NoError(t, newer.Close())
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}
