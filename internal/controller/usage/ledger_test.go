package usage

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// second is in hours. It is the precision of a time that comes from an object.
const second = 1.0 / 3600

func TestWhatIsCharged(t *testing.T) {
	w := newWorld(t)
	w.start()
	monitored, foreign := device("gpu-0"), device("gpu-0")
	monitored.AdminAccess, foreign.Driver = new(true), "other.example.com"
	w.run("a", "free", "", monitored, foreign)
	w.run("a", "two", "red", device("gpu-0-1g-0"), device("gpu-0-1g-1"))
	w.run("a", "two", "green")
	w.run("b", "share", "", device("gpu-1-shared", 2))
	w.run("a", "pair", "red", device("npu-0-pair"))
	w.pass(time.Hour)

	require.Equal(t, map[string]usage.Hours{
		"1g.6gb": {Device: 2, Chip: 0.5, MemoryGiB: 12},
		"share":  {Device: 1, Chip: 0.125, MemoryGiB: 2},
		"pair":   {Device: 1, Chip: 2, MemoryGiB: 128},
	}, w.hours(usage.BySize))
	require.Equal(t, map[string]usage.Hours{
		"red":  {Device: 3, Chip: 2.5, MemoryGiB: 140},
		"blue": {Device: 1, Chip: 0.125, MemoryGiB: 2},
	}, w.hours("label:team"), "the namespace's label, or else the first pod's")
}

func TestSetupIsFreeUpToABound(t *testing.T) {
	for name, c := range map[string]struct {
		setup, nodeClock, free time.Duration
		killed                 bool
	}{
		"brief":                    {setup: 2500 * time.Millisecond, free: 2500 * time.Millisecond},
		"across a write":           {setup: 10500 * time.Millisecond, free: 10500 * time.Millisecond},
		"endless":                  {setup: time.Hour, free: mostFreeSetup},
		"in a gap":                 {setup: 10500 * time.Millisecond, free: 10500 * time.Millisecond, killed: true},
		"the node's clock is fast": {setup: time.Second, nodeClock: time.Hour, free: 2 * time.Second},
		"the node's clock is slow": {setup: time.Second, nodeClock: -time.Hour},
	} {
		w := newWorld(t)
		w.start()
		if c.killed {
			w.kill()
		}
		allocated := w.now
		w.run("a", "c", "", device("gpu-0"))
		w.now = w.now.Add(c.setup / 2)
		if c.setup > storeInterval {
			w.pass(0)
		}
		w.now = w.now.Add(c.setup / 2)
		ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
		ready.LastTransitionTime.Time = w.timestamp().Add(c.nodeClock)
		w.claims["c"].Status.Devices = []resourceapi.AllocatedDeviceStatus{{Driver: clustertest.GPUDriver, Conditions: []metav1.Condition{ready}}}
		w.now = w.now.Add(time.Second)
		w.emit(w.claims["c"], false)
		w.emit(w.claims["c"], false) // a later change waives nothing more
		w.pass(time.Hour)
		w.start()
		require.InDelta(t, (w.now.Sub(allocated) - c.free).Hours(), w.summary().Total.Device, second/100, name)
	}
}

func TestCountersFollowTheStoredTotals(t *testing.T) {
	counted := func(name string) (value float64) {
		families, err := metrics.Registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			for _, series := range family.GetMetric() {
				if family.GetName() == name && series.GetLabel()[1].GetValue() == "counted" {
					value += series.GetCounter().GetValue()
				}
			}
		}
		return value
	}
	dropSeriesExcept(nil)
	w := newWorld(t)
	w.start()
	pod := w.run("counted", "c", "", device("gpu-0-2g-0"))
	w.now = w.now.Add(time.Second)
	w.end(pod, finishesAndGoes)
	w.pass(storeInterval)
	require.Equal(t, 1.0, counted("kerf_usage_device_seconds_total"))
	require.Equal(t, 0.5, counted("kerf_usage_chip_seconds_total"))
	require.Equal(t, float64(12<<30), counted("kerf_usage_memory_byte_seconds_total"))
	w.pass(2 * usage.Day)
	require.Zero(t, counted("kerf_usage_device_seconds_total"), "the series of an idle namespace go")
}

func TestDeviceOutlivesItsSlice(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "before", "", device("gpu-0"))
	w.pass(time.Hour)
	w.kill()
	require.NoError(t, w.cache.DeleteAllOf(t.Context(), &resourceapi.ResourceSlice{}))
	w.start()
	w.run("a", "meanwhile", "", device("gpu-1"))
	w.pass(time.Hour)
	w.publish(clustertest.New().AddT4("gpu-1"))
	w.pass(time.Hour)
	require.Equal(t, map[string]usage.Hours{
		"NVIDIA A30":  {Device: 3, Chip: 3, MemoryGiB: 72},
		"Tesla T4":    {Device: 1, Chip: 1, MemoryGiB: 16},
		usage.Unknown: {Device: 1},
	}, w.hours(usage.ByModel))
}

