package publish

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
	"github.com/kerf-dra/kerf/internal/node/taint"
)

const (
	reorderInterval = time.Second
	relistInterval  = time.Minute
	// settleTime is enough for a start, or for every slice to be reordered.
	settleTime = 10 * time.Second
)

// fixture is a node of two healthy cards, with all that a publisher reads.
type fixture struct {
	t         *testing.T
	api       *nodetest.APIServer
	events    nodetest.Events
	config    *nodetest.Config
	state     *nodestate.Cache
	catalog   atomic.Pointer[inventory.Snapshot]
	allocated atomic.Pointer[[]journal.Record]
	// journalReads counts the calls of CounterConsumers.
	journalReads atomic.Int64
}

func runWithFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, api: nodetest.NewAPIServer(t), events: nodetest.NewEvents(), config: nodetest.NewConfig(), state: nodestate.NewCache(),
		}
		f.setCards(fake.Card(0), fake.Card(1))
		f.allocate()
		f.setFaults(0)
		f.setFaults(1)
		test(t, f)
	})
}

// start runs a publisher until stop is called, or the test ends.
func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(nodetest.Context(f.t))
	var wg sync.WaitGroup
	wg.Go(func() {
		Run(ctx, Options{
			Client: f.api, Events: f.events, Vendor: fake.New(0).Vendor(), NodeName: nodetest.NodeName,
			Config: f.config.Get, Catalog: f.catalog.Load, State: f.state,
			Cordons: &taint.Cordons{Client: f.api, Driver: fake.Driver, NodeName: nodetest.NodeName},
			CounterConsumers: func() ([]journal.Record, error) {
				f.journalReads.Add(1)
				return slices.Clone(*f.allocated.Load()), nil
			},
			ReorderInterval: reorderInterval, RelistInterval: relistInterval,
		})
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	f.t.Cleanup(stop)
	nodetest.Advance(settleTime)
	return stop
}

func (f *fixture) setCards(cards ...device.Card) {
	f.catalog.Store(&inventory.Snapshot{Inventory: inventory.Inventory{Cards: cards}})
	f.state.Notify()
	synctest.Wait()
}

func (f *fixture) allocate(devices ...string) {
	records := make([]journal.Record, len(devices))
	for i, name := range devices {
		records[i].Partition.DeviceName = name
	}
	f.allocated.Store(&records)
}

func (f *fixture) setFaults(number int, codes ...string) {
	card := fake.Card(number)
	var status nodestate.CardStatus
	for _, code := range codes {
		status.Faults = append(status.Faults, device.Fault{Chip: card.Name, Code: code})
	}
	f.state.SetCard(card.ID, status)
	synctest.Wait()
}

// firstOfEachProfile returns the first 1s partition, 2s partition and whole chip.
func (f *fixture) firstOfEachProfile() (names []string) {
	for _, slice := range f.api.Slices()[1:] {
		names = append(names, slice.Spec.Devices[0].Name)
	}
	return names
}

func TestPoolHasCountersAndThenOneSlicePerProfile(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		stored := f.api.Slices()
		require.Len(t, stored, 4)
		require.Len(t, stored[0].Spec.SharedCounters, 2)
		require.Equal(t, []string{"chip-0-1s-0", "chip-0-2s-0", "chip-0"}, f.firstOfEachProfile())
		for i, slice := range Objects(fake.Driver, nodetest.NodeName, Idle(f.catalog.Load().Cards, v1alpha1.Pack)) {
			require.Equal(t, slice.Spec, stored[i].Spec, "Idle says what is published")
		}
	})
}

func TestIdleNodeSendsNoRequests(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		f.api.TakeRequests()
		f.setFaults(0)
		nodetest.Advance(2 * time.Minute)
		require.Empty(t, f.api.TakeRequests())
	})
}

func TestTaintIsPublishedAndLiftedAtOnce(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		f.setFaults(1, "xid-79")
		require.Len(t, f.api.Tainted()["xid-79"], 7)
		f.setFaults(1)
		require.Empty(t, f.api.Tainted())
		require.Len(t, f.events.Take(), 2)
	})
}

