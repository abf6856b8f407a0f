package claims_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/claimstest"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/util/parallel"
)

// runShared is run on a node whose devices have twins. sharedWhole has 4096 MiB, and sharedLarge 2048.
func runShared(t *testing.T, test func(t *testing.T, n *node)) {
	t.Helper()
	run(t, func(t *testing.T, n *node) {
		n.OfferTwins()
		test(t, n)
	})
}

func firstResult(claim *resourceapi.ResourceClaim) *resourceapi.DeviceRequestAllocationResult {
	return &claim.Status.Allocation.Devices.Results[0]
}

func consuming(claim *resourceapi.ResourceClaim, name resourceapi.QualifiedName, amount string) *resourceapi.ResourceClaim {
	firstResult(claim).ConsumedCapacity[name] = resource.MustParse(amount)
	return claim
}

// requireLimited fails unless the limits in force are those of these claims, with one for each mention.
func requireLimited(t *testing.T, n *node, claims ...*resourceapi.ResourceClaim) {
	t.Helper()
	var want, got []types.UID
	for _, claim := range claims {
		want = append(want, claim.UID)
	}
	for _, partition := range n.Hardware.Limited() {
		got = append(got, partition.Claim)
	}
	require.ElementsMatch(t, want, got, "the claims whose limits are in force")
}

func twinOf(n *node, name string) *device.AllocatableDevice {
	for i, dev := range n.Cards[0].Devices {
		if dev.DeviceName == name {
			return &n.Cards[0].Devices[i]
		}
	}
	return nil
}

func TestShareHasTheAmountsThatTheSchedulerCounted(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := consuming(shareClaim("a", 300, sharedWhole), v1alpha1.CapacityCompute, "20")
		shareID := *firstResult(claim).ShareID
		devices, err := n.Prepare(n.Ctx, claim)
		require.NoError(t, err)
		require.Equal(t, &shareID, devices[0].ShareID)
		require.Equal(t, []string{"k8s." + fake.Driver + "/claim=" + string(claim.UID) + "-" + sharedWhole + "_" + string(shareID)},
			devices[0].CDIDeviceIDs)

		limited := n.Hardware.Limited()[0]
		enforcement := twinOf(n, sharedWhole).Enforcement
		require.Equal(t, device.Share{ID: shareID, Memory: 300 * device.MiB, Compute: 20, Count: 1, Enforcement: enforcement}, limited.Share)
		require.Equal(t, []device.Peer{{DeviceName: sharedWhole, Card: n.Cards[0].Address, Memory: 300 * device.MiB}}, limited.Peers)
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestSharedPartitionLivesFromItsFirstShareToItsLast(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		creates := countCalls(n, "Create", nil)
		first, second, neighbour := shareClaim("a", 1024, sharedLarge), shareClaim("b", 1024, sharedLarge), newClaim("c", overSmall)
		firstIDs, secondIDs := n.MustPrepare(first), n.MustPrepare(second)
		require.EqualValues(t, 1, creates.Load())
		n.MustPrepare(neighbour) // which fits only if the twin's counters are charged once
		n.MustUnprepare(neighbour)

		n.MustUnprepare(first)
		require.Empty(t, n.Resolve(firstIDs))
		require.Equal(t, []string{large}, n.Resolve(secondIDs))
		require.Equal(t, []string{large}, n.Hardware.Partitions())
		require.Empty(t, n.Sweep().Foreign)
		requireLimited(t, n, second)

		n.MustUnprepare(second)
		n.RequireClean()
	})
}

func TestSharesThatComeAndGoTogetherLeaveNothing(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		all := []*resourceapi.ResourceClaim{shareClaim("a", 1, sharedLarge), shareClaim("b", 1, sharedLarge), shareClaim("c", 1, sharedLarge)}
		require.NoError(t, parallel.Each(all, func(_ int, claim *resourceapi.ResourceClaim) error {
			for range 10 {
				devices, err := n.Prepare(n.Ctx, claim)
				if err != nil {
					return err
				}
				if len(n.Hardware.Partitions()) != 1 || len(devices) != 1 {
					return errors.New("a prepared share has no partition")
				}
				if err := n.Unprepare(n.Ctx, claim.UID); err != nil {
					return err
				}
			}
			return nil
		}))
		n.RequireClean()
	})
}

