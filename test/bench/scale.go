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

// layout is a fleet whose slices have one order, and what it achieved.
type layout struct {
	*fleet
	bytesPerNode float64
	// seconds has the time of each batch, by mix.
	seconds [][]float64
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "scale", Short: "Pods scheduled per second on many half-full nodes", Args: cobra.NoArgs}
	sizes := cmd.Flags().UintSlice("nodes", []uint{100, 1000}, "sizes of the cluster")
	pods := cmd.Flags().Uint("pods", 20, "pods in a batch")
	batches := cmd.Flags().Uint("batches", 6, "batches to time for each mix")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := discover(cmd.Context(), typicalMix.models)
		for i := 0; i < len(*sizes) && err == nil; i++ {
			err = compareLayouts(cmd.Context(), h, int((*sizes)[i]), max(int(*pods), 1), max(int(*batches), 1))
		}
		return err
	}
	return cmd
}

// compareLayouts keeps both fleets up, and gives them each batch in turn.
func compareLayouts(ctx context.Context, h hardware, nodes, pods, batches int) (err error) {
	var layouts []*layout
	defer func() {
		for _, l := range layouts {
			err = errors.Join(err, l.close())
		}
	}()
	for _, order := range []v1alpha1.Order{byName, v1alpha1.Pack} {
		f, err := newFleet(ctx, h, defaultScheduler)
		if err != nil {
			return err
		}
		l := &layout{fleet: f, seconds: make([][]float64, len(h100Mixes))}
		layouts = append(layouts, l)
		if err := l.fill(ctx, order, nodes); err != nil {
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
	printScale(nodes, pods*batches, layouts[0], layouts[1])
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

func (l *layout) fill(ctx context.Context, order v1alpha1.Order, nodes int) (err error) {
	states := make([]*node, nodeStates)
	for i := range states {
		if states[i], err = halfFull(ctx, l.hardware, order, uint64(i)); err != nil {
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

func printScale(nodes, pods int, theirs, ours *layout) {
	t := table{{"MIX", "NAME ORDER", "PACK", "PACK / NAME ORDER", "RANGE OF THE SINGLE BATCHES"}}
	for i, m := range h100Mixes {
		var ourTime, theirTime float64
		var ratios []float64
		for batch, seconds := range ours.seconds[i] {
			ourTime, theirTime = ourTime+seconds, theirTime+theirs.seconds[i][batch]
			ratios = append(ratios, theirs.seconds[i][batch]/seconds)
		}
		figure := ratio(theirTime, ourTime)
		if m.name == typicalMix.name {
			figure = judge(fmt.Sprintf("the throughput on %d nodes", nodes), figure, theirTime >= 0.8*ourTime, "at least 0.8")
		}
		batches := fmt.Sprintf("%.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
		t.add(m.name, ratio(float64(pods), theirTime), ratio(float64(pods), ourTime), figure, batches)
	}
	kib := func(l *layout) string { return fmt.Sprintf("%.0f KiB", l.bytesPerNode/1024) }
	t.add("size of a node's ResourceSlices", kib(theirs), kib(ours), ratio(ours.bytesPerNode, theirs.bytesPerNode))
	t.print(fmt.Sprintf("Pods scheduled per second on %d half-full nodes", nodes))
}
