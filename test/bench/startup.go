package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

const (
	gpus, slots             = 8, 7
	allButOne               = gpus*slots - 1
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
	// busy is just after a burst, full a rest later, peak the most in between,
	// and used after all the single claims.
	idle, busy, peak, full, used resident
	prepare, release             burst
	lockedPrepare, lockedFree    burst
	// These are the times of single Prepares: on an empty node, on one that
	// has also had a rest, and on one that the claim fills.
	alone, rested, beside []time.Duration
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
		ctx := cmd.Context()
		warnOfFreeSyncs()
		enter := func(c contender) error {
			s, err := c.setUp(ctx)
			if err == nil {
				trials = append(trials, &trial{session: s})
			}
			return err
		}
		for _, c := range []contender{{command: kerfCommand}, other} {
			if err := c.chill(ctx); err != nil {
				return err
			}
			if err := enter(c); err != nil {
				return err
			}
		}
		// Each is measured beside the other's idle cluster.
		for _, step := range []func(*trial, context.Context){(*trial).begin, (*trial).bursts} {
			for _, t := range trials {
				time.Sleep(rest)
				if step(t, ctx); t.err != nil {
					return t.err
				}
			}
		}
		if err := singles(ctx, trials, max(int(*samples), 1)); err != nil {
			return err
		}
		// A second Kerf comes last, since it shares the first one's pages.
		if err := enter(contender{command: kerfCommand}); err != nil {
			return err
		}
		grown, err := growth(ctx, trials[0], trials[2], int(*samples))
		if err != nil {
			return err
		}
		printStartup(trials[0].figures, trials[1].figures, grown, *peer != "")
		return nil
	}
	return cmd
}

func warnOfFreeSyncs() {
	var stat unix.Statfs_t
	if unix.Statfs(os.TempDir(), &stat) == nil && stat.Type == unix.TMPFS_MAGIC {
		fmt.Fprintln(os.Stderr, os.TempDir(), "is a tmpfs, where syncs cost nothing; set TMPDIR to a directory on a disk")
	}
}

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times)-1))]
}

func mib(amount float64) string { return fmt.Sprintf("%.1f MiB", amount) }

func printStartup(kerf, other figures, growth float64, peer bool) {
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
	sooner("one claim after a rest, median", quantile(kerf.rested, 0.5), quantile(other.rested, 0.5))
	sooner("one claim beside 55, median", quantile(kerf.beside, 0.5), quantile(other.beside, 0.5))
	t.add("  that, to an idle Kerf's", "", "", judge("the growth of one claim's time", ratio(growth, 1), growth <= 1.2, "at most 1.2"))
	sooner("start to published slices", kerf.published, other.published)
	weights := func(name string, ours, theirs resident) {
		lower("memory, "+name, "MiB", ours.all, theirs.all)
		t.add("  of which anonymous", mib(ours.anonymous), mib(theirs.anonymous), ratio(ours.anonymous, theirs.anonymous))
	}
	if peer { // two Kerfs would share their program's pages
		weights("idle", kerf.idle, other.idle)
		weights("just after 56 prepares", kerf.busy, other.busy)
		t.add("memory, peak after them", mib(kerf.peak.all), mib(other.peak.all), ratio(kerf.peak.all, other.peak.all))
		weights("56 claims", kerf.full, other.full)
		weights("idle after use", kerf.used, other.used)
	}
	t.print("Start-up on 8 simulated H100")
}
