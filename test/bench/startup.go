package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

const (
	gpus, slots             = 8, 7
	createTime, destroyTime = 150 * time.Millisecond, 100 * time.Millisecond
	// rest lets a driver finish what it does in the background, and its rate
	// limiter fill up.
	rest = 3 * time.Second
	// pace, twice over, keeps single claims within the rate limit.
	pace = 25 * time.Millisecond
)

// figures are what one contender achieved.
type figures struct {
	published time.Duration
	// used is idle again, after all the single claims.
	idle, full, used          resident
	prepare, release          burst
	lockedPrepare, lockedFree burst
	// alone and beside are the sorted times of single Prepares, on an idle
	// node and with the other GPUs full.
	alone, beside []time.Duration
}

func startupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "startup", Short: "Prepare, Unprepare, the start and memory, beside another driver", Args: cobra.NoArgs}
	peer := cmd.Flags().String("peer", os.Getenv("PEER"), "shell command that runs the other driver (default: $PEER, or Kerf, called one claim at a time)")
	samples := cmd.Flags().Uint("samples", 2000, "single claims to time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		other := contender{command: *peer}
		if *peer == "" {
			other = contender{command: kerfCommand, serial: true}
		}
		var trials []*trial
		defer func() {
			for _, t := range trials {
				err = errors.Join(err, t.stop())
			}
		}()
		for _, c := range []contender{{command: kerfCommand}, other} {
			t, err := newTrial(cmd.Context(), c)
			if err != nil {
				return err
			}
			trials = append(trials, t)
			if t.bursts(cmd.Context()); t.err != nil {
				return t.err
			}
		}
		if err := singles(cmd.Context(), trials, max(int(*samples), 1)); err != nil {
			return err
		}
		printStartup(trials[0].figures, trials[1].figures, *peer != "")
		return nil
	}
	return cmd
}

// trial measures a session. Each step does nothing once one has failed.
type trial struct {
	*session
	figures figures
	claims  []*resourceapi.ResourceClaim
	err     error
}

func newTrial(ctx context.Context, c contender) (*trial, error) {
	if err := c.chill(ctx); err != nil {
		return nil, err
	}
	s, err := c.start(ctx)
	if err != nil {
		return nil, err
	}
	t := &trial{session: s, figures: figures{published: s.published}, claims: make([]*resourceapi.ResourceClaim, gpus*slots)}
	for i := 0; i < len(t.claims) && t.err == nil; i++ {
		t.claims[i], t.err = harness.Allocate(ctx, s.lab.Client(), lab.GPUDriver, fmt.Sprintf("gpu-%d-mig-1g10gb-19-%d", i/slots, i%slots))
	}
	return t, nil
}

func (t *trial) bursts(ctx context.Context) {
	slow := func(latency sim.Latency) { t.err = errors.Join(t.err, t.lab.Node().SetLatency(latency)) }
	calls := map[string]time.Duration{"nvmlDeviceCreateGpuInstanceWithPlacement": createTime, "nvmlGpuInstanceDestroy": destroyTime}
	f := &t.figures

	time.Sleep(rest)
	f.idle = t.weigh()
	slow(sim.Latency{Calls: calls})
	f.prepare = t.burst(ctx, t.prepare, t.claims, len(t.claims))
	f.full = t.weigh()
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
	if t.err == nil {
		t.err = t.checkCarved(want)
		time.Sleep(rest)
	}
	return b
}

func (t *trial) weigh() resident {
	r, err := t.memory()
	t.err = errors.Join(t.err, err)
	return r
}

// single times one Prepare while the hardware has other partitions.
func (t *trial) single(ctx context.Context, others int) (took time.Duration) {
	if t.err == nil {
		began := time.Now()
		t.err = t.prepare(ctx, t.claims[0])
		took = time.Since(began)
		t.err = errors.Join(t.err, t.checkCarved(others+1), t.plugin.Unprepare(ctx, t.claims[0]))
		time.Sleep(pace)
	}
	return took
}