func TestChipMovesBetweenWholePartitionedAndShared(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		for _, step := range []struct {
			claim *resourceapi.ResourceClaim
			mode  device.Mode
		}{
			{newClaim("a", small), fake.SlicedMode},
			{shareClaim("b", 1, sharedWhole), fake.WholeMode},
			{shareClaim("c", 1, sharedLarge), fake.SlicedMode},
			{newClaim("d", whole), fake.WholeMode},
		} {
			n.MustPrepare(step.claim)
			require.Equal(t, step.mode, n.Hardware.Mode(0), step.claim.Name)
			n.MustUnprepare(step.claim)
			n.RequireClean()
		}
	})
}

func TestPrepareRefusesWhatConflictsWithAShare(t *testing.T) {
	for name, test := range map[string]struct {
		first, second *resourceapi.ResourceClaim
		message       string
	}{
		"memory": {
			shareClaim("first", 3072, sharedWhole), shareClaim("second", 1025, sharedWhole),
			"needs 1025Mi of the capacity memory, but only 1Gi is left beside the shares of default/first",
		},
		"compute": {
			consuming(shareClaim("first", 1, sharedWhole), v1alpha1.CapacityCompute, "60"),
			consuming(shareClaim("second", 1, sharedWhole), v1alpha1.CapacityCompute, "41"),
			"needs 41 of the capacity compute, but only 40 is left",
		},
		"number of shares": {
			consuming(shareClaim("first", 1, sharedLarge), v1alpha1.CapacityShares, "3"), shareClaim("second", 1, sharedLarge),
			"needs 1 of the capacity shares, but only 0 is left",
		},
		"whole chip beside a share":         {shareClaim("first", 1, sharedWhole), newClaim("second", whole), "no room"},
		"share beside the whole chip":       {newClaim("first", whole), shareClaim("second", 1, sharedWhole), "no room"},
		"partition beside a share":          {shareClaim("first", 1, sharedWhole), newClaim("second", small), "no room"},
		"share beside a partition":          {newClaim("first", small), shareClaim("second", 1, sharedWhole), "no room"},
		"partition beside its twin":         {shareClaim("first", 1, sharedLarge), newClaim("second", large), "no room"},
		"twin beside its partition":         {newClaim("first", large), shareClaim("second", 1, sharedLarge), "no room"},
		"twins that overlap":                {shareClaim("first", 1, sharedLarge), shareClaim("second", 1, sharedWhole), "no room"},
		"share of a twin that is had whole": {newClaim("first", sharedWhole), shareClaim("second", 1, sharedWhole), "no room"},
	} {
		t.Run(name, func(t *testing.T) {
			runShared(t, func(t *testing.T, n *node) {
				ids := n.MustPrepare(test.first)
				partitions, limited := n.Hardware.Partitions(), n.Hardware.Limited()
				require.ErrorContains(t, n.PrepareError(test.second), test.message)
				require.True(t, n.TakeSuspectedClaims().Has(test.first.UID))
				require.Len(t, n.Resolve(ids), 1)
				require.Equal(t, partitions, n.Hardware.Partitions())
				require.Equal(t, limited, n.Hardware.Limited())

				n.MustUnprepare(test.first)
				n.MustPrepare(test.second)
			})
		})
	}
}

func TestShareWithoutUsableAmountsIsRefused(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		require.ErrorContains(t, n.PrepareError(shareClaim("a", 0, sharedWhole)), "consumedCapacity")
		badID := shareClaim("b", 1, sharedWhole)
		firstResult(badID).ShareID = new(types.UID("../x"))
		require.ErrorContains(t, n.PrepareError(badID), "is not a share's ID")
		n.RequireClean()
	})
}

