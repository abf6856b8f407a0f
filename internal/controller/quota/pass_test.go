package quota

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	testclock "k8s.io/utils/clock/testing"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// worldOfA30 has partitions of 6Gi and 12Gi, and a whole GPU of 24Gi.
func worldOfA30(t *testing.T, hard string) (*world, *process) {
	w := newWorld(t, 0, hard)
	w.addNode("a30", clustertest.New().AddA30("gpu-0"))
	return w, w.start()
}

func smallPod(name string) clustertest.Pod { return clustertest.New().Wait(name, clustertest.Small, 1) }

func TestPodsPassByPriorityAndThenByAge(t *testing.T) {
	w, p := worldOfA30(t, "12Gi")
	urgent, tooLarge := smallPod("urgent"), clustertest.New().Wait("too-large", clustertest.GPU, 1)
	urgent.Spec.Priority = new(int32(1))
	for _, pod := range []clustertest.Pod{tooLarge, smallPod("older"), smallPod("newer"), urgent} {
		w.submit(pod)
		w.endTick()
	}
	assert.ElementsMatch(t, []types.UID{"pod-newer", "pod-too-large"}, p.idle().heldBack.UnsortedList())
	assert.Equal(t, []string{"newer", "too-large"}, w.gated())
}

func TestAnUrgentPodTakesOverAnUnusedGrant(t *testing.T) {
	w, p := worldOfA30(t, "6Gi")
	w.submit(smallPod("ordinary"))
	p.idle()
	urgent := smallPod("urgent")
	urgent.Spec.Priority = new(int32(1))
	w.submit(urgent)
	w.endTick()
	p.run()
	assert.True(t, w.ledger.Spec.Grants["claim-ordinary"].Closed)
	assert.Equal(t, []string{"urgent"}, w.gated(), "the closed grant still counts")
	assert.True(t, p.idle().heldBack.Has("pod-ordinary"))
	assert.Empty(t, w.gated())
	assert.Empty(t, w.events["urgent"])
}

func TestAGrantWidensWhenOnlyALargerDeviceIsFree(t *testing.T) {
	w, p := worldOfA30(t, "20Gi")
	w.submit(clustertest.New().Wait("any", clustertest.MIG, 1))
	p.idle()
	require.EqualValues(t, 6, w.grantedGiB("claim-any"))
	w.addNode("h100", clustertest.New().AddH100("gpu-0"))
	p.idle()
	assert.EqualValues(t, 10, w.grantedGiB("claim-any"))
	assert.Len(t, w.ledger.Spec.Sizes.Tables, 2)
}

func TestANodeSelectorNarrowsTheCharge(t *testing.T) {
	w, p := worldOfA30(t, "30Gi")
	w.addNode("h100", clustertest.New().AddH100("gpu-0"))
	choosy := clustertest.New().WaitForResources("choosy", "nvidia.com/gpu")
	choosy.Spec.NodeSelector = map[string]string{"name": "a30"}
	w.submit(clustertest.New().WaitForResources("anywhere", "nvidia.com/gpu"))
	w.submit(choosy)
	p.idle()
	assert.Equal(t, []string{"anywhere"}, w.gated())
	assert.EqualValues(t, 24, w.grantedGiB(choosy.UID))
}

func TestPodsThatCannotStartYetTakeNothing(t *testing.T) {
	w, p := worldOfA30(t, "6Gi")
	queued, unclaimed := smallPod("queued"), smallPod("unclaimed")
	queued.Spec.SchedulingGates, unclaimed.Claim = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}, nil
	for _, pod := range []clustertest.Pod{queued, unclaimed, smallPod("ready")} {
		w.submit(pod)
		w.endTick()
	}
	p.idle()
	assert.Equal(t, []string{"queued", "unclaimed"}, w.gated())
	assert.Empty(t, w.events)
}

func TestAQuotaWithAScopeCountsOnlyItsPods(t *testing.T) {
	w, p := worldOfA30(t, "6Gi")
	w.quotas[0].Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopePriorityClass}
	for _, name := range []string{"classless", "first", "second"} {
		pod := smallPod(name)
		if name != "classless" {
			pod.Spec.PriorityClassName = "high"
		}
		w.submit(pod)
		p.idle()
		w.schedule(named(w.Pods, name))
	}
	assert.Equal(t, []string{"second"}, w.gated())
	assert.EqualValues(t, 12*gi, w.held())
}

func TestAWaitingPodCausesNoWritesButARareEvent(t *testing.T) {
	w, p := worldOfA30(t, "6Gi")
	w.submit(smallPod("first"))
	p.idle()
	w.schedule(named(w.Pods, "first"))
	w.submit(smallPod("second"))
	p.idle()
	writes := w.writes
	assert.False(t, p.idle().unfinished)
	assert.Equal(t, writes, w.writes)
	assert.Len(t, w.events["second"], 1)
	w.clock.Step(repeatEventAfter)
	p.idle()
	assert.Len(t, w.events["second"], 2)
}