// singles has the contenders take turns, since a machine's speed drifts by more
// from one minute to the next than they differ.
func singles(ctx context.Context, trials []*trial, samples int) (err error) {
	const others = (gpus - 1) * slots
	for range samples {
		for _, t := range trials {
			t.figures.alone = append(t.figures.alone, t.single(ctx, 0))
		}
	}
	time.Sleep(rest)
	for _, t := range trials {
		t.figures.used = t.weigh()
		t.burst(ctx, t.prepare, t.claims[slots:], others)
	}
	for range 1 + samples/10 { // enough for a median
		for _, t := range trials {
			t.figures.beside = append(t.figures.beside, t.single(ctx, others))
		}
	}
	for _, t := range trials {
		slices.Sort(t.figures.alone)
		slices.Sort(t.figures.beside)
		err = errors.Join(err, t.err)
	}
	return err
}

func (s *session) checkCarved(want int) error {
	partitions, err := s.lab.Node().Partitions()
	if err == nil && len(partitions) != want {
		err = fmt.Errorf("the hardware has %d partitions, and should have %d", len(partitions), want)
	}
	return err
}

func quantile(sorted []time.Duration, q float64) time.Duration {
	return sorted[int(q*float64(len(sorted)-1))]
}

func mib(amount float64) string { return fmt.Sprintf("%.1f MiB", amount) }

func printStartup(kerf, other figures, peer bool) {
	t := table{{"FIGURE", "KERF", "KERF, SERIALISED", "RATIO", "OF THE FLOOR"}}
	if peer {
		t[0][2] = "PEER"
	}
	describe := func(b burst) string { return fmt.Sprintf("%s, %d failed", round(b.took), b.failures) }
	for _, b := range []struct {
		name         string
		ours, theirs burst
		each         time.Duration
	}{{"prepare 56", kerf.prepare, other.prepare, createTime}, {"release 56", kerf.release, other.release, destroyTime}} {
		ours, theirs, floor := b.ours.took.Seconds(), b.theirs.took.Seconds(), (slots * b.each).Seconds()
		t.add(b.name, describe(b.ours), describe(b.theirs),
			judge(b.name, ratio(ours, theirs), 5*ours <= theirs && b.ours.failures == 0, "at most 0.20, none failing"),
			judge(b.name+" to its floor", ratio(ours, floor), ours <= 1.2*floor, "at most 1.2"))
	}
	t.add("prepare 56, node-wide lock", describe(kerf.lockedPrepare), describe(other.lockedPrepare), ratio(kerf.lockedPrepare.took.Seconds(), other.lockedPrepare.took.Seconds()))
	t.add("release 56, node-wide lock", describe(kerf.lockedFree), describe(other.lockedFree), ratio(kerf.lockedFree.took.Seconds(), other.lockedFree.took.Seconds()))
	lower := func(name, unit string, ours, theirs float64) {
		figure := ratio(ours, theirs)
		if peer {
			figure = judge(name, figure, ours < theirs, "below 1")
		}
		t.add(name, fmt.Sprintf("%.1f %s", ours, unit), fmt.Sprintf("%.1f %s", theirs, unit), figure)
	}
	sooner := func(name string, ours, theirs time.Duration) {
		lower(name, "ms", 1000*ours.Seconds(), 1000*theirs.Seconds())
	}
	sooner("one claim, median", quantile(kerf.alone, 0.5), quantile(other.alone, 0.5))
	sooner("one claim, p99", quantile(kerf.alone, 0.99), quantile(other.alone, 0.99))
	sooner("one claim beside 49, median", quantile(kerf.beside, 0.5), quantile(other.beside, 0.5))
	sooner("start to published slices", kerf.published, other.published)
	weights := func(name string, ours, theirs resident) {
		lower("memory, "+name, "MiB", ours.all, theirs.all)
		t.add("  of which anonymous", mib(ours.anonymous), mib(theirs.anonymous), ratio(ours.anonymous, theirs.anonymous))
	}
	if peer {
		weights("idle", kerf.idle, other.idle)
		weights("56 claims", kerf.full, other.full)
		weights("idle after use", kerf.used, other.used)
	} else { // only these were taken before a second Kerf shared the program's pages
		t.add("memory, idle", mib(kerf.idle.all))
		t.add("memory, 56 claims", mib(kerf.full.all))
	}
	t.print("Start-up on 8 simulated H100")
}
