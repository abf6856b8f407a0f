package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

const (
	interval = 5 * time.Second
	small    = "chip-0-1s-0"
)

// fixture is a running Reporter in the leader of a node with one card.
type fixture struct {
	*Reporter
	t       *testing.T
	api     *nodetest.APIServer
	events  nodetest.Events
	backend *fake.Backend
	state   *nodestate.Cache
	records atomic.Pointer[[]journal.Record]
}

func runWithFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, api: nodetest.NewAPIServer(t), events: nodetest.NewEvents(), backend: fake.New(1), state: nodestate.NewCache()}
		f.setJournal()
		f.state.SetLeading(true)
		f.Reporter = NewReporter(Options{
			Client: f.api, Events: f.events, Driver: fake.Driver, NodeName: nodetest.NodeName,
			State: f.state.Snapshot, Identify: f.backend.Identify, Interval: interval,
			Prepared: func() ([]journal.Record, error) { return *f.records.Load(), nil },
		})
		var wg sync.WaitGroup
		t.Cleanup(wg.Wait)
		wg.Go(func() { f.Run(t.Context()) })
		synctest.Wait()
		test(t, f)
	})
}

func (f *fixture) setJournal(records ...journal.Record) { f.records.Store(&records) }

// prepare allocates and prepares a claim of one device.
func (f *fixture) prepare(name, deviceName string) {
	claim := nodetest.Claim(name, deviceName)
	f.api.PutClaim(claim)
	f.setJournal(append(slices.Clone(*f.records.Load()), nodetest.Record(name, deviceName))...)
	f.PrepareDone(claim, nil)
}

func (f *fixture) setCard(status nodestate.CardStatus) {
	f.state.SetCard(fake.Card(0).ID, status)
	nodetest.Advance(interval)
}

// summary returns the Ready condition and the UUID of a claim's last device, or "".
func (f *fixture) summary(claimName string) string {
	entries := f.api.Claim(claimName).Status.Devices
	if len(entries) == 0 {
		return ""
	}
	entry := entries[len(entries)-1]
	var identity v1alpha1.Identity
	if entry.Data != nil {
		require.NoError(f.t, json.Unmarshal(entry.Data.Raw, &identity))
		require.Equal(f.t, v1alpha1.IdentityKind, identity.Kind)
	}
	ready := entry.Conditions[0]
	return fmt.Sprintf("%s %s %q %q", ready.Status, ready.Reason, ready.Message, identity.UUID)
}

const prepared = `True Prepared "" "FAKE-chip-0-1s-0"`

func TestStatusIsWrittenOnceAndThenTheNodeIsSilent(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("a", small)
		nodetest.Advance(quietPeriod)
		require.Equal(t, prepared, f.summary("a"))
		require.Len(t, f.Devices(), 1)
		require.Equal(t, []string{"get resourceclaims", "update resourceclaims"}, f.api.TakeRequests())

		f.backend.Intercept(func(_ context.Context, call fake.Call) error {
			t.Errorf("an idle node called %s", call.Method)
			return nil
		})
		nodetest.Advance(10 * time.Minute)
		f.setJournal()
		nodetest.Advance(interval)
		require.Empty(t, f.api.TakeRequests())
		require.Empty(t, f.Devices())
		require.Empty(t, f.claims, "a released claim is forgotten")
	})
}

func TestEachShareHasAnEntryWithItsLimits(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		const twin = "chip-0-shared"
		claim := nodetest.Claim("a", twin, twin, twin)
		for i, id := range []types.UID{"small", "large", "admin"} {
			claim.Status.Allocation.Devices.Results[i].ShareID = &id
		}
		large, admin := nodetest.ShareRecord("a", twin, "large"), nodetest.Record("a", twin)
		large.Partition.Share.Memory, admin.Admin = 1024*device.MiB, true
		f.api.PutClaim(claim)
		f.setJournal(nodetest.ShareRecord("a", twin, "small"), large, admin)
		f.PrepareDone(claim, nil)
		nodetest.Advance(interval)

		shares := map[string]*v1alpha1.ShareStatus{}
		for _, entry := range f.api.Claim("a").Status.Devices {
			var identity v1alpha1.Identity
			require.NoError(t, json.Unmarshal(entry.Data.Raw, &identity))
			shares[*entry.ShareID] = identity.Share
		}
		require.Equal(t, map[string]*v1alpha1.ShareStatus{
			"small": {MemoryBytes: 512 * device.MiB, ComputePercent: 10, Enforcement: "cgroup", ComputeEnforcement: "mps"},
			"large": {MemoryBytes: 1024 * device.MiB, ComputePercent: 10, Enforcement: "cgroup", ComputeEnforcement: "mps"},
			"admin": nil,
		}, shares)
	})
}

func TestStatusWaitsForABurstButNotForLong(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("a", small)
		for began := time.Now(); time.Since(began) < maxDelay; nodetest.Advance(quietPeriod / 3) {
			require.Empty(t, f.summary("a"))
			f.PrepareDone(nodetest.Claim("other"), nil)
		}
		require.Equal(t, prepared, f.summary("a"))
	})
}

func TestDelayedStatusSaysWhenTheDeviceWasPrepared(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		nodetest.Advance(time.Second - quietPeriod/2)
		preparedAt := time.Now()
		f.prepare("a", small)
		nodetest.Advance(quietPeriod)
		require.Equal(t, preparedAt.Unix(), f.api.Claim("a").Status.Devices[0].Conditions[0].LastTransitionTime.Unix())
	})
}

