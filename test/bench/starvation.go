package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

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

func starvationCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "starvation", Short: "How long 8-GPU jobs wait among small pods, by scheduler settings", Args: cobra.NoArgs}
	duration := cmd.Flags().Float64("lifetimes", 4, "length of the run, in mean lifetimes of a pod")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		shipped, err := os.ReadFile(filepath.Join(checkout, "deployments/scheduler/pack.yaml"))
		if err != nil {
			return err
		}
		h, err := discover(ctx, typicalMix.models)
		if err != nil {
			return err
		}
		t := table{{"SCHEDULER'S SETTINGS", "JOBS", "JOBS THAT STARTED", "MEAN WAIT, IN POD LIFETIMES", "SMALL PODS REJECTED"}}
		for _, setting := range []struct {
			name, config string
			bare         bool
		}{
			{"the defaults", defaultScheduler, false},
			{"pack.yaml", string(shipped), false},
			{"pack.yaml, with pods that request no CPU or memory", string(shipped), true},
		} {
			f, err := newFleet(ctx, h, setting.config)
			if err != nil {
				return err
			}
			w, err := f.starve(ctx, *duration, setting.bare)
			if err := errors.Join(err, f.close()); err != nil {
				return err
			}
			t.add(setting.name, fmt.Sprint(w.jobs), fmt.Sprint(w.started), ratio(w.total, float64(w.jobs)), fmt.Sprint(w.refused))
		}
		t.print(fmt.Sprintf("8-GPU jobs on %d nodes", starvationNodes))
		return nil
	}
	return cmd
}

// starve runs in simulated time. A waiting job is submitted as soon as some node
// is empty, ahead of small pods, so the scheduler's backoff plays no part.
func (f *fleet) starve(ctx context.Context, duration float64, bare bool) (w waits, err error) {
	idle := newNode(f.hardware, v1alpha1.Fixed)
	err = inParallel(starvationNodes, func(i int) error {
		_, err := f.addNode(ctx, fmt.Sprint("node-", i), idle)
		return err
	})
	if err := errors.Join(err, f.startScheduler(ctx)); err != nil {
		return w, err
	}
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
