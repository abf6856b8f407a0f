package stored

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/nvidia"
	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/internal/node/health"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

var gpu = device.Address{ID: "GPU-0a1b", Name: "gpu-0"}

// releasedNode returns a copy of the release's files, and the host that has them.
func releasedNode(t *testing.T) (dir string, host device.Host) {
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/a5dd0db")))
	return dir, device.Host{Proc: filepath.Join(dir, "proc"), PluginDir: filepath.Join(dir, "plugin")}
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func marshal[T any](t *testing.T, value T) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// Writing the records again gives the same bytes only if no field was lost.
func TestJournal(t *testing.T) {
	_, host := releasedNode(t)
	records, err := journal.New(filepath.Join(host.PluginDir, "journal")).All()
	require.NoError(t, err)
	require.Len(t, records, 3)

	rewritten := filepath.Join(t.TempDir(), "journal")
	for _, record := range records {
		require.NoError(t, journal.New(rewritten).Put(record))
	}
	require.ElementsMatch(t, strings.Fields(read(t, host.PluginDir, "journal")), strings.Fields(read(t, rewritten)))
}

// The release must still find its own lines after a rollback.
func TestShareChangesNoOtherLineOfTheJournal(t *testing.T) {
	_, host := releasedNode(t)
	released := strings.Fields(read(t, host.PluginDir, "journal"))
	stored := journal.New(filepath.Join(host.PluginDir, "journal"))
	share := journal.Record{Phase: journal.Prepared, Partition: device.Partition{Share: device.Share{ID: "share"}}}
	require.NoError(t, stored.Put(share))

	records, err := stored.All()
	require.NoError(t, err)
	require.Len(t, records, len(released)+1)
	require.Subset(t, strings.Fields(read(t, host.PluginDir, "journal")), released)
}

func TestCards(t *testing.T) {
	_, host := releasedNode(t)
	var file struct{ Cards json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(read(t, host.PluginDir, "cards.json")), &file))
	require.JSONEq(t, string(file.Cards), marshal(t, inventory.OpenCatalog(host.PluginDir).Snapshot().Cards))
}

func TestLastGoodConfiguration(t *testing.T) {
	dir, _ := releasedNode(t)
	source := config.Source{Path: filepath.Join(dir, "missing.yaml"), LastGood: filepath.Join(dir, "config.json")}
	require.Error(t, source.Reload(t.Context()))
	require.JSONEq(t, read(t, source.LastGood), marshal(t, source.Current()))
}

func TestCDIFile(t *testing.T) {
	dir, _ := releasedNode(t)
	files := cdi.New(filepath.Join(dir, "cdi"), "gpu.nvidia.com")
	uids, err := files.Claims()
	require.NoError(t, err)
	require.Len(t, uids, 1)
	refs, err := files.DeviceRefs(uids[0])
	require.NoError(t, err)
	claim := types.NamespacedName{Namespace: "ns", Name: "n"}
	require.Equal(t, []cdi.DeviceRef{
		{UID: uids[0], Claim: claim, Own: true, Device: "admin", Admin: true},
		{UID: uids[0], Claim: claim, Own: true, Device: "remade", ID: 101, FormerIDs: []int{100}},
		{UID: uids[0], Claim: claim, Own: true, Device: "static", Static: true},
	}, refs)
}

// idleGPU is a GPU without partitions.
type idleGPU struct {
	*fake.Backend
	health device.Health
	mode   device.Mode
}

func (*idleGPU) List(context.Context) (device.Listing, error) {
	return device.Listing{Cards: []device.Address{gpu}}, nil
}

func (g *idleGPU) Check(context.Context, device.Address, v1alpha1.Config) (device.Health, error) {
	return g.health, nil
}

func (g *idleGPU) Observe(context.Context, device.Address) (device.Observation, error) {
	return device.Observation{Mode: g.mode}, nil
}

func (g *idleGPU) SetMode(_ context.Context, _ device.Address, mode device.Mode) error {
	g.mode = mode
	return nil
}

func (*idleGPU) WhenIdle(_ device.Address, done func()) { done() }

func TestAlarm(t *testing.T) {
	faultsAt := func(odometer uint64) []device.Fault {
		_, host := releasedNode(t)
		monitor := health.NewMonitor(&idleGPU{health: device.Health{ResetDetectionCounter: odometer}}, host)
		found, err := monitor.Check(t.Context(), device.Card{Address: gpu, Chips: []device.Chip{{Name: gpu.Name}}}, v1alpha1.Config{})
		require.NoError(t, err)
		return found.Faults
	}
	require.Equal(t, []device.Fault{{Chip: "gpu-0", Code: "xid-79", Message: "XID 79"}}, faultsAt(1000))
	require.Empty(t, faultsAt(999), "a lower reading than the stored one means a reset")
}

func TestModeThatWasFound(t *testing.T) {
	_, host := releasedNode(t)
	require.NoError(t, os.Remove(filepath.Join(host.PluginDir, "journal")))
	backend := &idleGPU{mode: nvidia.PartitionedMode}
	require.NoError(t, claims.New(claims.Options{Host: host, Backend: backend}).CleanUp(t.Context()))
	require.Equal(t, nvidia.WholeMode, backend.mode)
}

func TestPauseMarks(t *testing.T) {
	_, host := releasedNode(t)
	pool := worker.NewPool(worker.Options{Host: host})
	defer pool.Close()
	_, err := pool.Observe(t.Context(), gpu)
	require.ErrorContains(t, err, "the node's labels ask")
	require.NoError(t, worker.SetPausedByLabel(host, false))
	_, err = pool.Observe(t.Context(), gpu)
	require.ErrorContains(t, err, "kerf resume")
}