func TestStatusFollowsTheDevicesHealth(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("a", small)
		f.setCard(nodestate.CardStatus{Faults: []device.Fault{{Chip: "chip-0", Message: "XID 79"}}})
		require.Equal(t, `False Unhealthy "XID 79" "FAKE-chip-0-1s-0"`, f.summary("a"))
		f.setCard(nodestate.CardStatus{State: claims.State{Broken: map[string]error{small: errors.New("gone")}}})
		require.Equal(t, `False Lost "gone" ""`, f.summary("a"))
		f.setCard(nodestate.CardStatus{})
		require.Equal(t, prepared, f.summary("a"))
		require.Equal(t, []string{
			"Warning DeviceUnhealthy Device chip-0-1s-0: XID 79",
			"Warning DeviceLost Device chip-0-1s-0: gone",
		}, f.events.Take())
	})
}

func TestFailedPrepareIsReportedByAnyProcess(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.state.SetLeading(false)
		f.api.PutClaim(nodetest.Claim("a", small))
		f.PrepareDone(nodetest.Claim("a", small), errors.New("no room"))
		nodetest.Advance(quietPeriod)
		require.Equal(t, `False PrepareFailed "no room" ""`, f.summary("a"))
		require.Equal(t, []string{"Warning PrepareFailed no room"}, f.events.Take())

		f.prepare("a", small)
		nodetest.Advance(2 * interval)
		require.Empty(t, f.summary("a"), "success is for the leader to report")
		f.state.SetLeading(true)
		nodetest.Advance(interval)
		require.Equal(t, prepared, f.summary("a"))
	})
}

// A repeated Prepare can fail while the devices of the first stay prepared.
func TestFailureDoesNotOutlastTheNextInterval(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("a", small)
		nodetest.Advance(2*interval - quietPeriod/2) // so that an interval ends before the failure is written
		f.PrepareDone(f.api.Claim("a"), errors.New("no answer"))
		nodetest.Advance(quietPeriod)
		require.Contains(t, f.summary("a"), v1alpha1.ReasonPrepareFailed)
		nodetest.Advance(interval)
		require.Equal(t, prepared, f.summary("a"))
	})
}

func TestFailedWriteIsRetriedWithBackOff(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		restore := f.api.Fail("update resourceclaims")
		f.prepare("a", small)
		nodetest.Advance(60 * interval)
		require.Less(t, len(f.api.TakeWrites()), 10)
		restore()
		nodetest.Advance(maxRetryIntervals * interval)
		require.Equal(t, prepared, f.summary("a"))
	})
}

func TestIdentityIsAddedWhenTheCardGivesIt(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.backend.Fail("Identify", errors.New("busy"))
		f.prepare("a", small)
		nodetest.Advance(quietPeriod)
		require.Equal(t, `True Prepared "" ""`, f.summary("a"))

		f.setCard(nodestate.CardStatus{CheckErr: device.Unloaded.Errorf("paused")})
		f.backend.Intercept(nil)
		nodetest.Advance(time.Minute)
		require.Equal(t, `True Prepared "" ""`, f.summary("a"), "a card that is away is not asked")
		f.setCard(nodestate.CardStatus{})
		require.Equal(t, prepared, f.summary("a"))
	})
}

func TestClaimThatIsAllocatedAnewDuringAWriteGetsItsStatusAgain(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.backend.Intercept(func(context.Context, fake.Call) error {
			f.backend.Intercept(nil)
			f.PrepareDone(nodetest.Claim("a", small), nil)
			return nil
		})
		f.prepare("a", small)
		nodetest.Advance(quietPeriod)
		f.api.PutClaim(nodetest.Claim("a", small))
		nodetest.Advance(quietPeriod)
		require.Equal(t, prepared, f.summary("a"))
	})
}

func TestMisallocatedClaimSaysSo(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("a", small)
		f.api.PutClaim(nodetest.Claim("a", "chip-0-1s-1"))
		f.state.SetLeftovers([]recovery.Leftover{{Record: nodetest.Record("a", small), Misallocated: true}})
		nodetest.Advance(interval)
		require.Contains(t, f.summary("a"), "False Misallocated")
	})
}

func TestOtherDriversAndOtherClaimsAreLeftAlone(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.prepare("shared", small)
		shared := nodetest.Claim("shared", small, small)
		shared.Status.Allocation.Devices.Results[1].Driver = "other"
		theirs := resourceapi.AllocatedDeviceStatus{Driver: "other", Pool: nodetest.NodeName, Device: small}
		shared.Status.Devices = append(shared.Status.Devices, theirs)
		f.api.PutClaim(shared)

		f.prepare("replaced", "chip-0-1s-1")
		namesake := nodetest.Claim("replaced", "chip-0-1s-1")
		namesake.UID = "another"
		f.api.PutClaim(namesake)

		nodetest.Advance(interval)
		require.Equal(t, theirs, f.api.Claim("shared").Status.Devices[0])
		require.Equal(t, prepared, f.summary("shared"))
		require.Empty(t, f.summary("replaced"))
	})
}

func TestLongMessageIsCutBetweenCharacters(t *testing.T) {
	var entry resourceapi.AllocatedDeviceStatus
	status := deviceStatus{reason: v1alpha1.ReasonLost, message: strings.Repeat("昇", MaxMessage)}
	require.NoError(t, status.applyTo(&entry, time.Time{}))
	require.Equal(t, strings.Repeat("昇", MaxMessage/3), entry.Conditions[0].Message)
}
