package claims_test

import (
	"context"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

func TestEachDeviceAnswersItsRequest(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small, "nic-0", large)
		claim.Status.Allocation.Devices.Results[1].Driver = "nic.example.com"
		devices, err := n.Prepare(n.Ctx, claim)
		require.NoError(t, err)
		require.Len(t, devices, 2)
		require.Equal(t, large, devices[1].DeviceName)
		require.Equal(t, []string{"r2"}, devices[1].Requests)
		require.Equal(t, []string{large}, n.Resolve(devices[1].CDIDeviceIDs))
	})
}

func TestRecordIsStoredBeforeTheHardwareChanges(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		var steps []string
		n.InterceptPuts(func(record journal.Record) error {
			steps = append(steps, "record "+string(record.Phase))
			return nil
		})
		n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
			steps = append(steps, call.Method)
			return nil
		})
		claim := newClaim("a", small)
		n.MustPrepare(claim)
		want := []string{"Observe", "record preparing", "SetMode", "Observe", "Create", "Observe", "Edits", "record prepared"}
		require.Equal(t, want, steps)

		steps = nil
		n.MustUnprepare(claim)
		require.Equal(t, []string{"record releasing", "Observe", "Destroy", "Observe"}, steps)
	})
}

func TestPrepareAndUnprepareAreIdempotent(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small, large)
		n.MustUnprepare(claim)
		ids := n.MustPrepare(claim)
		creates := countCalls(n, "Create", nil)

		// Pods that share the claim can start together.
		var pods sync.WaitGroup
		for range 3 {
			pods.Go(func() {
				_, err := n.Prepare(n.Ctx, claim)
				assert.NoError(t, err)
			})
		}
		pods.Wait()
		require.Equal(t, ids, n.MustPrepare(claim))
		require.Zero(t, creates.Load())

		n.MustUnprepare(claim)
		n.MustUnprepare(claim)
		n.RequireClean()
	})
}

func TestRepeatedPrepareCreatesOnlyWhatIsMissing(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small, large)
		ids := n.MustPrepare(claim)
		require.NoError(t, n.Hardware.Destroy(n.Ctx, n.MustRecords()[0].Partition))
		require.NoError(t, os.RemoveAll(n.Options.CDIDir))
		creates := countCalls(n, "Create", nil)

		require.Equal(t, ids, n.MustPrepare(claim))
		require.EqualValues(t, 1, creates.Load())
		require.Equal(t, []string{small, large}, n.Resolve(ids))
	})
}

func TestOneFailingDeviceRollsBackTheOthers(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		failCreateOf(n, large)
		require.ErrorContains(t, n.PrepareError(newClaim("a", small, large, elsewhere)), "device "+large+": the hardware is broken")
		n.RequireClean()
	})
}

func TestCommitThatFailsInPartIsRolledBackWhole(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.InterceptPuts(func(record journal.Record) error {
			if record.Phase == journal.Prepared && record.Partition.DeviceName == large {
				return syscall.ENOSPC
			}
			return nil
		})
		require.ErrorIs(t, n.PrepareError(newClaim("a", small, large)), syscall.ENOSPC)
		n.RequireClean()
	})
}

func TestRollbackSparesWhatAnEarlierPodUses(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		ids := n.MustPrepare(claim)
		n.Hardware.Fail("Edits", errBroken)
		require.ErrorIs(t, n.PrepareError(claim), errBroken)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
		require.Equal(t, []string{small}, n.Resolve(ids))
	})
}

func TestSuccessIsNotBelievedUnlessTheCardShowsIt(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		liar, claim := withLyingBackend(n), newClaim("a", small)
		liar.ignoreCreate = true
		require.ErrorContains(t, n.PrepareError(claim), "says that it made the partition")

		liar.ignoreCreate, liar.ignoreDestroy = false, true
		n.MustPrepare(claim)
		require.ErrorContains(t, n.Unprepare(n.Ctx, claim.UID), "says that it destroyed the partition")
		require.Len(t, n.MustRecords(), 1)
	})
}

func TestOverlapIsRefused(t *testing.T) {
	for _, c := range [][2]string{{small, small}, {small, overSmall}, {small, whole}, {whole, small}, {whole, whole}} {
		t.Run(c[1]+" beside "+c[0], func(t *testing.T) {
			run(t, func(t *testing.T, n *node) {
				holder, late := newClaim("holder", c[0]), newClaim("late", c[1])
				ids := n.MustPrepare(holder)
				partitions := n.Hardware.Partitions()
				require.ErrorContains(t, n.PrepareError(late), c[0]+" of claim default/holder")
				n.MustUnprepare(late)
				require.Equal(t, partitions, n.Hardware.Partitions())
				require.Equal(t, []string{c[0]}, n.Resolve(ids))
				n.MustUnprepare(holder)
				n.RequireClean()
			})
		})
	}
}

func TestOverlappingPrepareWaitsForTheOldUnprepare(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		old := newClaim("old", whole)
		n.MustPrepare(old)
		done := make(chan error)
		go func() {
			_, err := n.Prepare(n.Ctx, newClaim("new", small))
			done <- err
		}()
		synctest.Wait()
		require.Empty(t, n.Hardware.Partitions())
		n.MustUnprepare(old)
		require.NoError(t, <-done)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
	})
}