func TestPreparedShareOutlivesAShrunkenTwin(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := shareClaim("a", 4096, sharedWhole)
		n.MustPrepare(claim)
		twinOf(n, sharedWhole).Capacity[device.Memory] = 1024 * device.MiB
		n.Reboot()
		require.Len(t, n.Resolve(n.MustPrepare(claim)), 1)
		n.MustUnprepare(claim)
		require.ErrorContains(t, n.PrepareError(claim), "has become smaller")
	})
}

func TestTwoRequestsOfOneClaimGetTwoSharesOfOneTwin(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := consuming(shareClaim("a", 512, sharedLarge, sharedLarge), v1alpha1.CapacityMemory, "1Gi")
		ids := n.MustPrepare(claim)
		require.Equal(t, []string{large, large}, n.Resolve(ids))
		require.NotEqual(t, ids[0], ids[1])
		require.Equal(t, ids, n.MustPrepare(claim), "the claim's second pod")
		requireLimited(t, n, claim, claim)
		for _, partition := range n.Hardware.Limited() {
			require.Equal(t, []device.Peer{{DeviceName: sharedLarge, Card: partition.Card, Memory: partition.Share.Memory}}, partition.Peers)
		}
		n.MustUnprepare(claim)
		n.RequireClean()

		require.ErrorContains(t, n.PrepareError(shareClaim("b", 1025, sharedLarge, sharedLarge)), "capacity memory")
		n.RequireClean()
	})
}

func TestSharesOfOneRequestArePeers(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := shareClaim("a", 8, "chip-1-shared", sharedWhole)
		claim.Status.Allocation.Devices.Results[1].Request = firstResult(claim).Request
		n.MustPrepare(claim)
		requireLimited(t, n, claim, claim)
		for _, partition := range n.Hardware.Limited() {
			require.Equal(t, []device.Peer{
				{DeviceName: sharedWhole, Card: n.Cards[0].Address, Memory: 8 * device.MiB},
				{DeviceName: "chip-1-shared", Card: n.Cards[1].Address, Memory: 8 * device.MiB},
			}, partition.Peers)
		}
	})
}

func TestAdminAccessToATwinTakesNoShare(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		share := shareClaim("a", 2048, sharedLarge)
		viaTwin, direct := claimstest.WithShares(adminClaim("b", sharedLarge), 2048), adminClaim("c", large)
		n.MustPrepare(share)
		ids := append(n.MustPrepare(viaTwin), n.MustPrepare(direct)...)
		require.Equal(t, []string{large, large}, n.Resolve(ids))
		n.Sweep()
		requireLimited(t, n, share)

		n.MustUnprepare(share)
		n.Sweep()
		require.Empty(t, n.Hardware.Partitions())
		require.Empty(t, n.Resolve(ids))
	})
}

func TestConfigWithLimitsGoesTheWayOfAShare(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		acceptConfigs(n)
		n.Hardware.Fail("ApplyConfig", errBroken)
		claim := withConfig(newClaim("a", small, large), resourceapi.AllocationConfigSourceClaim, device.LimitsPrefix+"half")
		n.MustPrepare(claim)
		limited := n.Hardware.Limited()
		requireLimited(t, n, claim, claim)
		require.Len(t, limited[0].Peers, 2)

		n.LoseJournal()
		require.NoError(t, n.AdoptFromCDIFiles(n.Ctx))
		n.Sweep()
		require.Equal(t, limited, n.Hardware.Limited())
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestSharesSurviveALostJournal(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		leaving, staying := shareClaim("a", 1, sharedLarge), consuming(shareClaim("b", 2000, sharedLarge), v1alpha1.CapacityCompute, "30")
		n.MustPrepare(staying)
		limited := n.Hardware.Limited()
		n.MustPrepare(leaving)
		n.LoseJournal()
		twinOf(n, sharedLarge).Enforcement.Memory = v1alpha1.MechanismCgroup

		// All this comes before the staying claim is adopted.
		require.Empty(t, n.Sweep().Foreign)
		n.MustUnprepare(leaving)
		require.ErrorContains(t, n.PrepareError(shareClaim("c", 49, sharedLarge)), "beside the shares of default/b")
		require.Equal(t, []string{large}, n.Hardware.Partitions())
		require.Equal(t, limited, n.Hardware.Limited())

		require.NoError(t, n.AdoptFromCDIFiles(n.Ctx))
		require.Equal(t, limited[0], n.MustRecords()[0].Partition)
		n.MustUnprepare(staying)
		n.RequireClean()
	})
}

