package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// roomPatience is how long a pod for which some arrangement has room may wait, before it counts as rejected.
const roomPatience = 30 * time.Second

func movesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "moves", Short: "The packing with movable pods, on real nodes with the controller", Args: cobra.NoArgs}
	var names []string
	for _, m := range h100Mixes {
		names = append(names, strings.TrimPrefix(m.name, "H100, "))
	}
	name := cmd.Flags().String("mix", "small and medium", "the mix of H100 profiles")
	nodes := cmd.Flags().Int("nodes", 3, "nodes in the lab")
	cards := cmd.Flags().Int("gpus", 2, "H100s in each node")
	arrivals := cmd.Flags().Int("arrivals", 200, "ReplicaSets of one pod each")
	seed := cmd.Flags().Uint64("seed", 1, "seed of the arrivals")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, index := cmd.Context(), slices.Index(names, *name)
		if index < 0 {
			return fmt.Errorf("--mix is %q; choose from %q", *name, names)
		}
		if min(*nodes, *cards, *arrivals) < 1 {
			return errors.New("--nodes, --gpus and --arrivals must be at least 1")
		}
		m, models := h100Mixes[index], fmt.Sprint("h100-80:", *cards)
		h, err := discover(ctx, models)
		if err != nil {
			return err
		}
		best := newIdeal(h, *nodes, m)
		jobs := m.jobs(*seed, *arrivals, offeredLoad*float64(best.cards*m.units/gpus))
		theirs, err := replay(ctx, h, *nodes, baseline, jobs)
		if err != nil {
			return err
		}
		s, err := startReplicaSets(ctx, slices.Repeat([]string{models}, *nodes))
		if err != nil {
			return err
		}
		ours, err := replayInLab(ctx, s, best, jobs)
		if err := errors.Join(err, s.close()); err != nil {
			return err
		}
		table{movesHeading, judgeMoves(m.name, theirs, ours, best.replay(jobs))}.print(fmt.Sprintf(
			"The share of the requested compute that is rejected on %d nodes, which admitted %d of %d pods with %d evictions",
			*nodes, ours.admitted, len(jobs), ours.evictions))
		return nil
	}
	return cmd
}

// replayInLab takes the arrivals and departures in their order, and lets the cluster settle before each arrival.
func replayInLab(ctx context.Context, s *replicaSets, best *ideal, jobs []job) (o outcome, err error) {
	for i, j := range jobs {
		if err := s.end(ctx, func(r job) bool { return r.arrival+r.lifetime <= j.arrival }); err != nil {
			return o, err
		}
		name := fmt.Sprint("job-", i)
		if err := s.submit(ctx, name, j); err != nil {
			return o, err
		}
		// Waiting helps only if some arrangement has room.
		patience := roomPatience
		if !best.fits(s.jobs()) {
			patience = 0
		}
		admitted, err := s.awaitVerdict(ctx, name, patience)
		if err != nil {
			return o, err
		}
		o.requested += j.units
		if admitted {
			o.admitted++
			err = s.settle(ctx)
		} else {
			o.refused += j.units
			err = s.withdraw(ctx, name)
		}
		if err != nil {
			return o, err
		}
		if (i+1)%20 == 0 {
			fmt.Printf("%d of %d pods have arrived: %d admitted, %d evictions\n", i+1, len(jobs), o.admitted, s.replacements())
		}
	}
	err = s.end(ctx, func(job) bool { return true })
	o.evictions = s.replacements()
	return o, err
}
