package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// restarted returns the catalog of a Kerf that has just started with these settings.
func restarted(t *testing.T, r *rig.Rig, settings v1alpha1.Settings) *inventory.Catalog {
	catalog := inventory.OpenCatalog(r.Host.PluginDir)
	require.NoError(t, catalog.Refresh(r.Ctx, r.Backend, v1alpha1.Config{Rules: []v1alpha1.Rule{{Settings: settings}}}))
	return catalog
}

func TestRemovedDevicesWaitAcrossRestarts(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	id, pinned := r.Inventory.Cards[0].ID, v1alpha1.Settings{MIGMode: v1alpha1.MIGOn}
	require.Empty(t, restarted(t, r, v1alpha1.Settings{}).Snapshot().Retiring)
	restarted(t, r, pinned)
	catalog := restarted(t, r, pinned)
	require.Equal(t, r.Inventory.Cards, catalog.Snapshot().Cards)
	require.Equal(t, map[string][]string{id: {"gpu-0"}}, catalog.Snapshot().Retiring)

	catalog.Commit(r.Ctx, catalog.Snapshot(), []string{id})
	require.Len(t, restarted(t, r, pinned).Snapshot().Cards[0].Devices, 25)
	added := restarted(t, r, v1alpha1.Settings{}).Snapshot()
	require.Len(t, added.Cards[0].Devices, 26, "adding needs no wait")
	require.Empty(t, added.Retiring)
}

func TestOtherCountersRetireTheWholeChip(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	restarted(t, r, v1alpha1.Settings{})
	require.Len(t, restarted(t, r, v1alpha1.Settings{MixTemplates: new(false)}).Snapshot().Retiring[r.Inventory.Cards[0].ID], 7)
}

func TestCardThatDoesNotAnswerKeepsItsShape(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		restarted(t, r, v1alpha1.Settings{})
		require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Effect: sim.Fail}))
		after := restarted(t, r, v1alpha1.Settings{}).Snapshot()
		require.Len(t, after.Problems, 1)
		require.Equal(t, r.Inventory.Cards, after.Cards)
		require.Empty(t, after.Retiring)
	})
}

func TestNewDevicesDoNotWaitForOldOnesToRetire(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80")
	restarted(t, r, v1alpha1.Settings{Profiles: []string{"1g.10gb"}})
	catalog := restarted(t, r, v1alpha1.Settings{Profiles: []string{"2g.20gb"}})
	id := r.Inventory.Cards[0].ID
	for _, name := range []string{small, medium} {
		_, _, published := catalog.Find(name)
		require.True(t, published, name)
	}
	require.Len(t, catalog.Snapshot().Retiring[id], 7)
	require.NotContains(t, catalog.Snapshot().Retiring[id], medium)

	catalog.Commit(r.Ctx, catalog.Snapshot(), []string{id})
	require.Len(t, catalog.Snapshot().Cards[0].Devices, 4)
}

func TestBrokenCardGoesByItsChipsName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3:2")
	catalog := restarted(t, r, v1alpha1.Settings{})
	require.NoError(t, r.SetLost("npu-1", true))
	found, err := catalog.Discover(r.Ctx, r.Backend, v1alpha1.Config{})
	require.NoError(t, err)
	require.Len(t, found.Problems, 1)
	require.Regexp(t, "^npu-1: ", found.Problems[0])
}

func TestBrokenCardCanBeIgnored(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		restarted(t, r, v1alpha1.Settings{})
		require.NoError(t, r.SetLost(v.chip, true))
		config := v1alpha1.Config{Rules: []v1alpha1.Rule{{Match: v1alpha1.Match{Chips: []string{v.chip}}, Settings: v1alpha1.Settings{Ignore: new(true)}}}}
		catalog := inventory.OpenCatalog(r.Host.PluginDir)
		require.NoError(t, catalog.Refresh(r.Ctx, r.Backend, config))
		require.Empty(t, catalog.Snapshot().Problems)
		catalog.Commit(r.Ctx, catalog.Snapshot(), []string{r.Inventory.Cards[0].ID})

		catalog = inventory.OpenCatalog(r.Host.PluginDir)
		require.NoError(t, catalog.Refresh(r.Ctx, r.Backend, config))
		require.Equal(t, r.Inventory.Cards[1:], catalog.Snapshot().Cards)
		require.Empty(t, catalog.Snapshot().Problems, "it is still known after a restart")

		require.NoError(t, catalog.Refresh(r.Ctx, r.Backend, v1alpha1.Config{}))
		require.Len(t, catalog.Snapshot().Problems, 1)
	})
}
