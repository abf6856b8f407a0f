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
	err     error
}

func (t *trial) begin(ctx context.Context) {
	t.err = t.start(ctx)
	t.figures.published, t.claims = t.published, make([]*resourceapi.ResourceClaim, gpus*slots)
	for i := 0; i < len(t.claims) && t.err == nil; i++ {
		t.claims[i], t.err = harness.Allocate(ctx, t.lab.Client(), lab.GPUDriver, fmt.Sprintf("gpu-%d-mig-1g10gb-19-%d", i/slots, i%slots))
	}
}

func (t *trial) bursts(ctx context.Context) {
	slow := func(latency sim.Latency) { t.err = errors.Join(t.err, t.lab.Node().SetLatency(latency)) }
	calls := map[string]time.Duration{"nvmlDeviceCreateGpuInstanceWithPlacement": createTime, "nvmlGpuInstanceDestroy": destroyTime}
	f := &t.figures

	f.idle = t.weigh()
	slow(sim.Latency{Calls: calls})
	if t.err == nil {
		f.prepare, t.err = t.together(ctx, t.prepare, t.claims)
	}
	f.busy = t.weigh()
	f.peak = t.peak()
	f.full = t.weigh()
	t.settle(len(t.claims))
	f.release = t.burst(ctx, t.plugin.Unprepare, t.claims, 0)
	slow(sim.Latency{Calls: calls, NodeLock: true})
	f.lockedPrepare = t.burst(ctx, t.prepare, t.claims, len(t.claims))
	f.lockedFree = t.burst(ctx, t.plugin.Unprepare, t.claims, 0)
	slow(sim.Latency{})
}

func (t *trial) burst(ctx context.Context, do call, claims []*resourceapi.ResourceClaim, want int) (b burst) {
	if t.err == nil {
		b, t.err = t.together(ctx, do, claims)
	}
	t.settle(want)
	return b
}

func (t *trial) settle(partitions int) {
	if t.err == nil {
		t.err = t.checkCarved(partitions)
		time.Sleep(rest)
	}
}

func (t *trial) weigh() resident {
	r, err := t.memory()
	t.err = errors.Join(t.err, err)
	return r
}

// peak is the most that the driver weighs during a rest.
func (t *trial) peak() (most resident) {
	for began := time.Now(); time.Since(began) < rest; time.Sleep(rest / 30) {
		r := t.weigh()
		most = resident{max(most.all, r.all), max(most.anonymous, r.anonymous)}
	}
	return most
}

// single times one Prepare while the hardware has other partitions, and keeps
// the claim for a while.
func (t *trial) single(ctx context.Context, others int, kept time.Duration) (took time.Duration) {
	if t.err == nil {
		began := time.Now()
		t.err = t.prepare(ctx, t.claims[0])
		took = time.Since(began)
		time.Sleep(kept)
		t.err = errors.Join(t.err, t.checkCarved(others+1), t.plugin.Unprepare(ctx, t.claims[0]))
		time.Sleep(pace)
	}
	return took
}

// singles times Prepares of one claim, with the contenders in turn.
func singles(ctx context.Context, trials []*trial, samples int) (err error) {
	for i := range samples {
		for _, t := range inTurn(trials, i) {
			t.figures.alone = append(t.figures.alone, t.single(ctx, 0, 0))
		}
	}
	for i := range 1 + samples/50 {
		for _, t := range inTurn(trials, i) {
			time.Sleep(rest)
			t.figures.rested = append(t.figures.rested, t.single(ctx, 0, rest/3))
		}
	}
	time.Sleep(rest)
	for _, t := range trials {
		t.figures.used = t.weigh()
		t.burst(ctx, t.prepare, t.claims[1:], allButOne)
	}
	for i := range 1 + samples/10 { // enough for a median
		for _, t := range inTurn(trials, i) {
			t.figures.beside = append(t.figures.beside, t.single(ctx, allButOne, 0))
		}
	}
	for _, t := range trials {
		err = errors.Join(err, t.err)
	}
	return err
}

// growth compares the median Prepare of a driver that singles has left nearly
// full with that of one that it starts, the two in turn.
func growth(ctx context.Context, full, empty *trial, samples int) (float64, error) {
	empty.begin(ctx)
	empty.settle(0)
	others, times := map[*trial]int{full: allButOne}, map[*trial][]time.Duration{}
	for i := range 1 + samples/10 {
		for _, t := range inTurn([]*trial{full, empty}, i) {
			times[t] = append(times[t], t.single(ctx, others[t], 0))
		}
	}
	return float64(quantile(times[full], 0.5)) / float64(quantile(times[empty], 0.5)), errors.Join(full.err, empty.err)
}

func (s *session) checkCarved(want int) error {
	partitions, err := s.lab.Node().Partitions()
	if err == nil && len(partitions) != want {
		err = fmt.Errorf("the hardware has %d partitions, and should have %d", len(partitions), want)
	}
	return err
}
