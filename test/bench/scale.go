package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// nodeStates is how many different half-full nodes a fleet has.
const nodeStates = 50

// layout is a way to publish a node's devices, and what a fleet of such nodes achieved.
type layout struct {
	name     string
	hardware hardware
	order    v1alpha1.Order

	*fleet
	bytesPerNode float64
	// seconds has the time of each batch, by mix.
	seconds [][]float64
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "scale", Short: "Pods scheduled per second on many half-full nodes", Args: cobra.NoArgs}
	sizes := cmd.Flags().UintSlice("nodes", []uint{100, 1000}, "sizes of the cluster")
	run := addBatchFlags(cmd)
	target := func(m mix) float64 {
		if m.name == typicalMix.name {
			return 0.8
		}
		return 0
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := discover(cmd.Context(), typicalMix.models)
		for i := 0; i < len(*sizes) && err == nil; i++ {
			theirs, ours := &layout{name: "NAME ORDER", hardware: h, order: byName}, &layout{name: "PACK", hardware: h, order: v1alpha1.Pack}
			err = run.compare(cmd.Context(), int((*sizes)[i]), theirs, ours, target)
		}
		return err
	}
	return cmd
}

// batchFlags say how many pods of each mix are scheduled.
type batchFlags struct{ pods, batches *uint }

func addBatchFlags(cmd *cobra.Command) batchFlags {
	return batchFlags{cmd.Flags().Uint("pods", 20, "pods in a batch"), cmd.Flags().Uint("batches", 6, "batches to time for each mix")}
}

// compare keeps both fleets up, and gives them each batch in turn. The target of a mix,
// unless it is 0, is the least that our throughput may be as a multiple of theirs.
func (b batchFlags) compare(ctx context.Context, nodes int, theirs, ours *layout, target func(mix) float64) (err error) {
	pods, batches := max(int(*b.pods), 1), max(int(*b.batches), 1)
	layouts := []*layout{theirs, ours}
	defer func() {
		for _, l := range layouts {
			if l.fleet != nil {
				err = errors.Join(err, l.close())
			}
		}
	}()
	for _, l := range layouts {
		if l.fleet, err = newFleet(ctx, l.hardware, defaultScheduler); err != nil {
			return err
		}
		l.seconds = make([][]float64, len(h100Mixes))
		if err := l.fill(ctx, nodes); err != nil {
			return err
		}
		// The first batch waits for the scheduler's caches.
		if _, err := l.time(ctx, typicalMix.jobs(0, pods, 1)); err != nil {
			return err
		}
	}
	for batch := range batches {
		for i, m := range h100Mixes {
			for _, l := range inTurn(layouts, batch) {
				took, err := l.time(ctx, m.jobs(uint64(batch+1), pods, 1))
				if err != nil {
					return err
				}
				l.seconds[i] = append(l.seconds[i], took.Seconds())
			}
		}
	}
	printScale(nodes, pods*batches, theirs, ours, target)
	return nil
}

// halfFull returns a node that has taken jobs until half of it is in use.
func halfFull(ctx context.Context, h hardware, order v1alpha1.Order, seed uint64) (*node, error) {
	n, used := newNode(h, order), 0
	for _, j := range typicalMix.jobs(seed, typicalMix.units, 1) {
		if used += j.units; used > typicalMix.units/2 {
			used -= j.units
			continue
		}
		if _, err := n.grant(ctx, j.profile); err != nil {
			return nil, err
		}
		n.reorder(n.held)
	}
	return n, nil
}

func (l *layout) fill(ctx context.Context, nodes int) (err error) {
	states := make([]*node, nodeStates)
	for i := range states {
		if states[i], err = halfFull(ctx, l.hardware, l.order, uint64(i)); err != nil {
			return err
		}
	}
	var bytes atomic.Int64
	err = inParallel(nodes, func(i int) error {
		size, err := l.addNode(ctx, fmt.Sprint("node-", i), states[i%nodeStates])
		bytes.Add(int64(size))
		return err
	})
	if err != nil {
		return err
	}
	l.bytesPerNode = float64(bytes.Load()) / float64(nodes)
	return l.startScheduler(ctx)
}

// time schedules a batch of pods and removes them again.
func (l *layout) time(ctx context.Context, jobs []job) (time.Duration, error) {
	var pods []*workPod
	for _, j := range jobs {
		pods = append(pods, &workPod{job: j})
	}
	took, err := l.schedule(ctx, pods)
	if err != nil {
		return 0, err
	}
	for _, p := range pods {
		if p.node == "" {
			return 0, fmt.Errorf("a pod for %s found no node; use more --nodes or fewer --pods", p.profile)
		}
	}
	return took, l.remove(ctx, pods)
}

func printScale(nodes, pods int, theirs, ours *layout, target func(mix) float64) {
	t := table{{"MIX", theirs.name, ours.name, ours.name + " / " + theirs.name, "RANGE OF THE SINGLE BATCHES"}}
	for i, m := range h100Mixes {
		var ourTime, theirTime float64
		var ratios []float64
		for batch, seconds := range ours.seconds[i] {
			ourTime, theirTime = ourTime+seconds, theirTime+theirs.seconds[i][batch]
			ratios = append(ratios, theirs.seconds[i][batch]/seconds)
		}
		figure := ratio(theirTime, ourTime)
		if least := target(m); least > 0 {
			what := fmt.Sprintf("the throughput of %s on %d nodes", m.name, nodes)
			figure = judge(what, figure, theirTime >= least*ourTime, fmt.Sprint("at least ", least))
		}
		batches := fmt.Sprintf("%.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
		t.add(m.name, ratio(float64(pods), theirTime), ratio(float64(pods), ourTime), figure, batches)
	}
	kib := func(l *layout) string { return fmt.Sprintf("%.0f KiB", l.bytesPerNode/1024) }
	t.add("size of a node's ResourceSlices", kib(theirs), kib(ours), ratio(ours.bytesPerNode, theirs.bytesPerNode))
	t.print(fmt.Sprintf("Pods scheduled per second on %d half-full nodes", nodes))
}
