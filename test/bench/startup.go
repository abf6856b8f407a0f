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
	// createCall is the call of NVML that takes createTime.
	createCall = "nvmlDeviceCreateGpuInstanceWithPlacement"
	// rest lets a driver finish what it does in the background, and its rate
	// limiter fill up.
	rest = 3 * time.Second
	// pace, twice over, keeps single claims within the rate limit.
	pace = 25 * time.Millisecond
)

// The targets, each the most that Kerf's figure may be as a multiple of another.
const (
	burstToPeer     = 0.2
	burstToHardware = 1.25
	oneClaimToPeer  = 1.1
	fullToIdleNode  = 1.2
	memoryToPeer    = 1.3
)

// figures are what one contender achieved.
type figures struct {
	published time.Duration
	// In the serial bursts, the simulator lets only one GPU work at a time.
	prepare, release             burst
	serialPrepare, serialRelease burst
	// These are the times of single Prepares.
	onIdleNode, afterRest, onFullNode []time.Duration
	// memoryPeak is the most between memoryAfterBurst and, a rest later, memoryWhenFull.
	memoryAtStart, memoryAfterBurst, memoryPeak, memoryWhenFull, memoryAfterSingles resident
}

func startupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "startup", Short: "Prepare, Unprepare, the start and memory, beside another driver", Args: cobra.NoArgs}
	peer := cmd.Flags().String("peer", os.Getenv("PEER"),
		"shell command that runs the other driver (default: $PEER, or Kerf, called one claim at a time)")
	samples := cmd.Flags().Uint("samples", 2000, "single claims to time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return compareStartup(cmd.Context(), *peer, int(*samples)) }
	return cmd
}

func compareStartup(ctx context.Context, peer string, samples int) (err error) {
	other := contender{command: peer}
	if peer == "" {
		other = contender{command: kerfCommand, serial: true}
	}
	var trials []*trial
	defer func() {
		for _, t := range trials {
			err = errors.Join(err, t.stop())
		}
	}()
	warnOfFreeSyncs()
	addTrial := func(c contender) error {
		s, err := c.setUp(ctx)
		if err == nil {
			trials = append(trials, &trial{session: s})
		}
		return err
	}
	for _, c := range []contender{{command: kerfCommand}, other} {
		if err := c.dropFromPageCache(ctx); err != nil {
			return err
		}
		if err := addTrial(c); err != nil {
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
	if err := singles(ctx, trials[0], trials[1], max(samples, 1)); err != nil {
		return err
	}
	// A second Kerf comes last, since it shares the first one's pages.
	if err := addTrial(contender{command: kerfCommand}); err != nil {
		return err
	}
	grown, err := growth(ctx, trials[0], trials[2], samples)
	if err != nil {
		return err
	}
	printStartup(trials[0].figures, trials[1].figures, grown, peer != "")
	return nil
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

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", 1000*d.Seconds()) }

func mib(amount float64) string { return fmt.Sprintf("%.1f MiB", amount) }

func printStartup(kerf, other figures, growth float64, peer bool) {
	otherName := "KERF, ONE CALL AT A TIME"
	if peer {
		otherName = "PEER"
	}
	printBursts(kerf, other, otherName)
	printTimes(kerf, other, otherName, growth, peer)
	if peer { // two Kerfs would share their program's pages
		printMemory(kerf, other)
	}
}

func (b burst) String() string {
	return fmt.Sprintf("%s, with %d failed calls", round(b.took), b.failures)
}

func printBursts(kerf, other figures, otherName string) {
	t := table{{"TIME TO", "KERF", otherName, "RATIO", "KERF / THE HARDWARE ALONE"}}
	parallel := func(name string, ours, theirs burst, oneCall time.Duration) {
		name += ", if GPUs work in parallel"
		took, theyTook := ours.took.Seconds(), theirs.took.Seconds()
		met := took <= burstToPeer*theyTook && ours.failures == 0
		t.add(name, ours.String(), theirs.String(),
			judge("the time to "+name, ratio(took, theyTook), met, fmt.Sprint("at most ", burstToPeer, ", with no failed call")),
			judgeRatio("the time to "+name+", over the hardware's own,", took, (slots*oneCall).Seconds(), burstToHardware))
	}
	serial := func(name string, ours, theirs burst) {
		t.add(name+", if GPUs take turns", ours.String(), theirs.String(), ratio(ours.took.Seconds(), theirs.took.Seconds()))
	}
	parallel("prepare 56 claims", kerf.prepare, other.prepare, createTime)
	parallel("release 56 claims", kerf.release, other.release, destroyTime)
	serial("prepare 56 claims", kerf.serialPrepare, other.serialPrepare)
	serial("release 56 claims", kerf.serialRelease, other.serialRelease)
	t.print("Many claims at once, on 8 simulated H100s")
}

// printTimes judges the ratios to the other driver only if that is a peer.
func printTimes(kerf, other figures, otherName string, growth float64, peer bool) {
	t := table{{"TIME", "KERF", otherName, "RATIO"}}
	add := func(name string, ours, theirs time.Duration, met bool, target string) {
		figure := ratio(ours.Seconds(), theirs.Seconds())
		if peer {
			figure = judge("the time "+name, figure, met, target)
		}
		t.add(name, milliseconds(ours), milliseconds(theirs), figure)
	}
	oneClaim := func(name string, q float64, ourTimes, theirTimes []time.Duration) {
		ours, theirs := quantile(ourTimes, q), quantile(theirTimes, q)
		add("to prepare one claim "+name, ours, theirs, ours.Seconds() <= oneClaimToPeer*theirs.Seconds(), fmt.Sprint("at most ", oneClaimToPeer))
	}
	oneClaim("on an idle node, median", 0.5, kerf.onIdleNode, other.onIdleNode)
	oneClaim("on an idle node, 99th percentile", 0.99, kerf.onIdleNode, other.onIdleNode)
	oneClaim("on an idle node after 3 s of rest, median", 0.5, kerf.afterRest, other.afterRest)
	oneClaim("on a node with 55 other claims, median", 0.5, kerf.onFullNode, other.onFullNode)
	const grown = "Kerf's median on the full node / on the idle node"
	t.add(grown, "", "", judgeRatio(grown, growth, 1, fullToIdleNode))
	add("from the start until the ResourceSlices are published", kerf.published, other.published, kerf.published < other.published, "below 1")
	t.print("One claim, and starting the driver")
}

func printMemory(kerf, peer figures) {
	t := table{{"MEMORY IN USE", "KERF", "PEER", "RATIO", "RATIO OF THE ANONYMOUS PART"}}
	add := func(name string, ours, theirs resident) {
		verdict := judgeRatio("the memory "+name, ours.all, theirs.all, memoryToPeer)
		t.add(name, mib(ours.all), mib(theirs.all), verdict, ratio(ours.anonymous, theirs.anonymous))
	}
	add("when idle after the start", kerf.memoryAtStart, peer.memoryAtStart)
	add("just after preparing 56 claims", kerf.memoryAfterBurst, peer.memoryAfterBurst)
	ours, theirs := kerf.memoryPeak, peer.memoryPeak
	t.add("at most, in the 3 s after that", mib(ours.all), mib(theirs.all),
		ratio(ours.all, theirs.all), ratio(ours.anonymous, theirs.anonymous))
	add("at rest with 56 claims", kerf.memoryWhenFull, peer.memoryWhenFull)
	add(fmt.Sprintf("when idle after %d claims", len(kerf.onIdleNode)), kerf.memoryAfterSingles, peer.memoryAfterSingles)
	t.print("Memory")
}
