package retire

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/node/taint"
)

const (
	schedulerDelay = 15 * time.Second
	relistInterval = time.Minute
	retiring       = "chip-0-2s-0"
)

// fixture is a node of one card, whose configuration has just disallowed the profile 2s.
type fixture struct {
	*Retirer
	t         *testing.T
	api       *nodetest.APIServer
	config    *nodetest.Config
	inJournal sets.Set[string]
}

func runWithFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, api: nodetest.NewAPIServer(t), config: nodetest.NewConfig(), inJournal: sets.New[string]()}
		f.Retirer = New(Options{
			Client: f.api, Driver: fake.Driver, NodeName: nodetest.NodeName,
			Catalog: inventory.OpenCatalog(t.TempDir()), Backend: fake.New(1), Config: f.config.Get,
			AllocatedDevices: func() (sets.Set[string], error) { return f.inJournal, nil },
			SchedulerDelay:   schedulerDelay, RelistInterval: relistInterval,
		})
		require.NoError(t, f.Catalog.Refresh(t.Context(), f.Backend, *f.Config()))
		f.config.Set(v1alpha1.Rule{Settings: v1alpha1.Settings{Profiles: []string{"1s"}}})
		require.NoError(t, f.Catalog.Refresh(t.Context(), f.Backend, *f.Config()))
		test(t, f)
	})
}

// storeSlices replaces the stored slices with ones in which the retiring devices have these taints.
func (f *fixture) storeSlices(taints ...resourceapi.DeviceTaint) {
	pool := publish.Partitionable(f.Catalog.Snapshot().Cards, taint.ByDevice{retiring: taints, "chip-0-2s-2": taints})
	api := f.api.ResourceV1().ResourceSlices()
	for _, slice := range f.api.Slices() {
		require.NoError(f.t, api.Delete(f.t.Context(), slice.Name, metav1.DeleteOptions{}))
	}
	for _, slice := range publish.Objects(fake.Driver, nodetest.NodeName, pool) {
		_, err := api.Create(f.t.Context(), slice, metav1.CreateOptions{})
		require.NoError(f.t, err)
	}
	f.api.TakeRequests()
}

// retiredAfter syncs after a while, and reports whether the device has then left the catalog.
func (f *fixture) retiredAfter(wait time.Duration) bool {
	time.Sleep(wait)
	committed, err := f.Sync(f.t.Context())
	require.NoError(f.t, err)
	_, _, published := f.Catalog.Find(retiring)
	require.Equal(f.t, committed, !published)
	return committed
}

func TestDeviceRetiresAfterEachStepInTurn(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.storeSlices()
		f.inJournal.Insert(retiring)
		require.False(t, f.retiredAfter(time.Hour), "the journal has the device")
		require.Empty(t, f.api.TakeRequests())

		f.inJournal.Delete(retiring)
		require.False(t, f.retiredAfter(0))
		require.False(t, f.retiredAfter(time.Hour), "the taint is not stored")

		f.storeSlices(resourceapi.DeviceTaint{Key: v1alpha1.TaintWithheld})
		require.False(t, f.retiredAfter(0))
		require.False(t, f.retiredAfter(schedulerDelay-time.Second), "the scheduler may not have seen the taint")

		f.api.PutClaim(nodetest.Claim("late", retiring))
		require.False(t, f.retiredAfter(time.Second), "a claim has the device")
		require.Equal(t, []string{"list resourceslices", "list resourceclaims"}, f.api.TakeRequests())

		f.api.PutClaim(nodetest.Claim("late", "chip-0-1s-0"))
		require.False(t, f.retiredAfter(relistInterval-time.Second), "the claims were listed a moment ago")
		require.True(t, f.retiredAfter(time.Second))
	})
}

// In the tests below no slice is stored, which counts as leaving the devices out.

func TestClaimOnAnotherNodeDoesNotDelayRetirement(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		claim := nodetest.Claim("elsewhere", retiring)
		claim.Status.Allocation.Devices.Results[0].Pool = "other"
		f.api.PutClaim(claim)
		require.False(t, f.retiredAfter(0))
		require.True(t, f.retiredAfter(schedulerDelay))
	})
}

func TestDeviceStaysIfTheClaimsCannotBeListed(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		require.False(t, f.retiredAfter(0))
		f.api.Fail("list resourceclaims")
		time.Sleep(schedulerDelay)
		_, err := f.Sync(t.Context())
		require.Error(t, err)
		require.NotEmpty(t, f.Catalog.Snapshot().Retiring)
	})
}

func TestDeviceStaysIfItIsAllowedAgain(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		require.False(t, f.retiredAfter(0))
		f.config.Set()
		require.False(t, f.retiredAfter(schedulerDelay))
		require.Empty(t, f.Catalog.Snapshot().Retiring)
	})
}
