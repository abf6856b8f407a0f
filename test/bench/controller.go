package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

const (
	// The controller's targets, as multiples of the scheduler's memory and time.
	maxMemoryRatio, maxTimeRatio = 0.5, 3
	// maxGrowthPerNode is 12-fold for ten times the nodes.
	maxGrowthPerNode = 1.2
	// idleTime is longer than the period of steering's resync, and than those of healing's rounds.
	idleTime = 35 * time.Second
)

// A need is a kind of pod for which a crowdedFleet has room only after evictions.
type need struct {
	title, priorityClass string
	size                 size
	eviction             v1alpha1.EvictionKind
}

var needs = []need{
	{"pod that needs a move", "", size3g, v1alpha1.EvictionMove},
	{"pod that needs a preemption", urgentClass, size7g, v1alpha1.EvictionPreempt},
}

// costs are what the scheduler and the controller take at one size of the cluster. Times are means, in seconds.
type costs struct {
	nodes                 int
	scheduler, controller footprint
	// placing is the scheduler's time for a pod that fits.
	placing float64
	// first and later have an entry for each of the needs. The controller keeps what it learns of selectors from the first pod.
	first, later []decision
	idleWrites   float64
}

// decision is the scheduler's time to refuse a pod, and the controller's time to decide on a plan for that pod.
type decision struct{ scheduler, controller float64 }

func controllerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "controller", Short: "The memory, time and writes of kerf-controller beside the scheduler", Args: cobra.NoArgs}
	sizes := cmd.Flags().UintSlice("nodes", []uint{fewNodes, manyNodes}, "the two sizes of the cluster; the targets apply to the second")
	pods := cmd.Flags().Uint("pods", 4, "pods to time of each kind, after the first")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if len(*sizes) != 2 || (*sizes)[0] == 0 || (*sizes)[0] >= (*sizes)[1] {
			return errors.New("--nodes takes a smaller and then a larger size, such as 100,1000")
		}
		ctx := cmd.Context()
		f, err := newCrowdedFleet(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.close()) }()
		var results []costs
		for _, nodes := range *sizes {
			c, err := f.compare(ctx, int(nodes), max(int(*pods), 1))
			if err != nil {
				return fmt.Errorf("on %d nodes: %w; the controller's log ends:\n%s", nodes, err, f.lab.LogTail(lab.ControllerName, 10))
			}
			results = append(results, c)
		}
		printCosts(results[0], results[1])
		return nil
	}
	return cmd
}

// compare grows the fleet, and measures a new scheduler and a new controller, so that their peaks include their first lists.
func (f *crowdedFleet) compare(ctx context.Context, nodes, pods int) (c costs, err error) {
	c.nodes = nodes
	began := time.Now()
	if err := f.grow(ctx, nodes); err != nil {
		return c, err
	}
	fmt.Printf("Filled %d nodes in %v.\n", nodes, time.Since(began).Round(time.Second))
	if err := f.startBoth(ctx); err != nil {
		return c, err
	}
	if c.placing, err = f.timePlacing(ctx, pods); err != nil {
		return c, err
	}
	for _, n := range needs {
		first, err := f.timeDeciding(ctx, n, 1)
		if err != nil {
			return c, err
		}
		later, err := f.timeDeciding(ctx, n, pods)
		if err != nil {
			return c, err
		}
		c.first, c.later = append(c.first, first), append(c.later, later)
	}
	if c.idleWrites, err = f.countIdleWrites(ctx); err != nil {
		return c, err
	}
	if c.scheduler, c.controller, err = f.footprints(ctx); err != nil {
		return c, err
	}
	return c, f.stopBoth(ctx)
}

// timePlacing returns the scheduler's time for a pod that fits.
func (f *crowdedFleet) timePlacing(ctx context.Context, pods int) (float64, error) {
	return meanDuring(ctx, f.lab.SchedulerMetrics, schedulerSeconds, func() (err error) {
		for i := 0; i < pods && err == nil; i++ {
			err = f.placeOne(ctx)
		}
		return err
	})
}