func TestOrderFollowsAllocationsOneSliceAtATime(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		idle, generation := f.api.Devices(), f.api.Slices()[0].Spec.Pool.Generation
		f.api.TakeWrites()

		f.allocate("chip-1-1s-0")
		for range 2 {
			nodetest.Advance(reorderInterval)
			require.Equal(t, []string{"update resourceslices"}, f.api.TakeWrites())
		}
		nodetest.Advance(settleTime)
		require.Empty(t, f.api.TakeWrites(), "the whole chips that can be allocated are still in order")
		require.Equal(t, []string{"chip-1-1s-1", "chip-1-2s-2", "chip-0"}, f.firstOfEachProfile())

		f.allocate()
		nodetest.Advance(settleTime)
		require.Equal(t, idle, f.api.Devices())
		require.Equal(t, generation, f.api.Slices()[0].Spec.Pool.Generation)
	})
}

func TestReorderWaitsUntilTheLastChangeIsStored(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		generation := f.api.Slices()[0].Spec.Pool.Generation
		restore := f.api.Fail("update resourceslices")
		f.allocate("chip-1-1s-0")
		nodetest.Advance(settleTime)
		restore()
		nodetest.Advance(2 * settleTime)
		require.Equal(t, []string{"chip-1-1s-1", "chip-1-2s-2", "chip-0"}, f.firstOfEachProfile())
		require.Equal(t, generation, f.api.Slices()[0].Spec.Pool.Generation)
	})
}

func TestOrderFollowsTheConfiguration(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.allocate("chip-0-2s-0")
		f.start()
		require.Equal(t, "chip-0-1s-2", f.firstOfEachProfile()[0])

		f.config.Set(v1alpha1.Rule{Order: v1alpha1.Spread})
		nodetest.Advance(settleTime)
		require.Equal(t, "chip-1-1s-0", f.firstOfEachProfile()[0])

		f.config.Set(v1alpha1.Rule{Order: v1alpha1.Fixed})
		f.journalReads.Store(0)
		nodetest.Advance(settleTime)
		require.Equal(t, "chip-0-1s-0", f.firstOfEachProfile()[0])
		require.Zero(t, f.journalReads.Load())
	})
}

func TestRestartRewritesNothing(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		stop := f.start()
		f.allocate("chip-0-1s-0") // leaves devices that cannot be allocated at the front
		nodetest.Advance(settleTime)
		stop()
		f.api.TakeWrites()
		f.start()
		require.Empty(t, f.api.TakeWrites())
	})
}

// linkCards makes the two cards one group.
func (f *fixture) linkCards() {
	cards := []device.Card{fake.Card(0), fake.Card(1)}
	cards[0].Group, cards[1].Group = "ring", "ring"
	f.setCards(cards...)
}

// groupFree returns that attribute of each device that has it.
func (f *fixture) groupFree() map[string]int64 {
	values := map[string]int64{}
	for _, slice := range f.api.Slices() {
		for _, dev := range slice.Spec.Devices {
			if attribute, ok := dev.Attributes[v1alpha1.AttributeGroupFree]; ok {
				values[dev.Name] = *attribute.IntValue
			}
		}
	}
	return values
}

func TestGroupFreeFollowsAllocationsAndTaints(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.linkCards()
		stop := f.start()
		require.Equal(t, map[string]int64{"chip-0": 2, "chip-1": 2}, f.groupFree())

		f.allocate("chip-0")
		nodetest.Advance(settleTime)
		require.Equal(t, map[string]int64{"chip-0": 1, "chip-1": 1}, f.groupFree())
		for _, dev := range f.catalog.Load().Cards[0].Devices {
			require.NotContains(t, dev.Attributes, resourceapi.QualifiedName(v1alpha1.AttributeGroupFree), "the catalog is stored")
		}

		stop()
		f.api.TakeWrites()
		f.start()
		require.Empty(t, f.api.TakeWrites(), "a restart rewrites nothing")

		f.setFaults(1, "xid-79")
		nodetest.Advance(settleTime)
		require.Equal(t, map[string]int64{"chip-0": 0, "chip-1": 0}, f.groupFree())
	})
}

