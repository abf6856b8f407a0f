package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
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
	// pace keeps single claims within the rate limit.
	pace = 50 * time.Millisecond
)

// figures are what one contender achieved.
type figures struct {
	published                 time.Duration
	idle, full                resident
	prepare, release          burst
	lockedPrepare, lockedFree burst
	// alone and beside are the sorted times of single Prepares, on an idle
	// node and with the other GPUs full.
	alone, beside []time.Duration
}

func startupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "startup", Short: "Prepare, Unprepare, the start and memory, beside another driver", Args: cobra.NoArgs}
	peer := cmd.Flags().String("peer", os.Getenv("PEER"), "shell command that runs the other driver (default: $PEER, or Kerf, called one claim at a time)")
	samples := cmd.Flags().Uint("samples", 300, "single claims to time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		other := contender{command: *peer}
		if *peer == "" {
			other = contender{command: kerfCommand, serial: true}
		}
		var results [2]figures
		for i, c := range []contender{{command: kerfCommand}, other} {
			s, err := c.start(cmd.Context())
			if err != nil {
				return err
			}
			results[i], err = s.measure(cmd.Context(), max(int(*samples), 1))
			if err := errors.Join(err, s.stop()); err != nil {
				return err
			}
		}
		printStartup(results[0], results[1], *peer != "")
		return nil
	}
	return cmd
}

func (s *session) measure(ctx context.Context, samples int) (f figures, err error) {
	f.published = s.published
	claims := make([]*resourceapi.ResourceClaim, gpus*slots)
	for i := range claims {
		if claims[i], err = harness.Allocate(ctx, s.lab.Client(), lab.GPUDriver, fmt.Sprintf("gpu-%d-mig-1g10gb-19-%d", i/slots, i%slots)); err != nil {
			return f, err
		}
	}
	// Each step does nothing once one has failed.
	together := func(do call, claims []*resourceapi.ResourceClaim, want int) (b burst) {
		if err == nil {
			b, err = s.together(ctx, do, claims)
		}
		if err == nil {
			err = s.checkCarved(want)
			time.Sleep(rest)
		}
		return b
	}
	memory := func() (r resident) {
		err = errors.Join(err, r.add(strconv.Itoa(s.cmd.Process.Pid)))
		return r
	}
	slow := func(latency sim.Latency) { err = errors.Join(err, s.lab.Node().SetLatency(latency)) }
	singly := func(others int) (times []time.Duration) {
		for i := 0; i < samples && err == nil; i++ {
			began := time.Now()
			err = s.prepare(ctx, claims[0])
			times = append(times, time.Since(began))
			err = errors.Join(err, s.checkCarved(others+1), s.plugin.Unprepare(ctx, claims[0]))
			time.Sleep(pace)
		}
		slices.Sort(times)
		return times
	}
	calls := map[string]time.Duration{"nvmlDeviceCreateGpuInstanceWithPlacement": createTime, "nvmlGpuInstanceDestroy": destroyTime}

	time.Sleep(rest)
	f.idle = memory()
	slow(sim.Latency{Calls: calls})
	f.prepare = together(s.prepare, claims, len(claims))
	f.full = memory()
	f.release = together(s.plugin.Unprepare, claims, 0)
	slow(sim.Latency{Calls: calls, NodeLock: true})
	f.lockedPrepare = together(s.prepare, claims, len(claims))
	f.lockedFree = together(s.plugin.Unprepare, claims, 0)
	slow(sim.Latency{})
	f.alone = singly(0)
	together(s.prepare, claims[slots:], len(claims)-slots)
	f.beside = singly(len(claims) - slots)
	return f, err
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
	lower("memory, idle", "MiB", kerf.idle.all, other.idle.all)
	lower("memory, 56 claims", "MiB", kerf.full.all, other.full.all)
	lower("of which heap, idle", "MiB", kerf.idle.heap, other.idle.heap)
	lower("of which heap, 56 claims", "MiB", kerf.full.heap, other.full.heap)
	t.print("Start-up on 8 simulated H100")
}
