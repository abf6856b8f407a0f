package claims_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

func TestClaimOfOnePodIsNotFollowed(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		named, owned := newClaim("named", small), newClaim("owned", large)
		owned.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Controller: new(true)}}
		n.MustPrepare(named)
		n.MustPrepare(owned)
		followed, err := n.NamedClaims()
		require.NoError(t, err)
		require.Equal(t, []journal.Claim{{UID: named.UID, Namespace: "default", Name: "named"}}, followed)
	})
}

func TestDeallocatedClaimsDeviceIsHeld(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("named", small)
		ids := n.MustPrepare(claim)
		require.NoError(t, n.Follow(reallocated(claim)))
		n.Sweep()
		require.Empty(t, n.Resolve(ids), "no new container may get the device")
		require.Equal(t, []string{small}, n.Hardware.Partitions(), "the old container may still run")
		require.ErrorContains(t, n.CheckIdle(n.Ctx), "default/named")
		require.ErrorContains(t, n.PrepareError(newClaim("other", small)), "of claim default/named")

		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestOldIDsLeadToTheNewDevices(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("named", small, large)
		ids := n.MustPrepare(claim)
		require.NoError(t, n.Follow(reallocated(claim)))
		require.NoError(t, n.Follow(reallocated(claim, elsewhere, large)))
		n.Sweep()
		require.Equal(t, []string{elsewhere, large}, n.Resolve(ids))
		require.Equal(t, []string{small, large, elsewhere}, n.Hardware.Partitions())

		n.LoseJournal()
		require.NoError(t, n.AdoptFromCDIFiles(n.Ctx))
		n.Sweep()
		require.Equal(t, []string{elsewhere, large}, n.Resolve(ids), "adoption keeps the aliases")
	})
}

func TestClaimIsFollowedAfterDamageToTheJournal(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, *node){
		"lost and adopted":    func(t *testing.T, n *node) { n.LoseJournal(); require.NoError(t, n.AdoptFromCDIFiles(n.Ctx)) },
		"one record adopted":  func(t *testing.T, n *node) { n.DamageRecord(small); require.NoError(t, n.AdoptFromCDIFiles(n.Ctx)) },
		"one not yet adopted": func(_ *testing.T, n *node) { n.DamageRecord(small) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				claim := newClaim("named", small, large)
				ids := n.MustPrepare(claim)
				damage(t, n)
				require.NoError(t, n.Follow(reallocated(claim)))
				require.Empty(t, n.Resolve(ids))
				require.Empty(t, n.Sweep().Foreign)
				require.NoError(t, n.Follow(reallocated(claim, elsewhere, large)))
				require.Equal(t, []string{elsewhere, large}, n.Resolve(ids))
				n.MustUnprepare(claim)
				n.RequireClean()
			})
		})
	}
}

func TestClaimThatGetsItsDeviceAgainKeepsThePartition(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("named", small)
		ids := n.MustPrepare(claim)
		destroys := countCalls(n, "Destroy", nil)
		require.NoError(t, n.Follow(reallocated(claim)))
		require.NoError(t, n.Follow(claim))
		n.Sweep()
		require.False(t, n.MustRecords()[0].OnHold())
		require.Equal(t, []string{small}, n.Resolve(ids))
		require.Zero(t, destroys.Load())
	})
}

func TestDevicesThatDoNotPairUpAreRefused(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("named", small, large)
		ids := n.MustPrepare(claim)
		require.NoError(t, n.Follow(reallocated(claim)))
		require.ErrorContains(t, n.Follow(reallocated(claim, large, elsewhere)), "delete the claim's pods", "a device changes its request")
		require.ErrorContains(t, n.Follow(reallocated(claim, elsewhere)), "delete the claim's pods", "there are fewer devices")
		require.Empty(t, n.Resolve(ids))
	})
}

func TestDeviceThatTheNextPodMayHaveIsNotHeld(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("named", small)
		ids := n.MustPrepare(claim)
		// The claim is allocated again between Kerf's two requests.
		api, requests := kubefake.NewSimpleClientset(reallocated(claim, large)), 0
		api.PrependReactor("get", "resourceclaims", func(clienttesting.Action) (bool, runtime.Object, error) {
			requests++
			return requests == 1, reallocated(claim), nil
		})
		_, err := n.FollowAllocation(n.Ctx, api.ResourceV1(), reallocated(claim))
		require.NoError(t, err)
		n.Sweep()
		require.Equal(t, []string{small}, n.Resolve(ids))
		require.True(t, n.TakeSuspectedClaims().Has(claim.UID))
	})
}
