package nvidia

import (
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Process names a process that uses CUDA, in all namespaces alike. It is the id of the process's core.Lease.
type Process uint64

// firstProcessPID lies beyond the kernel's range, and beyond the ids of the clients.
const firstProcessPID = 6_000_000

// PID returns the id under which NVML lists the process.
func (p Process) PID() int { return firstProcessPID + int(p) }

// Context is a CUDA context. It lasts no longer than its process.
type Context struct {
	ID      uint64
	Process Process
	// Server is the MPS server that the context belongs to, or 0. In a server's own context it equals Process.
	Server Process
	// Instance is the id of the GPU instance, or WholeGPU.
	Instance int
	Cgroup   core.Cgroup
	// Bytes is the memory of the context itself, and of its allocations.
	Bytes uint64
	// Failure is the CUDA error that has made the context unusable, or 0.
	Failure int
}

// ComputeMode says how many processes can have a context on a device. The values are NVML's.
type ComputeMode int

// The modes that today's drivers accept.
const (
	ComputeDefault          ComputeMode = 0
	ComputeProhibited       ComputeMode = 2
	ComputeExclusiveProcess ComputeMode = 3
)

// Usage is what goes on on one device.
type Usage struct {
	Contexts []Context
	Mode     ComputeMode
	// Limits are those of the cgroups that exist. Changes to them are not stored.
	Limits []MemoryLimit
}

// Bytes returns the memory that the matching contexts have.
func (u *Usage) Bytes(matches func(Context) bool) (sum uint64) {
	for _, c := range u.Contexts {
		if matches(c) {
			sum += c.Bytes
		}
	}
	return sum
}

// Used returns the memory that all contexts have.
func (u *Usage) Used() uint64 { return u.Bytes(func(Context) bool { return true }) }

// UsedIn returns the memory that the contexts in and below a cgroup have.
func (u *Usage) UsedIn(cgroup core.Cgroup) uint64 {
	return u.Bytes(func(c Context) bool { return cgroup.Contains(c.Cgroup) })
}

// Contexts lists the contexts on the GPU and on its instances.
func (g *GPU) Contexts() ([]Context, error) {
	s, err := g.store.Load()
	if err != nil {
		return nil, err
	}
	return g.living(s.Contexts)
}

// living returns a new list of the contexts whose process has not ended.
func (g *GPU) living(contexts []Context) (alive []Context, err error) {
	for _, c := range contexts {
		leased, err := g.machine.Leased(uint64(c.Process))
		if err != nil {
			return nil, err
		}
		if leased {
			alive = append(alive, c)
		}
	}
	return alive, nil
}

// hasContext reports whether a GPU instance, or WholeGPU, has a context.
func (s *state) hasContext(instance int) bool {
	return slices.ContainsFunc(s.Contexts, func(c Context) bool { return c.Instance == instance })
}

// Usage returns what goes on on the device.
func (d Device) Usage() (Usage, error) {
	s, err := d.GPU.store.Load()
	if err != nil {
		return Usage{}, err
	}
	return d.usage(&s)
}

func (d Device) usage(s *state) (u Usage, err error) {
	mode, err := d.computeMode(s)
	if err != nil {
		return u, err
	}
	u.Mode = *mode
	if d.Instance == WholeGPU {
		u.Limits = slices.DeleteFunc(slices.Clone(s.Limits), func(l MemoryLimit) bool { return !d.GPU.machine.HasCgroup(l.Cgroup) })
	}
	u.Contexts, err = d.GPU.living(slices.DeleteFunc(slices.Clone(s.Contexts), func(c Context) bool { return c.Instance != d.Instance }))
	return u, err
}

// Update commits a change to the device's contexts or mode, unless change fails.
// It needs no lock of the chip.
func (d Device) Update(change func(*Usage) error) error {
	return d.GPU.store.Update(func(s *state) error {
		u, err := d.usage(s)
		if err != nil {
			return err
		}
		if err := change(&u); err != nil {
			return err
		}
		s.Contexts = append(slices.DeleteFunc(s.Contexts, func(c Context) bool { return c.Instance == d.Instance }), u.Contexts...)
		mode, err := d.computeMode(s)
		if err == nil {
			*mode = u.Mode
		}
		return err
	})
}

// SetComputeMode takes effect for the next context.
func (d Device) SetComputeMode(mode ComputeMode) error {
	if !slices.Contains([]ComputeMode{ComputeDefault, ComputeProhibited, ComputeExclusiveProcess}, mode) {
		return ErrInvalidArgument
	}
	return d.Update(func(u *Usage) error {
		u.Mode = mode
		return nil
	})
}

// computeMode returns where the device's mode is kept. It fails if the device does not exist at present.
func (d Device) computeMode(s *state) (*ComputeMode, error) {
	if d.Instance != WholeGPU {
		gi, err := s.instance(d.Instance)
		if err != nil {
			return nil, err
		}
		return &gi.ComputeMode, nil
	}
	if s.MIG {
		return nil, fmt.Errorf("MIG is on: %w", ErrNotSupported)
	}
	return &s.ComputeMode, nil
}
