package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/controller/room"
	"github.com/kerf-dra/kerf/test/rig"
)

var (
	movable      = map[string]string{v1alpha1.LabelMovable: "true"}
	movesHeading = []string{"MIX", "NAME ORDER", "WITH MOVES", "THE IDEAL", "SHARE OF THE GAP CLOSED", "EVICTIONS PER ADMITTED POD"}
)

func defragCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "defrag", Short: "The packing when the controller's planner moves pods", Args: cobra.NoArgs}
	arrivals := cmd.Flags().Uint("arrivals", 10_000, "jobs in each mix")
	seed := cmd.Flags().Uint64("seed", 1, "seed of the arrivals")
	lifetime := cmd.Flags().Duration("lifetime", time.Hour, "mean lifetime of a pod, against which the rest after a move counts")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *lifetime <= 0 {
			return errors.New("--lifetime must be positive")
		}
		debug.SetGCPercent(1000)
		t := table{append(movesHeading, "MOVES PER HOUR")}
		for _, m := range h100Mixes {
			h, err := discover(cmd.Context(), m.models)
			if err != nil {
				return err
			}
			jobs, best := m.jobs(*seed, max(int(*arrivals), 1), offeredLoad*float64(m.units)), newIdeal(h, 1, m)
			moving := policy{order: v1alpha1.Pack, mover: newMover(best, *lifetime)}
			outcomes, err := compare(cmd.Context(), h, 1, jobs, []policy{moving, baseline})
			if err != nil {
				return err
			}
			hours := jobs[len(jobs)-1].arrival * lifetime.Hours()
			row := judgeMoves(m.name, outcomes[baseline], outcomes[moving], best.replay(jobs))
			t.add(append(row, ratio(float64(outcomes[moving].evictions), hours))...)
		}
		t.print("The share of the requested compute that is rejected")
		return nil
	}
	return cmd
}

// judgeMoves returns the cells under movesHeading.
func judgeMoves(name string, theirs, ours, best outcome) []string {
	gap, closed := theirs.refused-best.refused, theirs.refused-ours.refused
	share := "undefined for so few arrivals"
	if gap > 0 {
		share = percent(float64(closed) / float64(gap))
	}
	evictions := float64(ours.evictions) / float64(ours.admitted)
	return []string{
		name, percent(theirs.rejectedShare()), percent(ours.rejectedShare()), percent(best.rejectedShare()),
		judge("the share of the gap closed on "+name, share, gap > 0 && 10*closed >= 9*gap, "at least 90%"),
		judge("the evictions per admitted pod on "+name, fmt.Sprintf("%.3f", evictions), evictions <= 0.1, "at most 0.1"),
	}
}

// mover plays the controller in a replay on one node. Its times are in mean lifetimes of a pod.
type mover struct {
	// ideal, if set, saves the searches that cannot succeed, which are the longest.
	ideal *ideal
	// rest is how long a job is not moved again, and restsUntil is when that ends for each job that has been moved.
	rest       float64
	restsUntil map[job]float64
}

func newMover(best *ideal, lifetime time.Duration) *mover {
	return &mover{ideal: best, rest: float64(room.RestAfterMove) / float64(lifetime), restsUntil: map[job]float64{}}
}

// makeRoom carries out the controller's plan for a job, and returns its evictions.
func (m *mover) makeRoom(ctx context.Context, n *node, live []running, j job) int {
	jobs := []job{j}
	for _, r := range live {
		jobs = append(jobs, r.job)
	}
	if m.ideal != nil && !m.ideal.fits(jobs) {
		return 0
	}
	moved := map[string]string{}
	for _, move := range m.plan(ctx, n, live, j).Moves {
		moved[move.From[0].Name] = move.To[0].Name
		n.held.Delete(move.From[0].Name)
	}
	for i, r := range live {
		if to, ok := moved[r.device]; ok {
			live[i].device, m.restsUntil[r.job] = to, j.arrival+m.rest
			n.held.Insert(to)
		}
	}
	return len(moved)
}

// plan searches as the controller does, in a cluster in which each pod is named after its device.
func (m *mover) plan(ctx context.Context, n *node, live []running, j job) defrag.Plan {
	scene := rig.NewScene(n.driver)
	scene.AddNode(rig.NodeName, n.slices)
	resting := map[string]bool{}
	for _, r := range live {
		scene.Run(r.device, rig.NodeName, r.device, n.request("r", r.profile, 1)).Labels = movable
		resting[r.device] = j.arrival < m.restsUntil[r.job]
	}
	waiter, _ := scene.Wait("waiter", n.request("r", j.profile, int64(j.count)))
	c := cluster.New(&scene.Snapshot)
	rules := defrag.Policy{Protected: func(pod *cluster.Pod) bool { return resting[pod.Name] }}
	return defrag.MakeRoom(ctx, c, nil, c.Pod(waiter.Namespace, waiter.Name), defrag.Allow{Moves: true}, rules, room.SearchLimits)
}