func TestOutageOfAMonth(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "long", "stays", device("gpu-0"))
	job, vanishing := w.run("a", "job", "job", device("gpu-1")), w.run("a", "vanishing", "vanishes", device("gpu-1"))
	w.pass(time.Hour)
	w.kill()
	w.pass(9 * time.Hour)
	w.end(job, finishesAndStays)
	w.end(vanishing, finishesAndGoes)
	w.run("a", "late", "late", device("gpu-1"))
	w.pass(710 * time.Hour)
	w.forgetEvents()
	w.start()

	hours := w.hours("label:team")
	require.Equal(t, 720.0, hours["stays"].Device)
	require.InDelta(t, 10, hours["job"].Device, second)
	require.InDelta(t, 710, hours["late"].Device, second)
	require.Equal(t, usage.Hours{Device: 1, Chip: 1, MemoryGiB: 16, UnobservedDevice: 719}, hours["vanishes"])
	require.Equal(t, 719.0, w.summary().UnobservedHours)
	require.Len(t, w.days(), 31)
	require.Equal(t, 48.0, w.hours(usage.ByDay)["2026-12-01"].Device)
}

func TestAllocationWithoutATimestampIsDoubtfulUntilItIsSeen(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.kill()
	w.pass(time.Hour)
	w.run("a", "c", "", device("gpu-1"))
	w.claims["c"].Status.Allocation.AllocationTimestamp = nil
	w.pass(2 * time.Hour)
	w.forgetEvents()
	w.start()
	w.pass(time.Hour)
	require.Equal(t, usage.Hours{Device: 1, Chip: 1, MemoryGiB: 16, UnobservedDevice: 2}, w.summary().Total)
}

func TestSecondLeaderCountsNothingTwice(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "c", "", device("gpu-0"))
	w.pass(time.Hour)
	deposed := w.ledger
	w.start()
	w.pass(23 * time.Hour)
	require.True(t, apierrors.IsConflict(deposed.store(t.Context(), w.now)))
	require.Equal(t, 24.0, w.summary().Total.Device)
}

func TestClockThatStepsBack(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "c", "", device("gpu-0"))
	w.pass(15 * time.Hour)
	w.pass(-2 * time.Hour) // to before midnight
	w.pass(time.Hour)
	require.Equal(t, 15.0, w.summary().Total.Device)
	w.pass(2 * time.Hour)
	require.Equal(t, 16.0, w.summary().Total.Device)
	require.Equal(t, 2.0, w.summary().UnobservedHours)
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.start()
	record := w.ledger.record
	record.Format++
	require.NoError(t, w.api.Update(t.Context(), record))
	writes := w.writes
	w.now = w.now.Add(time.Hour)
	require.ErrorContains(t, w.tryStart(), "has format 2")
	require.Equal(t, writes, w.writes)
}

func TestWritesDoNotGrowWithPods(t *testing.T) {
	for pods, want := range map[int]int{0: 6, 1: 60, 100: 60} {
		w := newWorld(t)
		for i := range pods {
			w.run("a", fmt.Sprint(i), "", device("gpu-1-shared", 1))
		}
		w.start()
		w.writes = 0
		for range time.Hour / storeInterval {
			w.pass(storeInterval)
		}
		require.Equal(t, want, w.writes, "writes in an hour with %d pods", pods)
	}
}

func TestCheckpointIsBounded(t *testing.T) {
	fill := func(claims, charges int) *v1alpha1.UsageCheckpoint {
		l := &ledger{held: map[claimID]*holding{}}
		for i := range claims {
			l.held[l.salt.id("a", fmt.Sprint(i))] = &holding{charge: &v1alpha1.UsageCharge{
				Namespace: fmt.Sprint("namespace-", i%charges), NamespaceUID: "11111111-2222-3333-4444-555555555555",
				Devices: []v1alpha1.ChargedDevices{{Model: "NVIDIA H100 80GB HBM3", Size: "1g.10gb", Count: 1, MicroChips: 125000, MemoryBytes: 1e10}},
			}}
		}
		return l.checkpoint()
	}
	require.False(t, fill(30000, 1000).Partial)
	crowded, size := fill(3000, 3000), 0
	for _, group := range crowded.Held {
		size += usage.EncodedSize(&group)
	}
	require.True(t, crowded.Partial)
	require.LessOrEqual(t, size, mostHeldBytes)
	require.Less(t, mostHeldBytes+dayBounds.Most, 1400<<10, "etcd's limit, less room for metadata")
}

func TestOptions(t *testing.T) {
	require.ErrorContains(t, (&Options{Labels: []string{"no key"}}).validate(), `"no key"`)
	require.ErrorContains(t, (&Options{Labels: make([]string, 9)}).validate(), "at most 8")
}

func TestResumeFromTheStoredFormat(t *testing.T) {
	stored, err := os.ReadFile("../../../test/stored/testdata/usage-format-1/record.json")
	require.NoError(t, err)
	var record v1alpha1.UsageRecord
	require.NoError(t, json.Unmarshal(stored, &record))
	w := newWorld(t)
	require.NoError(t, w.api.Create(t.Context(), &record))
	w.now = record.Day.Until.Add(-time.Hour)
	w.run("a", "train", "red", device("gpu-9")) // only the checkpoint says what that is
	w.now = w.now.Add(2 * time.Hour)
	w.forgotten = 1000
	w.start()
	require.Equal(t, usage.Hours{Device: 3, Chip: 0.375, MemoryGiB: 30, UnobservedDevice: 0.5}, w.hours(usage.BySize)["1g.10gb"])
}
