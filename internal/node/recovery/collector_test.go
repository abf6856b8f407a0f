package recovery

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

const (
	grace = claimstest.GracePeriod
	small = claimstest.Small
	large = claimstest.Large
)

// cluster is a node with a collector, and the API server that the collector asks.
type cluster struct {
	*claimstest.Node
	*Collector
	t   *testing.T
	api *kubefake.Clientset
	// apiErr, if set, is the API server's answer to every request.
	apiErr error
	// usage is what the kubelet says.
	usage kubelet.Usage
}

func run(t *testing.T, test func(*testing.T, *cluster)) {
	claimstest.Run(t, func(t *testing.T, n *claimstest.Node) {
		c := &cluster{Node: n, t: t, api: kubefake.NewSimpleClientset()}
		c.api.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return c.apiErr != nil, nil, c.apiErr })
		c.Collector = NewCollector(n, n, c.api.ResourceV1(), grace)
		test(t, c)
	})
}

func (c *cluster) store(claim *resourceapi.ResourceClaim) {
	require.NoError(c.t, c.api.Tracker().Add(claim))
}

// partitionsAfter waits, collects and sweeps, and returns the partitions that are left.
func (c *cluster) partitionsAfter(wait time.Duration) []string {
	c.t.Helper()
	time.Sleep(wait)
	require.NoError(c.t, c.Collect(c.Ctx, c.usage))
	c.Sweep()
	return c.Hardware.Partitions()
}

func (c *cluster) leftovers() []Leftover {
	c.t.Helper()
	require.NoError(c.t, c.Collect(c.Ctx, c.usage))
	found, err := c.Leftovers()
	require.NoError(c.t, err)
	return found
}

// eachEnding runs a test on a claim that has just ended: once deleted, and once put on hold.
func eachEnding(t *testing.T, test func(*testing.T, *cluster)) {
	for name, held := range map[string]bool{"deleted": false, "on hold": true} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, c *cluster) {
				claim := claimstest.Claim("a", small)
				c.MustPrepare(claim)
				if held {
					require.NoError(t, c.Follow(claimstest.Reallocated(claim)))
				}
				test(t, c)
			})
		})
	}
}

func TestEndedClaimIsCollectedAfterTheGracePeriod(t *testing.T) {
	eachEnding(t, func(t *testing.T, c *cluster) {
		require.NotEmpty(t, c.partitionsAfter(2*grace), "the time before the first round does not count")
		require.NotEmpty(t, c.partitionsAfter(grace-time.Second))
		require.Empty(t, c.partitionsAfter(time.Second))
		c.RequireClean()
		require.Equal(t, []string{"a ClaimCollected"}, c.Warnings())
	})
}

func TestEndedShareIsCollectedAndItsSiblingStays(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		const twin = claimstest.SharedLarge
		c.OfferTwins()
		ended, sibling := claimstest.ShareClaim("ended", 1, twin), claimstest.ShareClaim("sibling", 1, twin)
		c.MustPrepare(ended)
		c.MustPrepare(sibling)
		c.store(sibling)
		c.store(claimstest.WithShares(ended.DeepCopy(), 1)) // another share of the same twin does not keep the old one

		leftovers := c.leftovers()
		require.Len(t, leftovers, 1)
		require.ElementsMatch(t, []string{
			"chip-0", "chip-0-1s-2", "chip-0-1s-3", large, "chip-0-shared", "chip-0-1s-2-shared", "chip-0-1s-3-shared", twin,
		}, leftovers[0].Obstructs)

		require.Equal(t, []string{large}, c.partitionsAfter(grace))
		require.Empty(t, c.leftovers())
		require.Len(t, c.Hardware.Limited(), 1)
		require.Equal(t, sibling.UID, c.Hardware.Limited()[0].Claim)
	})
}

func TestRoundWithoutAnAnswerRestartsTheGracePeriod(t *testing.T) {
	eachEnding(t, func(t *testing.T, c *cluster) {
		require.NotEmpty(t, c.partitionsAfter(0))
		c.ResetGracePeriods()
		require.NotEmpty(t, c.partitionsAfter(grace), "the kubelet did not answer")

		claimsResource := resourceapi.Resource("resourceclaims")
		for name, err := range map[string]error{
			"the API server is away": apierrors.NewServiceUnavailable("away"),
			"a proxy says 404":       apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", claimsResource, "a", "", 0, true),
			"the API group is gone":  apierrors.NewNotFound(claimsResource, ""),
		} {
			c.apiErr = err
			require.Error(t, c.Collect(c.Ctx, c.usage), name)
			c.apiErr = nil
			require.NotEmpty(t, c.partitionsAfter(grace), name)
		}
		require.Empty(t, c.partitionsAfter(grace))
	})
}

