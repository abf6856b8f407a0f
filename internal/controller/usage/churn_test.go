package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// churnKinds say what the devices of the world are, in the test's own numbers.
var churnKinds = []struct {
	result resourceapi.DeviceRequestAllocationResult
	size   string
	gib    float64
}{
	{device("gpu-0"), "whole", 24}, {device("gpu-0-1g-2"), "1g.6gb", 6}, {device("gpu-1-shared", 3), "share", 3},
}

const churnLanes = 4

// churn runs pods in a few lanes, each with a named claim, and keeps a record that uses none of the job's code.
type churn struct {
	*world
	random *rand.Rand
	lanes  [churnLanes]lane
	// record has device hours and GiB-hours by date, namespace, size and team.
	record map[[4]string][2]float64
	// restart is when a controller that is down is started again.
	restart time.Time
	kills   int
}

type lane struct {
	pod         *corev1.Pod
	kind        int
	since, next time.Time
}

// between returns a duration that is spread evenly on a logarithmic scale.
func (c *churn) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), c.random.Float64())).Truncate(time.Millisecond)
}

func (c *churn) toggle(i int) {
	l := &c.lanes[i]
	if l.pod == nil {
		l.kind, l.since, l.next = c.random.IntN(len(churnKinds)), c.now, c.now.Add(c.between(time.Second, 12*time.Hour))
		l.pod = c.run([]string{"a", "c"}[i%2], fmt.Sprint("claim-", i), fmt.Sprint("team-", c.random.IntN(2)), churnKinds[l.kind].result)
		return
	}
	for from := l.since; from.Before(c.now); {
		midnight := time.Date(from.Year(), from.Month(), from.Day()+1, 0, 0, 0, 0, time.UTC)
		hours := min(midnight.Sub(from), c.now.Sub(from)).Hours()
		key := [4]string{from.Format(time.DateOnly), l.pod.Namespace, churnKinds[l.kind].size, l.pod.Labels["team"]}
		c.record[key], from = [2]float64{c.record[key][0] + hours, c.record[key][1] + hours*churnKinds[l.kind].gib}, midnight
	}
	c.end(l.pod, []ending{finishesAndStays, finishesAndGoes, finishesAndGoes, forceDeleted}[c.random.IntN(4)])
	l.pod, l.next = nil, c.now.Add(c.between(100*time.Millisecond, 10*time.Minute))
}

// operate gives the controller a turn, or kills it, or starts it again.
func (c *churn) operate(forgets bool) {
	var err error
	switch {
	case c.ledger == nil && c.now.Before(c.restart):
	case c.ledger == nil:
		if forgets && c.random.IntN(4) == 0 {
			c.forgotten = len(c.events)
		}
		err = c.tryStart()
	case c.random.IntN(12) == 0:
		c.kill()
		c.kills++
		c.restart = c.now.Add(c.between(time.Second, 30*time.Hour))
	default:
		err = c.ledger.storeIfDue(c.t.Context(), c.now)
	}
	if err != nil {
		require.ErrorIs(c.t, err, errInjected)
		c.kill()
	}
}

// runChurn lasts a week, in which one write in ten fails or loses its answer.
func runChurn(t *testing.T, seed uint64, forgets bool) *churn {
	c := &churn{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), record: map[[4]string][2]float64{}}
	c.addNamespace("c", nil)
	c.start()
	undisturbed := c.disturb
	c.disturb = func() (fails, applied bool) {
		fails = c.random.IntN(10) == 0
		return fails, !fails || c.random.IntN(2) == 0
	}
	for i := range c.lanes {
		c.toggle(i)
	}
	for c.now.Before(epoch.AddDate(0, 0, 7)) {
		first := slices.MinFunc(c.lanes[:], func(a, b lane) int { return a.next.Compare(b.next) })
		c.now = first.next
		c.toggle(slices.Index(c.lanes[:], first))
		if c.random.IntN(4) == 0 {
			c.operate(forgets)
		}
	}
	for i, l := range c.lanes {
		if l.pod != nil {
			c.toggle(i)
		}
	}
	c.disturb, c.now = undisturbed, c.now.Add(time.Minute)
	c.start()
	require.Greater(t, c.kills, 5)
	return c
}

func (c *churn) accounted() map[[4]string]usage.Hours {
	accounted := map[[4]string]usage.Hours{}
	for _, item := range c.summary(usage.ByDay, usage.ByNamespace, usage.BySize, "label:team").Items {
		g := item.Group
		accounted[[4]string{g[usage.ByDay], g[usage.ByNamespace], g[usage.BySize], g["label:team"]}] = item.Hours
	}
	return accounted
}

// slack allows for the whole seconds of the objects' timestamps.
const slack = 10 * second

func TestChurnWithKills(t *testing.T) {
	for seed := range uint64(2) {
		c := runChurn(t, seed, false)
		accounted, total := c.accounted(), 0.0
		for key, want := range c.record {
			require.InDelta(t, want[0], accounted[key].Device, slack, "seed %d, %v", seed, key)
			require.InDelta(t, want[1], accounted[key].MemoryGiB, 24*slack, "seed %d, %v", seed, key)
			total += want[0]
		}
		summary := c.summary()
		require.InEpsilon(t, total, summary.Total.Device, 0.0001)
		require.Zero(t, summary.UnobservedHours)
		require.Zero(t, summary.Total.UnobservedDevice)
		t.Logf("seed %d: %d kills; %.4f hours held, %.4f accounted", seed, c.kills, total, summary.Total.Device)
	}
}

func TestChurnWithGapsThatCannotBeReplayed(t *testing.T) {
	for seed := range uint64(2) {
		c := runChurn(t, seed, true)
		accounted, missing := c.accounted(), map[string]float64{}
		for key, got := range accounted {
			require.LessOrEqual(t, got.Device, c.record[key][0]+slack, "seed %d: %v is overcharged", seed, key)
		}
		for key, want := range c.record {
			missing[key[0]] += want[0] - accounted[key].Device
		}
		for _, day := range c.days() {
			unobserved := float64(day.UnobservedMillis) / 3.6e6
			require.LessOrEqual(t, missing[usage.Date(day.From.Time)], churnLanes*unobserved+slack, "seed %d, %v", seed, day.From)
		}
		require.Positive(t, c.summary().UnobservedHours)
		require.Positive(t, c.summary().Total.UnobservedDevice)
	}
}