func TestShareSurvivesDamageToOneRecordOfItsClaim(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		leaving, staying := shareClaim("a", 1, sharedLarge), shareClaim("b", 1, sharedLarge, "chip-1-shared")
		n.MustPrepare(staying)
		n.DamageRecord(sharedLarge)

		// All this comes before the share is adopted.
		require.Empty(t, n.Sweep().Foreign)
		n.MustPrepare(leaving)
		n.MustUnprepare(leaving)
		require.Equal(t, []string{large}, n.Hardware.Partitions())
		requireLimited(t, n, staying, staying)

		n.MustUnprepare(staying)
		n.RequireClean()
	})
}

func TestEnforcementChangesOnlyWithAReboot(t *testing.T) {
	for _, twin := range []string{sharedWhole, sharedLarge} {
		t.Run(twin, func(t *testing.T) {
			runShared(t, func(t *testing.T, n *node) {
				first, second := shareClaim("a", 1, twin), shareClaim("b", 1, twin)
				ids := append(n.MustPrepare(first), n.MustPrepare(second)...)
				requireMechanism := func(want v1alpha1.Mechanism) {
					n.MustPrepare(first)
					require.Empty(t, n.Sweep().Broken)
					require.Len(t, n.Resolve(ids), 2)
					requireLimited(t, n, first, second)
					for _, partition := range n.Hardware.Limited() {
						require.Equal(t, want, partition.Share.Enforcement.Memory)
					}
				}
				twinOf(n, twin).Enforcement.Memory = v1alpha1.MechanismCgroup
				n.Restart()
				requireMechanism(v1alpha1.MechanismMPS)
				n.Reboot()
				requireMechanism(v1alpha1.MechanismCgroup)
				require.Empty(t, n.Warnings())
			})
		})
	}
}

func TestShareWaitsForDiscoveryAfterAReboot(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := shareClaim("a", 1, sharedLarge)
		ids := n.MustPrepare(claim)
		found, discovered := fake.SharedCard(0), false
		for i := range found.Devices {
			found.Devices[i].Enforcement.Memory = v1alpha1.MechanismCgroup
		}
		n.Options.Discovered = func() (claims.Catalog, bool) { return inventory.Inventory{Cards: []device.Card{found}}, discovered }
		n.Reboot()
		require.ErrorContains(t, n.PrepareError(claim), "has not found out yet")
		require.Empty(t, n.Sweep().Broken)
		require.Empty(t, n.Resolve(ids))

		discovered = true
		n.Sweep()
		require.Equal(t, []string{large}, n.Resolve(ids))
		require.Equal(t, v1alpha1.MechanismCgroup, n.Hardware.Limited()[0].Share.Enforcement.Memory)
	})
}

func TestEachShareOfALostPartitionIsToldAndRepaired(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		first, second := shareClaim("a", 1, sharedLarge), shareClaim("b", 1, sharedLarge)
		ids := append(n.MustPrepare(first), n.MustPrepare(second)...)
		n.Hardware.Reset(0)
		require.Empty(t, n.Sweep().Broken)
		require.ElementsMatch(t, []string{"a PartitionLost", "b PartitionLost"}, n.Warnings())
		require.Equal(t, []string{large, large}, n.Resolve(ids))
		requireLimited(t, n, first, second)
	})
}

func TestFailedShareLeavesItsSiblingAndTaintsNothing(t *testing.T) {
	for _, method := range []string{"SyncLimits", "Edits"} {
		t.Run(method, func(t *testing.T) {
			runShared(t, func(t *testing.T, n *node) {
				sibling := shareClaim("a", 1, sharedLarge)
				ids := n.MustPrepare(sibling)
				n.Hardware.Fail(method, errBroken)
				require.ErrorIs(t, n.PrepareError(shareClaim("b", 1, sharedLarge)), errBroken)
				state := n.Sweep()
				require.Empty(t, state.Failing)
				require.Empty(t, state.Stuck)

				n.Hardware.Intercept(nil)
				n.Sweep()
				require.Len(t, n.MustRecords(), 1)
				require.Equal(t, []string{large}, n.Resolve(ids))
				requireLimited(t, n, sibling)
			})
		})
	}
}

