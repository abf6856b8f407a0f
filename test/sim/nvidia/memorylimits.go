package nvidia

import (
	"fmt"
	"math"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// NoLimit is the hard limit of a cgroup that has none.
const NoLimit uint64 = math.MaxUint64

// MemoryLimit is what one cgroup may have of one GPU, in bytes.
type MemoryLimit struct {
	Cgroup core.Cgroup
	// Soft is recorded, and guarantees nothing.
	Soft, Hard uint64
}

// HasMemoryLimits reports whether the driver can limit a cgroup's memory.
func (d Driver) HasMemoryLimits() bool { return !d.Before(615) }

// SetMemoryLimit limits the cgroup that has the given directory.
func (g *GPU) SetMemoryLimit(dir string, soft, hard uint64) error {
	cgroup, err := g.limitable(dir)
	if err != nil {
		return err
	}
	switch total := g.Whole().Memory; {
	case soft > hard:
		return fmt.Errorf("the soft limit is above the hard limit: %w", ErrInvalidArgument)
	case soft > total, hard > total && hard != NoLimit:
		return fmt.Errorf("the GPU has only %d MiB: %w", total/MiB, ErrInvalidArgument)
	}
	return g.store.Update(func(s *state) error {
		s.Limits = slices.DeleteFunc(s.Limits, func(l MemoryLimit) bool { return l.Cgroup == cgroup || g.lapsed(l) })
		if soft != 0 || hard != NoLimit {
			s.Limits = append(s.Limits, MemoryLimit{Cgroup: cgroup, Soft: soft, Hard: hard})
		}
		return nil
	})
}

// MemoryLimit returns the limit of the cgroup that has the given directory, and the bytes that count against it.
func (g *GPU) MemoryLimit(dir string) (limit MemoryLimit, used uint64, err error) {
	cgroup, err := g.limitable(dir)
	if err != nil {
		return limit, 0, err
	}
	u, err := g.Whole().Usage()
	if err != nil {
		return limit, 0, err
	}
	limit, found := first(u.Limits, func(l MemoryLimit) bool { return l.Cgroup == cgroup })
	if !found {
		return limit, 0, ErrNotFound
	}
	return limit, u.UsedIn(cgroup), nil
}

// MemoryLimits lists the limits that are in force, and the soft limits that removed cgroups have left behind.
func (g *GPU) MemoryLimits() ([]MemoryLimit, error) {
	s, err := g.store.Load()
	return slices.DeleteFunc(slices.Clone(s.Limits), g.lapsed), err
}

// lapsed reports whether nothing is left of a limit. A soft limit stays on the parents of a removed cgroup.
func (g *GPU) lapsed(l MemoryLimit) bool { return l.Soft == 0 && !g.machine.HasCgroup(l.Cgroup) }

// limitable opens a cgroup, if the GPU can limit any.
func (g *GPU) limitable(dir string) (core.Cgroup, error) {
	if !g.driver.HasMemoryLimits() {
		return core.Cgroup{}, fmt.Errorf("driver %s has no memory limits: %w", g.driver.Version, ErrFunctionNotFound)
	}
	if _, err := g.Whole().Usage(); err != nil {
		return core.Cgroup{}, err
	}
	cgroup, err := g.machine.OpenCgroup(dir)
	if err != nil {
		return cgroup, fmt.Errorf("%w: %w", err, ErrOperatingSystem)
	}
	return cgroup, nil
}