func TestGroupFreeNeverRaisesTheGeneration(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.linkCards()
		f.start()
		generation := f.api.Slices()[0].Spec.Pool.Generation
		restore := f.api.Fail("update resourceslices")
		f.allocate("chip-0") // changes the count, and no order
		nodetest.Advance(settleTime)
		f.allocate("chip-1-1s-0") // changes the order of the partitions
		nodetest.Advance(settleTime)
		restore()
		nodetest.Advance(6 * settleTime)
		require.Equal(t, map[string]int64{"chip-0": 1, "chip-1": 1}, f.groupFree())
		require.Equal(t, "chip-1-1s-1", f.firstOfEachProfile()[0])
		require.Equal(t, generation, f.api.Slices()[0].Spec.Pool.Generation)
	})
}

func TestNothingIsPublishedUntilTheGatesAreKnown(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.api.DropCounters.Store(true)
		restore := f.api.Fail("create resourceslices")
		f.start()
		require.Empty(t, f.api.TakeWrites())

		restore()
		nodetest.Advance(2 * settleTime)
		require.Equal(t, []string{"create resourceslices"}, f.api.TakeWrites())
		require.Equal(t, []string{"chip-0", "chip-1"}, f.api.Devices(), "without counters, partitions could overlap")
		require.Contains(t, f.events.Take()[0], "PartitionableDevicesDisabled")
	})
}

func TestWithoutTaintsDevicesAreLeftOut(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		f.api.DropTaints.Store(true) // after the probe
		f.setFaults(0, "xid-79")
		nodetest.Advance(settleTime)
		require.Len(t, f.api.Devices(), 7)
		require.NotContains(t, f.api.Devices(), "chip-0")
		require.Contains(t, f.events.Take()[1], "DeviceTaintsDisabled")

		f.setFaults(0)
		require.Len(t, f.api.Devices(), 14)
	})
}

func TestOmissionsNeverFreeCountersThatAnotherDeviceCouldTake(t *testing.T) {
	cards, allocated := []device.Card{fake.Card(0)}, sets.New("chip-0-1s-0")
	require.Equal(t, sets.New("chip-0"), omissions(cards, sets.New("chip-0", "chip-0-1s-0"), allocated))

	all := sets.New[string]()
	for _, dev := range cards[0].Devices {
		all.Insert(dev.DeviceName)
	}
	require.Equal(t, all, omissions(cards, all, allocated))
	require.Len(t, omit(Partitionable(cards, nil), all), 1, "only the counters are left")
}

func TestCordonCoversDevicesThatAppearLater(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		rules := f.api.ResourceV1().DeviceTaintRules()
		_, err := rules.Create(t.Context(), nodetest.CordonRule("chip-0"), metav1.CreateOptions{})
		require.NoError(t, err)
		wholeOnly := fake.Card(0)
		wholeOnly.Devices = wholeOnly.Devices[:1]
		f.setCards(wholeOnly)
		f.start()
		require.Empty(t, f.api.Tainted())

		f.setCards(fake.Card(0))
		require.Len(t, f.api.Tainted()[""], 6)

		require.NoError(t, rules.Delete(t.Context(), "chip-0", metav1.DeleteOptions{}))
		nodetest.Advance(relistInterval + reorderInterval)
		require.Empty(t, f.api.Tainted())
	})
}

func TestLargeNodeIsSplitWithinTheAPIsLimits(t *testing.T) {
	var cards []device.Card
	for number := range 17 {
		cards = append(cards, fake.Card(number))
	}
	var sizes []int
	for _, slice := range Partitionable(cards, nil) {
		sizes = append(sizes, len(slice.SharedCounters)+len(slice.Devices))
	}
	require.Equal(t, []int{8, 8, 1, 64, 4, 34, 17}, sizes)
}
