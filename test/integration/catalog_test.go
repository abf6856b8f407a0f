package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/test/rig"
	"github.com/kerf-dra/kerf/test/sim"
)

// restartedCatalog returns the catalog of a Kerf that has just started with these settings.
func restartedCatalog(t *testing.T, r *rig.Rig, settings v1alpha1.Settings) *inventory.Catalog {
	catalog := inventory.OpenCatalog(r.Host.PluginDir)
	require.NoError(t, catalog.Refresh(r.Ctx, r.Backend, v1alpha1.Config{Rules: []v1alpha1.Rule{{Settings: settings}}}))
	return catalog
}

func TestOtherCountersRetireTheWholeChip(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3")
	restartedCatalog(t, r, v1alpha1.Settings{})
	require.Len(t, restartedCatalog(t, r, v1alpha1.Settings{MixTemplates: new(false)}).Snapshot().Retiring[r.Inventory.Cards[0].ID], 7)
}

func TestCardThatDoesNotAnswerKeepsItsDevices(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, v vendor) {
		r := rig.New(t, v.hardware)
		restartedCatalog(t, r, v1alpha1.Settings{})
		require.NoError(t, r.Inject(sim.Fault{Chip: v.chip, Effect: sim.Fail}))
		after := restartedCatalog(t, r, v1alpha1.Settings{}).Snapshot()
		require.Len(t, after.Problems, 1)
		require.Equal(t, r.Inventory.Cards, after.Cards)
		require.Empty(t, after.Retiring)
	})
}

func TestBrokenCardGoesByItsChipsName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910b3:2")
	catalog := restartedCatalog(t, r, v1alpha1.Settings{})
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
		restartedCatalog(t, r, v1alpha1.Settings{})
		require.NoError(t, r.SetLost(v.chip, true))
		ignore := v1alpha1.Rule{Match: v1alpha1.Match{Chips: []string{v.chip}}, Settings: v1alpha1.Settings{Ignore: new(true)}}
		config := v1alpha1.Config{Rules: []v1alpha1.Rule{ignore}}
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
