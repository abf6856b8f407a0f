package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestClaimsKnownOnlyByUIDAreCollected(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	live := r.Claim("live", small)
	ids := r.Prepare(live)
	r.Prepare(r.Claim("gone", medium))
	// NVIDIA's driver leaves such files. Without its checkpoint, nothing says who made the partitions.
	files, err := filepath.Glob(filepath.Join(r.CDIDir, "*"))
	require.NoError(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(data), "kerf.dev/claim", "other")), 0o600))
	}
	require.NoError(t, os.RemoveAll(r.JournalPath()))
	require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))
	r.Reconcile()
	require.NoError(t, os.RemoveAll(r.JournalPath()))
	require.NoError(t, r.Claims.AdoptFromCDIFiles(r.Ctx))

	require.NoError(t, recovery.NewCollector(r.Claims, r.Inventory, fake.NewClientset(live).ResourceV1(), 0).Collect(r.Ctx, kubelet.Usage{}))
	r.Reconcile()
	require.Len(t, r.Records(), 1)
	require.NotEmpty(t, r.Nodes(ids...))
	r.Unprepare(live)
	require.Len(t, r.Carved(), 2)
}

func TestReleaseOnACardThatIsNoLongerPublishedIsFinished(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		claim := r.Claim("a", v.first)
		r.Prepare(claim)
		require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Effect: sim.Fail}))
		impatient(r).Unprepare(claim)
		require.NoError(t, r.ClearFaults())
		clear(r.Inventory.Cards)
		require.NoError(t, recovery.NewCollector(r.Claims, r.Inventory, nil, 0).Collect(r.Ctx, kubelet.Usage{}))
		r.RequireClean()
	})
}
