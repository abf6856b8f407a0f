package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const (
	starvationNodes = 50
	// The small pods' and the 8-GPU jobs' shares of the cluster.
	smallLoad, largeLoad = 0.5, 0.2
	// tick is the step of simulated time, in mean lifetimes.
	tick = 0.05
	// warmUp is how long only small pods come.
	warmUp = 1.0
)

var largeJobs = mix{sizes: []size{{whole, 56}}, weights: []int{1}}

// waits is what became of the 8-GPU jobs.
type waits struct {
	jobs, started int
	// total counts a job that never started up to the end of the run.
	total float64
	// refused is how many small pods found no room.
	refused int
}

// A setting is one row of the benchmark.
type setting struct {
	name, title string
	// packYAML gives the scheduler pack.yaml, and steered runs kerf-controller.
	packYAML, steered bool
	// bare pods request no CPU or memory, and replicas belong to one Service.
	bare, replicas bool
}

var starvationSettings = []setting{
	{name: "defaults", title: "the defaults"},
	{name: "steering", title: "the defaults, with steering", steered: true},
	{name: "steering-replicas", title: "the defaults, with steering and pods of one Service", steered: true, replicas: true},
	{name: "pack", title: "pack.yaml", packYAML: true},
	{name: "pack-bare", title: "pack.yaml, with pods that request no CPU or memory", packYAML: true, bare: true},
}

func starvationCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "starvation", Short: "How long 8-GPU jobs wait among small pods, by scheduler settings", Args: cobra.NoArgs}
	duration := cmd.Flags().Float64("lifetimes", 4, "length of the run, in mean lifetimes of a pod")
	var names []string
	for _, s := range starvationSettings {
		names = append(names, s.name)
	}
	rows := cmd.Flags().StringSlice("rows", names, "the settings to measure")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		for _, row := range *rows {
			if !slices.Contains(names, row) {
				return fmt.Errorf("--rows names %q; choose from %s", row, strings.Join(names, ", "))
			}
		}
		h, err := discover(ctx, typicalMix.models)
		if err != nil {
			return err
		}
		t := table{{"SCHEDULER'S SETTINGS", "JOBS", "JOBS THAT STARTED", "MEAN WAIT, IN POD LIFETIMES", "SMALL PODS REJECTED"}}
		for _, row := range *rows {
			s := starvationSettings[slices.Index(names, row)]
			w, err := s.measure(ctx, h, *duration)
			if err != nil {
				return err
			}
			started := fmt.Sprint(w.started)
			if s.steered {
				started = judge("the number of jobs that started with "+s.name, started, 27*w.started >= 25*w.jobs, "at least 25 in 27")
			}
			t.add(s.title, fmt.Sprint(w.jobs), started, ratio(w.total, float64(w.jobs)), fmt.Sprint(w.refused))
		}
		t.print(fmt.Sprintf("8-GPU jobs on %d nodes", starvationNodes))
		return nil
	}
	return cmd
}

// measure runs the workload on a new fleet with this setting.
func (s setting) measure(ctx context.Context, h hardware, duration float64) (w waits, err error) {
	config := []byte(defaultScheduler)
	if s.packYAML {
		if config, err = os.ReadFile(filepath.Join(checkout, "deployments/scheduler/pack.yaml")); err != nil {
			return w, err
		}
	}
	f, err := newFleet(ctx, h, string(config))
	if err != nil {
		return w, err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	idle := newNode(f.hardware, v1alpha1.Fixed)
	err = inParallel(starvationNodes, func(i int) error {
		_, err := f.addNode(ctx, fmt.Sprint("node-", i), idle)
		return err
	})
	if err == nil && s.replicas {
		err = f.addService(ctx)
	}
	if err == nil && s.steered {
		err = f.startSteering(ctx, starvationNodes)
	}
	if err := errors.Join(err, f.startScheduler(ctx)); err != nil {
		return w, err
	}
	return f.starve(ctx, duration, s.bare)
}

// starve runs in simulated time. A waiting job is submitted as soon as some node
// is empty, ahead of small pods, so the scheduler's backoff plays no part.
func (f *fleet) starve(ctx context.Context, duration float64, bare bool) (w waits, err error) {
	units := float64(starvationNodes * typicalMix.units)
	plenty := int(duration*units) + 1
	small, large := h100Mixes[0].jobs(1, plenty, smallLoad*units), largeJobs.jobs(2, plenty, largeLoad*units)
	large = slices.DeleteFunc(large, func(j job) bool { return j.arrival < warmUp || j.arrival > duration-tick })
	w.jobs = len(large)

	var live []*workPod
	for now := 0.0; now < duration; now += tick {
		var ended, batch []*workPod
		busy := map[string]bool{}
		live = slices.DeleteFunc(live, func(p *workPod) bool {
			if p.node == "" || p.arrival+p.lifetime <= now {
				ended = append(ended, p)
				return true
			}
			busy[p.node] = true
			return false
		})
		for i := 0; i < min(len(large), starvationNodes-len(busy)) && large[i].arrival <= now; i++ {
			large[i].count = gpus
			batch = append(batch, &workPod{job: large[i], bare: bare})
		}
		large = large[len(batch):]
		for ; len(small) > 0 && small[0].arrival <= now; small = small[1:] {
			batch = append(batch, &workPod{job: small[0], bare: bare})
		}
		if err := f.remove(ctx, ended); err != nil {
			return w, err
		}
		if _, err := f.schedule(ctx, batch); err != nil {
			return w, err
		}
		for _, p := range batch {
			switch {
			case p.count == 1 && p.node == "":
				w.refused++
			case p.node == "":
				large = slices.Insert(large, 0, p.job)
			case p.count > 1:
				w.started, w.total, p.arrival = w.started+1, w.total+now-p.arrival, now
			}
		}
		live = append(live, batch...)
	}
	for _, j := range large {
		w.total += duration - j.arrival
	}
	return w, nil
}
