package recovery

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// usageOf is what the kubelet says while a pod has a claim's CDI ids.
func usageOf(claim *resourceapi.ResourceClaim, ids []string) (usage kubelet.Usage) {
	name := types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
	for _, id := range ids {
		usage.Claims = append(usage.Claims, kubelet.HeldDevice{Claim: name, CDIID: id})
	}
	return usage
}

func loseAllFiles(t *testing.T, n *claimstest.Node) {
	n.LoseJournal()
	require.NoError(t, os.RemoveAll(n.Options.CDIDir))
}

func TestRunningPodsDeviceIsAdopted(t *testing.T) {
	claimstest.Run(t, func(t *testing.T, n *claimstest.Node) {
		owner, admin := claimstest.Claim("owner", claimstest.Small), claimstest.AdminClaim("admin", claimstest.Small)
		ownerIDs := n.MustPrepare(owner)
		adminIDs := n.MustPrepare(admin)
		loseAllFiles(t, n)
		api := kubefake.NewSimpleClientset(owner, admin).ResourceV1()
		require.NoError(t, AdoptRunning(n.Ctx, n, api, usageOf(owner, ownerIDs)))
		require.NoError(t, AdoptRunning(n.Ctx, n, api, usageOf(admin, adminIDs)))

		kinds := map[string]journal.Kind{}
		for _, record := range n.MustRecords() {
			kinds[record.Claim.Name] = record.Kind()
		}
		require.Equal(t, map[string]journal.Kind{"owner": journal.DynamicPartition, "admin": journal.AdminAccess}, kinds)
		require.Empty(t, n.Sweep().Foreign)
		require.Equal(t, []string{claimstest.Small}, n.Resolve(ownerIDs))
		followed, err := n.NamedClaims()
		require.NoError(t, err)
		require.Len(t, followed, 2)
	})
}

func TestRunningPodsShareIsAdoptedWithItsLimits(t *testing.T) {
	claimstest.Run(t, func(t *testing.T, n *claimstest.Node) {
		n.OfferTwins()
		claim := claimstest.ShareClaim("a", 100, claimstest.SharedLarge, claimstest.SharedLarge)
		ids := n.MustPrepare(claim)
		limited := n.Hardware.Limited()
		loseAllFiles(t, n)

		otherShares := claimstest.WithShares(claim.DeepCopy(), 100)
		require.NoError(t, AdoptRunning(n.Ctx, n, kubefake.NewSimpleClientset(otherShares).ResourceV1(), usageOf(claim, ids)))
		require.Empty(t, n.MustRecords())

		require.NoError(t, AdoptRunning(n.Ctx, n, kubefake.NewSimpleClientset(claim).ResourceV1(), usageOf(claim, ids)))
		require.Empty(t, n.Sweep().Foreign)
		require.Equal(t, limited, n.Hardware.Limited())
		require.Equal(t, []string{claimstest.Large, claimstest.Large}, n.Resolve(ids))
	})
}

func TestDeviceThatTheClaimDoesNotConfirmIsNotAdopted(t *testing.T) {
	claimstest.Run(t, func(t *testing.T, n *claimstest.Node) {
		claim := claimstest.Claim("a", claimstest.Small)
		usage := usageOf(claim, n.MustPrepare(claim))
		loseAllFiles(t, n)
		for name, stored := range map[string]*resourceapi.ResourceClaim{
			"deleted":     claimstest.Claim("other", claimstest.Small),
			"re-created":  claimstest.Claim("a", claimstest.Small),
			"deallocated": claimstest.Reallocated(claim),
			"reallocated": claimstest.Reallocated(claim, claimstest.Large),
		} {
			require.NoError(t, AdoptRunning(n.Ctx, n, kubefake.NewSimpleClientset(stored).ResourceV1(), usage))
			require.Empty(t, n.MustRecords(), name)
		}
	})
}

func TestAnswerFromBeforeAnUnprepareAdoptsNothing(t *testing.T) {
	claimstest.Run(t, func(t *testing.T, n *claimstest.Node) {
		claim := claimstest.Claim("a", claimstest.Small)
		usage := usageOf(claim, n.MustPrepare(claim))
		n.MustUnprepare(claim)
		require.NoError(t, AdoptRunning(n.Ctx, n, kubefake.NewSimpleClientset(claim).ResourceV1(), usage))
		n.RequireClean()
	})
}