func TestPodEndsAlthoughItsLimitsCannotBeLifted(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := shareClaim("a", 1, sharedWhole, sharedWhole)
		n.MustPrepare(claim)
		n.Hardware.Fail("SyncLimits", errBroken)
		n.MustUnprepare(claim)
		require.Len(t, n.Sweep().Stuck, 1)
		require.ErrorContains(t, n.PrepareError(newClaim("b", whole)), "no room")

		n.Hardware.Intercept(nil)
		require.NoError(t, n.CleanUp(n.Ctx))
		n.RequireClean()
	})
}

func TestSweepSyncsLimitsOnceAndLiftsThoseWithoutAClaim(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		n.MustPrepare(shareClaim("a", 1, sharedWhole))
		n.MustPrepare(shareClaim("b", 1, sharedWhole))
		syncs := 0
		n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
			if call.Method == "SyncLimits" && call.Card == n.Cards[0].Address {
				syncs++
			}
			return nil
		})
		n.Sweep()
		require.Equal(t, 1, syncs)

		n.LoseJournal()
		require.NoError(t, os.RemoveAll(n.Options.CDIDir))
		_, err := n.ReconcileRecords(n.Ctx, n.Cards[0])
		require.NoError(t, err)
		require.Len(t, n.Hardware.Limited(), 2, "the kubelet has not said yet which claims run")
		n.Sweep()
		n.RequireClean()
	})
}

func TestNamedClaimGetsANewShareUnderItsOldID(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim, sibling := shareClaim("a", 1024, sharedLarge), shareClaim("b", 1024, sharedLarge)
		ids := n.MustPrepare(claim)
		n.MustPrepare(sibling)
		require.NoError(t, n.Follow(reallocated(claim)))
		require.NoError(t, n.Follow(reallocated(sibling)))
		require.Empty(t, n.Resolve(ids))
		require.Empty(t, n.Sweep().Foreign)
		requireLimited(t, n, claim, sibling)
		require.ErrorContains(t, n.PrepareError(shareClaim("c", 1, sharedLarge)), "capacity memory")

		require.NoError(t, n.Follow(claimstest.WithShares(reallocated(claim, sharedLarge), 1024)))
		require.Equal(t, []string{large}, n.Resolve(ids))
		requireLimited(t, n, claim, claim, sibling)

		n.MustUnprepare(claim)
		require.Equal(t, []string{large}, n.Hardware.Partitions(), "a share on hold keeps the partition")
		n.MustUnprepare(sibling)
		n.RequireClean()
	})
}

func TestNewShareOfAClaimReplacesItsOutdatedOne(t *testing.T) {
	runShared(t, func(t *testing.T, n *node) {
		claim := shareClaim("a", 4096, sharedWhole)
		oldIDs := n.MustPrepare(claim)
		n.MustPrepare(claimstest.WithShares(reallocated(claim, sharedWhole), 4096))
		require.Empty(t, n.Resolve(oldIDs))
		requireLimited(t, n, claim)
	})
}

func TestPrepareNamesNoClaimOfAnotherNamespace(t *testing.T) {
	for name, newcomer := range map[string]*resourceapi.ResourceClaim{
		"a share": shareClaim("second", 1025, sharedWhole), "a partition": newClaim("second", small),
	} {
		t.Run(name, func(t *testing.T) {
			runShared(t, func(t *testing.T, n *node) {
				rival := shareClaim("rival", 3072, sharedWhole)
				rival.Namespace = "rivals"
				n.MustPrepare(rival)
				err := n.PrepareError(newcomer)
				require.ErrorContains(t, err, "of another namespace")
				require.NotContains(t, err.Error(), "rival")
			})
		})
	}
}