func TestGatesAndTheLedgerGoWithTheQuota(t *testing.T) {
	w, p := worldOfA30(t, "0")
	w.submit(smallPod("pod"))
	p.idle()
	quotas := w.quotas
	w.quotas = nil
	w.endTick()
	w.quotas = quotas
	p.run()
	require.NotEmpty(t, w.gated(), "only the cache lacks the quota")

	w.quotas = nil
	p.idle()
	assert.Empty(t, w.gated())
	assert.Nil(t, w.ledger)
}

// slowClock makes the measuring of each pod seem to take more than half of the time that a pass has for all.
type slowClock struct {
	*testclock.FakeClock
}

func (c slowClock) Since(then time.Time) time.Duration {
	c.Step(measuringTime * 2 / 3)
	return c.FakeClock.Since(then)
}

func TestPodsThatAreSlowToMeasureTakeSeveralPasses(t *testing.T) {
	w, p := worldOfA30(t, "24Gi")
	p.clock = slowClock{w.clock}
	for _, name := range []string{"a", "b", "c"} {
		w.submit(smallPod(name))
	}
	for waiting := 2; waiting >= 0; waiting-- {
		w.endTick()
		assert.Equal(t, waiting > 0, p.run().unfinished)
		assert.Len(t, w.gated(), waiting)
	}
	assert.False(t, w.ledger.Spec.Grants["claim-a"].Closed, "the pod has kept its earlier charge")
}

// slowAPI takes its time over each write for a pod, as under a webhook that times out or a limit on requests.
type slowAPI struct{ worldAPI }

const slowWrite = 10 * time.Second

func (a slowAPI) LiftGate(ctx context.Context, pod *corev1.Pod) error {
	a.w.clock.Step(slowWrite)
	return a.worldAPI.LiftGate(ctx, pod)
}

func (a slowAPI) Warn(ctx context.Context, pod *corev1.Pod, message string) error {
	a.w.clock.Step(slowWrite)
	return a.worldAPI.Warn(ctx, pod, message)
}

func TestSlowWritesDoNotHoldUpTheNextPass(t *testing.T) {
	w, p := worldOfA30(t, "24Gi")
	p.api = slowAPI{worldAPI{w}}
	for i := range 10 {
		w.submit(smallPod(fmt.Sprint("pod-", i)))
	}
	w.endTick()
	began := w.clock.Now()
	assert.True(t, p.run().unfinished)
	assert.Equal(t, 2*slowWrite, w.clock.Since(began), "one gate and one event")

	assert.False(t, p.idle().unfinished)
	assert.Len(t, w.gated(), 6)
	assert.Len(t, w.events, 6)
}

func TestTheMetricCountsThePodsOverQuota(t *testing.T) {
	w, p := worldOfA30(t, "6Gi")
	for _, name := range []string{"a", "b", "c"} {
		w.submit(smallPod(name))
	}
	limited := p.idle()
	export(&outcome{}, limited)
	registry := prometheus.NewRegistry()
	registry.MustRegister(podsOverQuota)
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.InDelta(t, 2, families[0].GetMetric()[0].GetGauge().GetValue(), 0)

	w.quotas = nil
	export(limited, p.idle())
	families, err = registry.Gather()
	require.NoError(t, err)
	assert.Empty(t, families)
}

// BenchmarkPass has 1,000 nodes of 8 GPUs, and 100 waiting pods that ask in four ways.
func BenchmarkPass(b *testing.B) {
	w := newWorld(b, 0, "1Ti")
	for i := range 1000 {
		s := clustertest.New()
		for chip := range 8 {
			s.AddH100(fmt.Sprint("gpu-", chip)).AddTwin(fmt.Sprint("gpu-", chip))
		}
		for _, slice := range s.Slices {
			snapshot.Trim(slice)
		}
		w.addNode(fmt.Sprint("node-", i), s)
	}
	for i := range 25 {
		s := clustertest.New()
		w.submit(s.WaitForResources(fmt.Sprint("whole-", i), "nvidia.com/gpu"))
		w.submit(s.Wait(fmt.Sprint("any-", i), clustertest.MIG, 1))
		w.submit(s.Wait(fmt.Sprint("sized-", i), clustertest.MIG, 1, clustertest.Selector("profile", "2g.20gb")))
		w.submit(s.WaitForShare(fmt.Sprint("share-", i), 4, 0))
	}
	p := w.start()
	w.endTick()
	p.run()
	for b.Loop() {
		w.endTick()
		p.run()
	}
	ledger, err := json.Marshal(w.ledger)
	require.NoError(b, err)
	b.ReportMetric(float64(len(ledger)), "ledger-bytes")
}