func TestClaimIsKeptWhileAPodOrTheAPIServerHasIt(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		ofInitContainer, deleted := claimstest.Claim("a", small), claimstest.Claim("b", large)
		c.store(ofInitContainer)
		c.MustPrepare(ofInitContainer)
		c.usage = usageOf(deleted, c.MustPrepare(deleted))
		require.Error(t, c.PrepareError(claimstest.Claim("next", large))) // so the collector asks about b
		for range 3 {
			require.Equal(t, []string{small, large}, c.partitionsAfter(grace))
		}
	})
}

func TestClaimThatIsAllocatedAtTheLastMomentIsKept(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		claim := claimstest.Claim("a", small)
		c.MustPrepare(claim)
		c.partitionsAfter(0)
		requests := 0
		c.api.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			requests++
			return requests > 1, claim, nil
		})
		require.NotEmpty(t, c.partitionsAfter(grace))
		require.Equal(t, 2, requests)
	})
}

func TestHoldLastsWhileTheClaimHasTheDeviceAgain(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		claim := claimstest.Claim("a", small)
		c.MustPrepare(claim)
		require.NoError(t, c.Follow(claimstest.Reallocated(claim)))
		c.store(claim)
		for range 3 {
			require.NotEmpty(t, c.partitionsAfter(grace))
		}
	})
}

func TestReplacedDeviceGoesWithoutAWarning(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		claim := claimstest.Claim("a", small)
		ids := c.MustPrepare(claim)
		moved := claimstest.Reallocated(claim, large)
		c.store(moved)
		require.NoError(t, c.Follow(claimstest.Reallocated(claim)))
		require.NoError(t, c.Follow(moved))
		require.Equal(t, []string{small, large}, c.partitionsAfter(0))
		require.Equal(t, []string{large}, c.partitionsAfter(grace))
		require.Equal(t, []string{large}, c.Resolve(ids))
		require.Empty(t, c.Warnings())
		require.Empty(t, c.leftovers())
	})
}

func TestClaimsKnownOnlyByUIDAreCollected(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		live := claimstest.Claim("live", small)
		c.store(live)
		ids := c.MustPrepare(live)
		c.MustPrepare(claimstest.Claim("gone", large))
		c.DisguiseAsAnotherDrivers()
		require.NoError(t, c.AdoptFromCDIFiles(c.Ctx))

		c.partitionsAfter(0)
		require.Equal(t, []string{small, large}, c.partitionsAfter(grace), "nothing says who created the partitions")
		require.Len(t, c.MustRecords(), 1)
		require.Equal(t, []string{small}, c.Resolve(ids))
	})
}

func TestReleaseOnACardThatIsNoLongerPublishedIsFinished(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		claim := claimstest.Claim("a", small)
		c.MustPrepare(claim)
		c.Hardware.Fail("Observe", device.Lost.Errorf("gone"))
		c.MustUnprepare(claim)
		c.Hardware.Intercept(nil)
		c.Cards = nil
		require.Empty(t, c.partitionsAfter(0))
		c.RequireClean()
	})
}

func TestLeftoverObstructsWhatItOverlaps(t *testing.T) {
	eachEnding(t, func(t *testing.T, c *cluster) {
		found := c.leftovers()
		require.Len(t, found, 1)
		require.False(t, found[0].Misallocated)
		require.ElementsMatch(t, []string{claimstest.Whole, small, claimstest.OverSmall}, found[0].Obstructs)

		c.apiErr = apierrors.NewServiceUnavailable("away")
		require.Error(t, c.Collect(c.Ctx, c.usage))
		still, err := c.Leftovers()
		require.NoError(t, err)
		require.Equal(t, found, still)
	})
}

func TestClaimInUseIsAskedAboutOnlyOnceItIsSuspected(t *testing.T) {
	run(t, func(t *testing.T, c *cluster) {
		claim := claimstest.Claim("a", small)
		c.usage = usageOf(claim, c.MustPrepare(claim))
		c.store(claimstest.Reallocated(claim, large))
		require.Empty(t, c.leftovers())
		require.Empty(t, c.api.Actions())

		require.ErrorContains(t, c.PrepareError(claimstest.Claim("next", small)), "of claim default/a")
		for range 2 {
			found := c.leftovers()
			require.Len(t, found, 1)
			require.True(t, found[0].Misallocated)
		}
	})
}
