package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
)

var (
	defragging = policy{order: v1alpha1.Pack, defrag: true}
	// The plugin's evictions, with a fraction of its steps.
	defragLimits = defrag.Limits{Evictions: 8, Steps: 1_000_000}
)

func defragCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "defrag", Short: "The packing when each refused pod is given a defrag", Args: cobra.NoArgs}
	arrivals := cmd.Flags().Uint("arrivals", 10_000, "jobs in each mix")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		debug.SetGCPercent(1000)
		t := table{{"MIX", "NAME ORDER", "PACK", "WITH DEFRAG", "THE IDEAL", "SHARE OF THE POSSIBLE GAIN", "EVICTIONS PER ADMITTED POD"}}
		for i, m := range h100Mixes {
			h, err := discover(cmd.Context(), m.models)
			if err != nil {
				return err
			}
			jobs := m.jobs(1, max(int(*arrivals), 1), offeredLoad*float64(m.units))
			outcomes, err := compare(cmd.Context(), h, 1, jobs, []policy{defragging, baseline, packed})
			if err != nil {
				return err
			}
			theirs, ours, ideal := outcomes[baseline].rejectedShare(), outcomes[defragging], replayIdeal(h, m, jobs).rejectedShare()
			closed := (theirs - ours.rejectedShare()) / (theirs - ideal)
			figure := percent(closed)
			if i < 4 {
				figure = judge("the share of the possible gain on "+m.name, figure, closed >= 0.75, "at least 75%")
			}
			t.add(m.name, percent(theirs), percent(outcomes[packed].rejectedShare()), percent(ours.rejectedShare()), percent(ideal), figure,
				fmt.Sprintf("%.3f", float64(ours.evictions)/float64(ours.admitted)))
		}
		t.print("The share of the requested compute that is rejected, with defrag")
		return nil
	}
	return cmd
}

// makeRoom carries out the plugin's plan for a job, and returns its evictions.
func (n *node) makeRoom(ctx context.Context, live []running, j job) int {
	scene := rig.NewScene(n.driver)
	scene.AddNode(rig.NodeName, n.slices)
	for _, r := range live {
		scene.Run(r.device, rig.NodeName, r.device, n.request("r", r.profile, 1))
	}
	plan := defrag.Find(ctx, cluster.New(&scene.Snapshot), nil, &defrag.Demand{Profile: j.profile}, defragLimits)
	moved := map[string]string{}
	for _, move := range plan.Moves {
		moved[move.From[0].Name] = move.To[0].Name
		n.held.Delete(move.From[0].Name)
	}
	for i, r := range live {
		if to, ok := moved[r.device]; ok {
			live[i].device = to
			n.held.Insert(to)
		}
	}
	return len(plan.Moves)
}

// counts is how many jobs there are of each size.
type counts [6]int

// replayIdeal admits a job whenever some arrangement of all the jobs fits.
func replayIdeal(h hardware, m mix, jobs []job) (o outcome) {
	index := func(profile string) int {
		return slices.IndexFunc(m.sizes, func(s size) bool { return s.profile == profile })
	}
	card := h.cards[0]
	var layouts []counts
	var walk func(devices []device.AllocatableDevice, left device.CounterSets, have counts)
	walk = func(devices []device.AllocatableDevice, left device.CounterSets, have counts) {
		if !slices.Contains(layouts, have) {
			layouts = append(layouts, have)
		}
		for i, dev := range devices {
			if k := index(dev.Profile); k >= 0 && left.Covers(dev.ConsumesCounters) {
				more := have
				more[k]++
				left.Sub(dev.ConsumesCounters)
				walk(devices[i+1:], left, more)
				left.Add(dev.ConsumesCounters)
			}
		}
	}
	walk(card.Devices, card.SharedCounters(), counts{})

	type state struct {
		counts
		cards int
	}
	known := map[state]bool{}
	var fits func(state) bool
	fits = func(s state) bool {
		if answer, ok := known[s]; ok || s.counts == (counts{}) || s.cards == 0 {
			return answer || s.counts == counts{}
		}
		known[s] = slices.ContainsFunc(layouts, func(layout counts) bool {
			rest := state{cards: s.cards - 1}
			for k := range layout {
				rest.counts[k] = max(s.counts[k]-layout[k], 0)
			}
			return rest.counts != s.counts && fits(rest)
		})
		return known[s]
	}

	var live []job
	for _, j := range jobs {
		live = append(slices.DeleteFunc(live, func(r job) bool { return r.arrival+r.lifetime <= j.arrival }), j)
		s := state{cards: len(h.cards)}
		for _, r := range live {
			s.counts[index(r.profile)]++
		}
		if o.requested += j.units; !fits(s) {
			o.refused, live = o.refused+j.units, live[:len(live)-1]
		}
	}
	return o
}
