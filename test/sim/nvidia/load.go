package nvidia

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Work is the load on a GPU with MIG off, or on a GPU instance.
type Work struct {
	// Load belongs to no process that NVML lists.
	Load core.Load `json:",omitzero"`
	Jobs []Job     `json:",omitempty"`
}

// Job is a process that has a load, and no context of the simulated CUDA.
type Job struct {
	Process Process
	Cgroup  string
	Load    core.Load
}

// Utilization returns the percentage of the time in which anything runs.
func (w Work) Utilization() int {
	sum := w.Load.Utilization
	for _, job := range w.Jobs {
		sum += job.Load.Utilization
	}
	return min(sum, 100)
}

// Bytes returns the memory that the work takes.
func (w Work) Bytes() uint64 {
	sum := w.Load.MemoryMiB
	for _, job := range w.Jobs {
		sum += job.Load.MemoryMiB
	}
	return uint64(sum) * MiB
}

// Work returns the work by the id of each GPU instance, and that of the GPU itself as WholeGPU.
func (g *GPU) Work() (map[int]Work, error) {
	s, err := g.store.Load()
	work := map[int]Work{WholeGPU: s.Work}
	for _, gi := range s.Instances {
		work[gi.ID] = gi.Work
	}
	return work, err
}

// HasGPM reports whether the GPU has GPU Performance Monitoring, which came with Hopper.
func (g *GPU) HasGPM() bool { return g.Model.Architecture.Code() >= Architecture("hopper").Code() }

// SetLoad implements core.Chip.
func (g *GPU) SetLoad(id int, load core.Load) error {
	return g.changeWork(id, load, func(w *Work) error {
		w.Load = load
		return nil
	})
}

// SetJob replaces the job that a cgroup has on a GPU instance, or on WholeGPU. A load without work ends the job.
func (g *GPU) SetJob(id int, cgroup string, load core.Load) error {
	if load.HasSensors() {
		return errors.New("a process has no temperature and no power: set them on the chip")
	}
	return g.changeWork(id, load, func(w *Work) error {
		w.Jobs = slices.DeleteFunc(w.Jobs, func(job Job) bool { return job.Cgroup == cgroup })
		if !load.HasWork() {
			return nil
		}
		serial, err := g.machine.NextSerial()
		if err != nil {
			return err
		}
		w.Jobs = append(w.Jobs, Job{Process: Process(serial), Cgroup: cgroup, Load: load})
		return g.ShowProcess(Process(serial), cgroup)
	})
}

func (g *GPU) changeWork(id int, load core.Load, change func(*Work) error) error {
	return g.update(func(s *state) error {
		work, memoryMiB := &s.Work, g.Model.MemoryMiB
		if id != core.WholeChip {
			gi, err := s.instance(id)
			if err != nil {
				return err
			}
			work, memoryMiB = &gi.Work, g.ProfileOf(*gi).MemoryMiB
		} else if s.MIG && load.HasWork() {
			return errors.New("MIG is on, so nothing runs on the whole GPU: put the load on a partition")
		}
		if err := load.Check(id, memoryMiB); err != nil {
			return err
		}
		return change(work)
	})
}

// ShowProcess gives a process its cgroup in the node's procfs. A container has the real procfs, which is left alone.
func (g *GPU) ShowProcess(p Process, cgroup string) error {
	if g.machine.Root() == "/" {
		return nil
	}
	tree := g.machine.Tree()
	tree.File(fmt.Sprintf("proc/%d/cgroup", p.PID()), "0::"+cgroup+"\n")
	return tree.Err()
}