func TestSlowCardsDelayNoOtherCard(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.Hardware.Plug(2)
		n.Cards = append(n.Cards, fake.Card(2))
		hanging, resume := make(chan string, 2), make(chan struct{})
		n.Hardware.Intercept(func(_ context.Context, call fake.Call) error {
			if call.Method == "Create" && call.Card.Name != "chip-2" {
				hanging <- call.DeviceName
				<-resume
			}
			return nil
		})
		done := make(chan error)
		go func() {
			_, err := n.Prepare(n.Ctx, newClaim("slow", small, elsewhere))
			done <- err
		}()
		require.ElementsMatch(t, []string{small, elsewhere}, []string{<-hanging, <-hanging})
		n.MustPrepare(newClaim("quick", "chip-2-1s-0"))
		close(resume)
		require.NoError(t, <-done)
		require.Len(t, n.Hardware.Partitions(), 3)
	})
}

func TestBadClaimsAreRefusedByName(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		type claim = resourceapi.ResourceClaim
		for want, spoil := range map[string]func(*claim){
			"device chip-7 of pool node: node node does not": func(c *claim) { c.Status.Allocation.Devices.Results[1].Device = "chip-7" },
			"of pool other":               func(c *claim) { c.Status.Allocation.Devices.Results[1].Pool = "other" },
			`"../x" is not a claim's UID`: func(c *claim) { c.UID = "../x" },
			"default/a is not allocated":  func(c *claim) { c.Status.Allocation = nil },
			"takes no opaque parameters":  func(c *claim) { withConfig(c, resourceapi.AllocationConfigSourceClaim, "x") },
		} {
			bad := newClaim("a", small, large)
			spoil(bad)
			require.ErrorContains(t, n.PrepareError(bad), want)
			n.RequireClean()
		}
	})
}

func TestExclusiveDeviceMustBeAloneInItsRequest(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.Cards[0].Devices[1].ExclusiveReason = "a container can have only one"
		claim := newClaim("a", small, large)
		n.MustPrepare(claim)
		claim.Status.Allocation.Devices.Results[1].Request = "r0"
		require.ErrorContains(t, n.PrepareError(claim), `request "r0" also has `+large+", but a container can have only one")
	})
}

func TestNewAllocationReplacesTheOld(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		claim := newClaim("a", small)
		old := n.MustPrepare(claim)
		require.Equal(t, []string{elsewhere}, n.Resolve(n.MustPrepare(reallocated(claim, elsewhere))))
		require.Equal(t, []string{elsewhere}, n.Hardware.Partitions())
		require.Empty(t, n.Resolve(old))
	})
}

func TestPrepareFirstRepairsOtherClaimsOfTheCard(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		n.MustPrepare(newClaim("a", small))
		n.Hardware.Reset(0)
		n.MustPrepare(newClaim("b", large))
		require.Equal(t, []string{small, large}, n.Hardware.Partitions())
	})
}

func TestConfigLastsAsLongAsItsClaim(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		acceptConfigs(n)
		claim := withConfig(newClaim("a", whole), resourceapi.AllocationConfigSourceClaim, "own")
		n.MustPrepare(withConfig(claim, resourceapi.AllocationConfigSourceClass, "class"))
		require.Equal(t, device.ClaimConfig("own"), n.Hardware.Config(0, whole))

		applied := countCalls(n, "ApplyConfig", nil)
		n.Sweep()
		require.Zero(t, applied.Load(), "a sweep applies no config")
		n.MustUnprepare(claim)
		require.Equal(t, device.DefaultConfig, n.Hardware.Config(0, whole))
	})
}

func TestAdminAccessNeitherCreatesNorDestroys(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		admin, owner := adminClaim("admin", small), newClaim("owner", small)
		require.ErrorContains(t, n.PrepareError(admin), "admin access never")
		n.RequireClean()

		n.MustPrepare(adminClaim("monitor", whole))
		n.MustPrepare(owner)
		require.Equal(t, []string{small}, n.Resolve(n.MustPrepare(admin)))
		n.MustUnprepare(admin)
		require.Equal(t, []string{small}, n.Hardware.Partitions())

		ids := n.MustPrepare(admin)
		n.MustUnprepare(owner)
		n.Sweep()
		require.Empty(t, n.Hardware.Partitions())
		require.Empty(t, n.Resolve(ids), "the id would lead to the next claim's partition")
	})
}

func TestStaticCardIsNeverChanged(t *testing.T) {
	run(t, func(t *testing.T, n *node) {
		_, dev, _ := n.Find(small)
		dev.Static, dev.ConsumesCounters = true, nil
		n.Cards[0].Static, n.Cards[0].Devices = true, []device.AllocatableDevice{dev}
		claim := newClaim("a", small)
		require.ErrorContains(t, n.PrepareError(claim), "no longer exists")
		require.Equal(t, []string{small}, n.Sweep().Missing)

		require.NoError(t, n.Hardware.CreateByHand(0, small))
		require.Equal(t, []string{small}, n.Resolve(n.MustPrepare(claim)))
		require.ErrorContains(t, n.PrepareError(newClaim("b", small)), "of claim default/a")
		n.MustUnprepare(claim)
		require.Equal(t, []string{small}, n.Hardware.Partitions())
	})
}
