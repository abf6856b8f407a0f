package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

var (
	baseline = policy{order: byName}
	fixed    = policy{order: v1alpha1.Fixed}
	packed   = policy{order: v1alpha1.Pack}
	lagging  = policy{order: v1alpha1.Pack, lag: 5}
	policies = []policy{baseline, fixed, packed, lagging}

	burstBaseline = policy{order: byName, burst: 10}
	inBurst       = policy{order: v1alpha1.Pack, burst: 10}
	shortLived    = policy{order: v1alpha1.Pack, lifetime: 10}
	// mixPolicies adds those that need the mixes' unit of time.
	mixPolicies = append(slices.Clip(policies), burstBaseline, inBurst, shortLived)
)

// staleCases are the ways in which the order is out of date, each with the name order for the same arrivals.
var staleCases = []struct {
	name         string
	ours, theirs policy
}{{"lagging", lagging, baseline}, {"in bursts", inBurst, burstBaseline}, {"short-lived", shortLived, baseline}}

// comparison is the outcome of each policy for the same jobs.
type comparison struct {
	name     string
	target   float64
	outcomes map[policy]outcome
	// shares is the outcome if the jobs ask for shares, which only those of a trace can.
	shares *outcome
	// sharesTarget is the most that they may reject, as a share of what the baseline rejects.
	sharesTarget float64
}

// sharesTargets are for Alibaba's trace, by the number of nodes.
var sharesTargets = map[uint]float64{4: 0.80, 5: 0.60}

func packingCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "packing", Short: "The share of requested compute that each order rejects", Args: cobra.NoArgs}
	arrivals := cmd.Flags().Uint("arrivals", 50_000, "jobs in each mix")
	seed := cmd.Flags().Uint64("seed", 1, "seed of the arrivals")
	trace := cmd.Flags().String("trace", "", "replay this CSV file of pods instead")
	nodes := cmd.Flags().UintSlice("nodes", []uint{2, 3, 4, 5, 6, 7, 8}, "sizes of the cluster that --trace is replayed on")
	chart := cmd.Flags().String("chart", "", "also draw the result in this SVG file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		debug.SetGCPercent(1000) // the allocator makes much garbage, and keeps little
		var results []comparison
		if *trace != "" {
			results, err = compareTrace(cmd.Context(), *trace, *nodes)
		} else {
			results, err = compareMixes(cmd.Context(), *seed, max(int(*arrivals), 1))
		}
		if err != nil {
			return err
		}
		printPacking(results)
		if *trace == "" {
			printStale(results)
		}
		if *chart == "" {
			return nil
		}
		return drawChart(*chart, results)
	}
	return cmd
}

func compareMixes(ctx context.Context, seed uint64, arrivals int) (results []comparison, err error) {
	for _, m := range append(h100Mixes, otherMixes...) {
		h, err := discover(ctx, m.models)
		if err != nil {
			return nil, err
		}
		outcomes, err := compare(ctx, h, 1, m.jobs(seed, arrivals, offeredLoad*float64(m.units)), mixPolicies)
		if err != nil {
			return nil, err
		}
		results = append(results, comparison{name: m.name, target: m.target, outcomes: outcomes})
	}
	return results, nil
}

func compareTrace(ctx context.Context, path string, sizes []uint) (results []comparison, err error) {
	pods, err := readTrace(path)
	if err != nil {
		return nil, err
	}
	jobs := make([]job, len(pods))
	for i, pod := range pods {
		jobs[i] = pod.job
	}
	h, err := discover(ctx, typicalMix.models)
	if err != nil {
		return nil, err
	}
	withTwins, err := discoverSharing(ctx, typicalMix.models, v1alpha1.Shares{})
	if err != nil {
		return nil, err
	}
	for _, nodes := range sizes {
		outcomes, err := compare(ctx, h, int(nodes), jobs, policies)
		if err != nil {
			return nil, err
		}
		shares, err := replayShares(ctx, withTwins, int(nodes), pods)
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("trace on %d nodes", nodes)
		results = append(results, comparison{name: name, outcomes: outcomes, shares: &shares, sharesTarget: sharesTargets[nodes]})
	}
	return results, nil
}

func compare(ctx context.Context, h hardware, nodes int, jobs []job, policies []policy) (map[policy]outcome, error) {
	outcomes := make([]outcome, len(policies))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range policies {
		group.Go(func() (err error) {
			outcomes[i], err = replay(ctx, h, nodes, p, jobs)
			return err
		})
	}
	err := group.Wait()
	byPolicy := map[policy]outcome{}
	for i, p := range policies {
		byPolicy[p] = outcomes[i]
	}
	return byPolicy, err
}

func printPacking(results []comparison) {
	heading := []string{"CHIP AND MIX", "NAME ORDER", "FIXED", "PACK", "LAGGING PACK", "PACK / NAME ORDER", "SLICES REWRITTEN PER POD"}
	// The shares follow PACK, and their ratio comes last.
	afterPack := slices.Index(heading, "PACK") + 1
	if slices.ContainsFunc(results, func(r comparison) bool { return r.shares != nil }) {
		heading = append(slices.Insert(heading, afterPack, "SHARES"), "SHARES / NAME ORDER")
	}
	t := table{heading}
	for _, r := range results {
		row := []string{r.name}
		for _, p := range policies {
			row = append(row, percent(r.outcomes[p].rejectedShare()))
		}
		ours := r.outcomes[packed]
		row = append(row, r.overBaseline("the packing", ours, r.target), ratio(float64(ours.writes), float64(ours.admitted)))
		if r.shares != nil {
			row = slices.Insert(row, afterPack, percent(r.shares.rejectedShare()))
			row = append(row, r.overBaseline("the sharing", *r.shares, r.sharesTarget))
		}
		t.add(row...)
	}
	t.print("The share of the requested compute that is rejected")
}

// overBaseline divides what was rejected by what the baseline rejects, and adds the verdict if there is a target.
func (r comparison) overBaseline(what string, ours outcome, target float64) string {
	theirs := r.outcomes[baseline]
	if theirs.refused == 0 && r.target == 0 {
		return "-" // A short trace may fit whole. A mix that does has missed its point.
	}
	figure := fmt.Sprintf("%.3f", ours.rejectedShare()/theirs.rejectedShare())
	if target == 0 {
		return figure
	}
	met := theirs.refused > 0 && ours.rejectedShare() <= target*theirs.rejectedShare()
	return judge(what+" of "+r.name, figure, met, fmt.Sprintf("at most %.2f", target))
}

func printStale(results []comparison) {
	heading := []string{"CHIP AND MIX"}
	for _, c := range staleCases {
		heading = append(heading, strings.ToUpper(c.name))
	}
	t := table{heading}
	for _, r := range results {
		row := []string{r.name}
		for _, c := range staleCases {
			ours, theirs := r.outcomes[c.ours].rejectedShare(), r.outcomes[c.theirs].rejectedShare()
			figure := fmt.Sprintf("%s / %s = %.3f", percent(ours), percent(theirs), ours/theirs)
			row = append(row, judge(fmt.Sprintf("the packing of %s, %s,", r.name, c.name), figure, ours <= theirs, "at most 1"))
		}
		t.add(row...)
	}
	t.print("What is rejected with a pack that is out of date, divided by what is rejected in name order")
}
