package load

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/load"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const interval = 15 * time.Second

// world is a collector with a cluster of one node, on which each claim has a GPU of its own.
type world struct {
	client.Client
	*clustertest.Scene
	t         *testing.T
	clock     *clocktesting.FakeClock
	collector *collector
	// percent is the utilization that the node reports for every claim.
	percent int32
	writes  int
	// refuses is a namespace in which nothing can be created.
	refuses string
}

func newWorld(t *testing.T) *world {
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	w := &world{
		Client: fake.NewClientBuilder().WithScheme(scheme).Build(), Scene: clustertest.New(), t: t,
		clock: clocktesting.NewFakeClock(time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)),
	}
	w.restart(interval)
	return w
}

func (w *world) restart(interval time.Duration) {
	w.collector = &collector{Options: Options{Interval: interval}, viewer: w, client: w, readNodes: w.readNodes, clock: w.clock}
}

func (w *world) hold(namespace string) {
	chip := fmt.Sprint("gpu-", len(w.Claims))
	pod := w.AddL4(chip).Run(chip, clustertest.GPU, chip)
	pod.Namespace, pod.Claim.Namespace = namespace, namespace
}

func (w *world) WithView(_ context.Context, use func(*model.View)) error {
	use(&model.View{Cluster: w.Cluster(), Drivers: []string{clustertest.GPUDriver}})
	return nil
}

func (w *world) readNodes(context.Context, map[string][]load.DriverPod) load.Readings {
	var node load.NodeReading
	for _, claim := range w.Claims {
		device := v1alpha1.DeviceLoad{Namespace: claim.Namespace, Claim: claim.Name, Device: claim.Name}
		device.UtilizationPercent = new(w.percent)
		node.Chips = append(node.Chips, v1alpha1.ChipLoad{
			Driver: clustertest.GPUDriver, Chip: claim.Name, Time: metav1.NewTime(w.clock.Now()), Devices: []v1alpha1.DeviceLoad{device},
		})
	}
	return load.Readings{clustertest.Node: node}
}

func (w *world) List(ctx context.Context, list client.ObjectList, _ ...client.ListOption) error {
	return w.Client.List(ctx, list)
}

func (w *world) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	w.writes++
	if object.GetNamespace() == w.refuses {
		return errors.New("exceeded quota")
	}
	return w.Client.Create(ctx, object)
}

func (w *world) Update(ctx context.Context, object client.Object, _ ...client.UpdateOption) error {
	w.writes++
	return w.Client.Update(ctx, object)
}

// round lets an interval pass, and returns how many objects the next round creates or updates.
func (w *world) round() int {
	w.writes = 0
	w.clock.Step(w.collector.Interval)
	if err := w.collector.round(w.t.Context()); w.refuses == "" {
		require.NoError(w.t, err)
	}
	return w.writes
}

func (w *world) stored() []v1alpha1.NamespaceLoad {
	var list v1alpha1.NamespaceLoadList
	require.NoError(w.t, w.List(w.t.Context(), &list))
	return list.Items
}

func TestAnObjectFollowsItsNamespace(t *testing.T) {
	w := newWorld(t)
	require.Zero(t, w.round())
	w.hold("a")
	w.hold("b")
	w.percent = 50
	require.Equal(t, 2, w.round())
	for i, object := range w.stored() {
		require.Len(t, object.Devices, 1)
		require.Equal(t, w.Claims[i].UID, object.Devices[0].ClaimUID, "an object tells only of its own namespace")
	}

	w.restart(interval)
	w.percent = 54
	require.Zero(t, w.round(), "neither a restart nor a small change is written")
	w.percent = 55
	require.Equal(t, 2, w.round())
	require.EqualValues(t, 55, *w.stored()[0].Devices[0].UtilizationPercent)

	w.clock.Step(renewAfter - 2*interval)
	require.Zero(t, w.round())
	require.Equal(t, 2, w.round(), "steady figures are renewed")

	w.Claims = w.Claims[:1]
	w.round()
	require.Len(t, w.stored(), 1)
}

func TestWritesAreCappedAndEveryNamespaceHasItsTurn(t *testing.T) {
	const namespaces = 100
	w := newWorld(t)
	for i := range namespaces {
		w.hold(fmt.Sprint("team-", i))
	}
	for round := range 40 {
		w.percent = int32(round % 10 * 10)
		require.LessOrEqual(t, w.round(), int(interval/writeCost))
		if round < 3 {
			continue
		}
		stored := w.stored()
		require.Len(t, stored, namespaces)
		for _, object := range stored {
			require.Less(t, w.clock.Since(object.Time.Time), 4*interval, object.Namespace)
		}
	}
}

func TestANamespaceThatRefusesHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	w.restart(writeCost)
	w.refuses = "a"
	w.hold("a")
	w.hold("b")
	require.Equal(t, 1, w.round())
	require.Equal(t, 1, w.round())
	require.Len(t, w.stored(), 1)
}

func TestObjectsAreBoundedAndOutlastTheirWait(t *testing.T) {
	var holdings []load.Holding
	for i := range 60 * (maxDevices + 7) {
		holdings = append(holdings, load.Holding{Namespace: fmt.Sprint("team-", i%60)})
	}
	now := time.Now()
	objects := summarize(holdings, now, interval)
	require.Len(t, objects["team-0"].Devices, maxDevices)
	require.EqualValues(t, 7, objects["team-0"].Omitted)

	perRound := len((&collector{Options: Options{Interval: interval}}).takeTurns(dueWrites(nil, objects), now))
	require.Equal(t, 3, perRound)
	require.Greater(t, objects["team-0"].ValidUntil.Sub(now), renewAfter+time.Duration(len(objects)/perRound)*interval)
}

func TestWhatIsWorthAWrite(t *testing.T) {
	stored := v1alpha1.HeldLoad{MemoryBytes: 1000, Load: v1alpha1.Load{UtilizationPercent: new(int32(0)), MemoryUsedBytes: new(int64(100))}}
	for name, change := range map[string]func(*v1alpha1.HeldLoad){
		"falling idle":     func(h *v1alpha1.HeldLoad) { h.IdleSince = new(metav1.Now()) },
		"losing a figure":  func(h *v1alpha1.HeldLoad) { h.UtilizationPercent = nil },
		"a problem":        func(h *v1alpha1.HeldLoad) { h.Problem = v1alpha1.LoadStale },
		"5% of the memory": func(h *v1alpha1.HeldLoad) { h.MemoryUsedBytes = new(int64(50)) },
	} {
		changed := stored
		change(&changed)
		require.False(t, isAboutTheSame(stored, changed), name)
		require.False(t, isAboutTheSame(changed, stored), name)
	}
	changed := stored
	changed.MemoryUsedBytes = new(int64(149))
	require.True(t, isAboutTheSame(stored, changed))
}

func TestPodURL(t *testing.T) {
	address, err := podURL(load.DriverPod{IP: "fd00::1"})
	require.NoError(t, err)
	require.Equal(t, "http://[fd00::1]:8080/load", address.String())
	for _, ip := range []string{"", "127.0.0.1", "fe80::1", "example.com"} {
		_, err := podURL(load.DriverPod{IP: ip})
		require.Error(t, err, ip)
	}
}
