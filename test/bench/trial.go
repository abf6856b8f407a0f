package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// trial measures a session. Each step does nothing once one has failed.
type trial struct {
	*session
	figures figures
	claims  []*resourceapi.ResourceClaim
	// otherClaims is how many claims stay prepared while single ones are timed.
	otherClaims int
	err         error
}

func (t *trial) begin(ctx context.Context) {
	t.err = t.start(ctx)
	t.figures.published, t.claims = t.published, make([]*resourceapi.ResourceClaim, gpus*slots)
	for i := 0; i < len(t.claims) && t.err == nil; i++ {
		t.claims[i], t.err = harness.Allocate(ctx, t.lab.Client(), lab.GPUDriver, fmt.Sprintf("gpu-%d-mig-1g10gb-19-%d", i/slots, i%slots))
	}
}

func (t *trial) bursts(ctx context.Context) {
	setLatency := func(latency sim.Latency) { t.err = errors.Join(t.err, t.lab.Node().SetLatency(latency)) }
	calls := map[string]time.Duration{createCall: createTime, "nvmlGpuInstanceDestroy": destroyTime}
	f := &t.figures

	f.memoryAtStart = t.measureMemory()
	setLatency(sim.Latency{Calls: calls})
	if t.err == nil {
		f.prepare, t.err = t.together(ctx, t.prepare, t.claims)
	}
	f.memoryAfterBurst = t.measureMemory()
	f.memoryPeak = t.peakMemory()
	f.memoryWhenFull = t.measureMemory()
	t.checkAndRest(len(t.claims))
	f.release = t.burst(ctx, t.plugin.Unprepare, t.claims, 0)
	setLatency(sim.Latency{Calls: calls, NodeLock: true})
	f.serialPrepare = t.burst(ctx, t.prepare, t.claims, len(t.claims))
	f.serialRelease = t.burst(ctx, t.plugin.Unprepare, t.claims, 0)
	setLatency(sim.Latency{})
}

func (t *trial) burst(ctx context.Context, do call, claims []*resourceapi.ResourceClaim, want int) (b burst) {
	if t.err == nil {
		b, t.err = t.together(ctx, do, claims)
	}
	t.checkAndRest(want)
	return b
}

func (t *trial) checkAndRest(partitions int) {
	if t.err == nil {
		t.err = t.checkCarved(partitions)
		time.Sleep(rest)
	}
}

func (t *trial) measureMemory() resident {
	r, err := t.memory()
	t.err = errors.Join(t.err, err)
	return r
}

// peakMemory returns the most memory that the driver uses during a rest.
func (t *trial) peakMemory() (most resident) {
	for began := time.Now(); time.Since(began) < rest; time.Sleep(rest / 30) {
		r := t.measureMemory()
		most = resident{max(most.all, r.all), max(most.anonymous, r.anonymous)}
	}
	return most
}

// timePrepare times one Prepare, keeps the claim for a while, and releases it.
func (t *trial) timePrepare(ctx context.Context, keep time.Duration) (took time.Duration) {
	if t.err == nil {
		began := time.Now()
		t.err = t.prepare(ctx, t.claims[0])
		took = time.Since(began)
		time.Sleep(keep)
		t.err = errors.Join(t.err, t.checkCarved(t.otherClaims+1), t.plugin.Unprepare(ctx, t.claims[0]))
		time.Sleep(pace)
	}
	return took
}

// sampling says how single Prepares are timed.
type sampling struct {
	samples int
	// restBefore is the driver's idle time before a Prepare, and keep is how long the claim stays.
	restBefore, keep time.Duration
}

// timeInTurn times single Prepares of two drivers, which take turns.
func timeInTurn(ctx context.Context, first, second *trial, s sampling) (firstTimes, secondTimes []time.Duration) {
	times := map[*trial][]time.Duration{}
	for round := range s.samples {
		for _, t := range inTurn([]*trial{first, second}, round) {
			time.Sleep(s.restBefore)
			times[t] = append(times[t], t.timePrepare(ctx, s.keep))
		}
	}
	return times[first], times[second]
}

// singles times single Prepares on idle nodes and then on nearly full ones, which it
// leaves so. The slow kinds of Prepare get only enough samples for a median.
func singles(ctx context.Context, kerf, other *trial, samples int) error {
	kerf.figures.onIdleNode, other.figures.onIdleNode = timeInTurn(ctx, kerf, other, sampling{samples: samples})
	afterRest := sampling{samples: 1 + samples/50, restBefore: rest, keep: rest / 3}
	kerf.figures.afterRest, other.figures.afterRest = timeInTurn(ctx, kerf, other, afterRest)
	time.Sleep(rest)
	for _, t := range []*trial{kerf, other} {
		t.figures.memoryAfterSingles = t.measureMemory()
		t.burst(ctx, t.prepare, t.claims[1:], allButOne)
		t.otherClaims = allButOne
	}
	kerf.figures.onFullNode, other.figures.onFullNode = timeInTurn(ctx, kerf, other, sampling{samples: 1 + samples/10})
	return errors.Join(kerf.err, other.err)
}

// growth starts the idle driver, and returns the full one's median Prepare divided by the idle one's.
func growth(ctx context.Context, full, idle *trial, samples int) (float64, error) {
	idle.begin(ctx)
	idle.checkAndRest(0)
	onFull, onIdle := timeInTurn(ctx, full, idle, sampling{samples: 1 + samples/10})
	return float64(quantile(onFull, 0.5)) / float64(quantile(onIdle, 0.5)), errors.Join(full.err, idle.err)
}

func (s *session) checkCarved(want int) error {
	partitions, err := s.lab.Node().Partitions()
	if err == nil && len(partitions) != want {
		err = fmt.Errorf("the hardware has %d partitions, and should have %d", len(partitions), want)
	}
	return err
}