func (f *crowdedFleet) timeDeciding(ctx context.Context, n need, pods int) (d decision, err error) {
	d.scheduler, err = meanDuring(ctx, f.lab.SchedulerMetrics, schedulerSeconds, func() (err error) {
		d.controller, err = meanDuring(ctx, f.controllerMetrics, controllerSeconds, func() (err error) {
			for i := 0; i < pods && err == nil; i++ {
				err = f.makeRoomForOne(ctx, n)
			}
			return err
		})
		return err
	})
	if err != nil {
		return d, fmt.Errorf("time a %s: %w", n.title, err)
	}
	return d, nil
}

// countIdleWrites counts the writes of all clients, since the API server's metrics do not say who wrote.
func (f *crowdedFleet) countIdleWrites(ctx context.Context) (float64, error) {
	var counts []float64
	var earlier []byte
	// The first pause is for the events of the last plan.
	for _, pause := range []time.Duration{3 * time.Second, idleTime} {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(pause):
		}
		text, err := f.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return 0, err
		}
		count, err := sumSeries(text, "apiserver_request_total", isWriteOtherThanLease)
		if err != nil {
			return 0, err
		}
		if earlier != nil {
			fmt.Print(changedWrites(earlier, text))
		}
		counts, earlier = append(counts, count), text
	}
	return counts[1] - counts[0], nil
}

func printCosts(few, many costs) {
	t := table{{"", fmt.Sprint(few.nodes, " NODES"), fmt.Sprint(many.nodes, " NODES"), "GROWTH", "CONTROLLER / SCHEDULER"}}
	maxGrowth := maxGrowthPerNode * float64(many.nodes) / float64(few.nodes)
	mib := func(amount float64) string { return fmt.Sprintf("%.0f MiB", amount) }
	ms := func(seconds float64) string { return fmt.Sprintf("%.0f ms", 1000*seconds) }
	// A row of the controller is compared with the last row of the scheduler.
	var baseline float64
	scheduler := func(what string, format func(float64) string, small, large float64) {
		baseline = large
		t.add("the scheduler's "+what, format(small), format(large), ratio(large, small), "")
	}
	controller := func(what string, format func(float64) string, small, large, maxRatio float64) {
		what = "the controller's " + what
		growth := judge("the growth of "+what, ratio(large, small), large <= maxGrowth*small, fmt.Sprintf("at most %.3g", maxGrowth))
		t.add(what, format(small), format(large), growth, judgeRatio(what, large, baseline, maxRatio))
	}
	scheduler("memory at rest", mib, few.scheduler.now, many.scheduler.now)
	controller("memory at rest", mib, few.controller.now, many.controller.now, maxMemoryRatio)
	scheduler("peak memory", mib, few.scheduler.peak, many.scheduler.peak)
	controller("peak memory", mib, few.controller.peak, many.controller.peak, maxMemoryRatio)
	for i, n := range needs {
		scheduler("time for the first "+n.title, ms, few.first[i].scheduler, many.first[i].scheduler)
		controller("time for the first "+n.title, ms, few.first[i].controller, many.first[i].controller, maxTimeRatio)
	}
	scheduler("time for a pod that fits", ms, few.placing, many.placing)
	for i, n := range needs {
		controller("time for a later "+n.title, ms, few.later[i].controller, many.later[i].controller, maxTimeRatio)
	}
	for i, n := range needs {
		scheduler("time for a later "+n.title, ms, few.later[i].scheduler, many.later[i].scheduler)
	}
	writes := func(c costs) string {
		return judge(fmt.Sprintf("the number of idle writes on %d nodes", c.nodes), fmt.Sprint(c.idleWrites), c.idleWrites == 0, "none")
	}
	t.add(fmt.Sprint("writes in ", idleTime, " of rest"), writes(few), writes(many), "", "")
	t.print("kerf-controller beside kube-scheduler")
}
