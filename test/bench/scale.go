package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// nodeStates is how many different half-full nodes a fleet has.
const nodeStates = 50

// throughput is what a fleet achieved.
type throughput struct {
	// podsPerSecond is by mix.
	podsPerSecond []float64
	bytesPerNode  float64
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "scale", Short: "Pods scheduled per second on many half-full nodes", Args: cobra.NoArgs}
	sizes := cmd.Flags().UintSlice("nodes", []uint{100, 1000}, "sizes of the cluster")
	pods := cmd.Flags().Uint("pods", 60, "pods to time for each mix")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := discover(cmd.Context(), typicalMix.models)
		if err != nil {
			return err
		}
		for _, nodes := range *sizes {
			var results [2]throughput
			for i, order := range []v1alpha1.Order{byName, v1alpha1.Pack} {
				f, err := newFleet(cmd.Context(), h, defaultScheduler)
				if err != nil {
					return err
				}
				results[i], err = f.measure(cmd.Context(), order, int(nodes), int(*pods))
				if err := errors.Join(err, f.close()); err != nil {
					return err
				}
			}
			printScale(nodes, results[0], results[1])
		}
		return nil
	}
	return cmd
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

func (f *fleet) measure(ctx context.Context, order v1alpha1.Order, nodes, pods int) (result throughput, err error) {
	states := make([]*node, nodeStates)
	for i := range states {
		if states[i], err = halfFull(ctx, f.hardware, order, uint64(i)); err != nil {
			return result, err
		}
	}
	var bytes atomic.Int64
	err = inParallel(nodes, func(i int) error {
		size, err := f.addNode(ctx, fmt.Sprint("node-", i), states[i%nodeStates])
		bytes.Add(int64(size))
		return err
	})
	if err != nil {
		return result, err
	}
	result.bytesPerNode = float64(bytes.Load()) / float64(nodes)
	if err := f.startScheduler(ctx); err != nil {
		return result, err
	}
	// The first batch waits for the scheduler's caches.
	if _, err := f.rate(ctx, typicalMix, pods/3+1); err != nil {
		return result, err
	}
	for _, m := range h100Mixes {
		rate, err := f.rate(ctx, m, pods)
		if err != nil {
			return result, err
		}
		result.podsPerSecond = append(result.podsPerSecond, rate)
	}
	return result, nil
}

// rate schedules a batch of pods and removes them again.
func (f *fleet) rate(ctx context.Context, m mix, count int) (float64, error) {
	var pods []*workPod
	for _, j := range m.jobs(1, count, 1) {
		pods = append(pods, &workPod{job: j, count: 1})
	}
	took, err := f.schedule(ctx, pods)
	if err != nil {
		return 0, err
	}
	for _, p := range pods {
		if p.node == "" {
			return 0, fmt.Errorf("a pod for %s found no node; use more --nodes or fewer --pods", p.profile)
		}
	}
	return float64(count) / took.Seconds(), f.remove(ctx, pods)
}

func printScale(nodes uint, theirs, ours throughput) {
	t := table{{"WORKLOAD", "BY NAME", "PACK", "RATIO"}}
	for i, m := range h100Mixes {
		a, b := ours.podsPerSecond[i], theirs.podsPerSecond[i]
		figure := ratio(a, b)
		if m.String() == typicalMix.String() {
			figure = judge(fmt.Sprintf("the throughput on %d nodes", nodes), figure, a >= 0.8*b, "at least 0.8")
		}
		t.add(m.String(), fmt.Sprintf("%.2f", b), fmt.Sprintf("%.2f", a), figure)
	}
	t.add("KiB of slices per node", fmt.Sprintf("%.0f", theirs.bytesPerNode/1024), fmt.Sprintf("%.0f", ours.bytesPerNode/1024), ratio(ours.bytesPerNode, theirs.bytesPerNode))
	t.print(fmt.Sprintf("Pods scheduled per second on %d half-full nodes", nodes))
}
