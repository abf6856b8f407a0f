package nvidia

import (
	"fmt"
	"slices"
	"time"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// GPU is one simulated GPU. Callers hold the chip's lock around the methods
// that change it.
type GPU struct {
	Board
	driver  Driver
	machine *core.Machine
	store   *core.Store[state]
}

// state is what can change on a GPU.
type state struct {
	MIG, PendingMIG bool
	// Switches counts the switches of mode that there have ever been.
	Switches  int
	Clients   []Client
	Instances []Instance
	// LastDestroy is when an instance was last destroyed.
	LastDestroy time.Time
	FabricFault FabricFault
	// TimeSlice is nvidia-smi's number for the interval, 0 being the default.
	TimeSlice int

	// Contexts may include those of processes that have ended, except during update.
	Contexts    []Context     `json:",omitempty"`
	ComputeMode ComputeMode   `json:",omitempty"`
	Limits      []MemoryLimit `json:",omitempty"`

	// Work has only the sensors' figures while MIG is on.
	Work Work `json:",omitzero"`

	// Started is the time of the last reset.
	Started time.Time
	// XIDs are the latest since then. Raised counts all there have ever been.
	XIDs     []XID
	Raised   int
	Recovery Recovery
}

var (
	errNoMIG  = fmt.Errorf("the GPU has no MIG: %w", ErrNotSupported)
	errMIGOff = fmt.Errorf("MIG is off: %w", ErrNotSupported)
)

// MIGMode returns the current and the pending mode.
func (g *GPU) MIGMode() (current, pending bool, err error) {
	if !g.Model.hasMIG() {
		return false, false, errNoMIG
	}
	s, err := g.store.Load()
	return s.MIG, s.PendingMIG, err
}

// SetMIGMode asks for a mode. Like NVML, it can succeed without switching: the
// mode is then pending, and obstacle says why. Otherwise obstacle is 0.
func (g *GPU) SetMIGMode(on bool) (obstacle Error, err error) {
	err = g.update(func(s *state) error {
		obstacle, err = g.setMIGMode(s, on)
		return err
	})
	return obstacle, err
}

func (g *GPU) setMIGMode(s *state, on bool) (obstacle Error, err error) {
	switch {
	case !g.Model.hasMIG():
		return 0, errNoMIG
	case s.MIG == on:
		// This withdraws a pending switch.
	case len(s.Instances) > 0:
		return 0, fmt.Errorf("destroy the GPU's instances first: %w", ErrInUse)
	case len(s.Clients) > 0, s.hasContext(WholeGPU):
		obstacle = ErrInUse
	case g.Model.switchNeedsReset():
		obstacle = ErrResetRequired
	default:
		s.MIG = on
		s.Switches++
		s.Work = Work{Load: core.Load{Celsius: s.Work.Load.Celsius, Watts: s.Work.Load.Watts}}
	}
	s.PendingMIG = on
	return obstacle, nil
}

// Switches returns how often the MIG mode has been switched.
func (g *GPU) Switches() (int, error) {
	s, err := g.store.Load()
	return s.Switches, err
}

// SetTimeSlice sets the interval at which processes take turns.
func (g *GPU) SetTimeSlice(interval int) error {
	return g.update(func(s *state) error {
		switch {
		case interval < 0 || interval > 3:
			return ErrInvalidArgument
		case s.MIG:
			return fmt.Errorf("MIG is on: %w", ErrNotSupported)
		}
		s.TimeSlice = interval
		return nil
	})
}

// TimeSlice returns the interval.
func (g *GPU) TimeSlice() (int, error) {
	s, err := g.store.Load()
	return s.TimeSlice, err
}

// InUse implements core.Chip.
func (g *GPU) InUse() (bool, error) {
	s, err := g.store.Load()
	if err != nil {
		return false, err
	}
	contexts, err := g.living(s.Contexts)
	return len(s.Clients)+len(contexts) > 0 || slices.ContainsFunc(s.Instances, func(gi Instance) bool { return gi.Busy }), err
}

// Reset implements core.Chip.
func (g *GPU) Reset() error {
	return g.update(func(s *state) error {
		for _, client := range s.Clients {
			if err := g.layOutClient(client, false); err != nil {
				return err
			}
		}
		on := s.PendingMIG && g.Model.switchNeedsReset()
		*s = state{MIG: on, PendingMIG: on, Started: time.Now(), Raised: s.Raised, Switches: s.Switches, FabricFault: s.FabricFault}
		return nil
	})
}

// ProfileByIndex looks up an NVML_GPU_INSTANCE_PROFILE constant, in either mode.
func (g *GPU) ProfileByIndex(index int) (Profile, error) {
	if p, ok := first(g.Model.Profiles, func(p Profile) bool { return p.Index == index }); ok {
		return p, nil
	}
	known := len(profileSlices)
	if g.driver.Before(570) {
		// The graphics and media variants came later.
		known = max(10, 1+g.Model.largest(func(p Profile) int { return p.Index }))
	}
	if index >= known {
		return Profile{}, ErrInvalidArgument
	}
	return Profile{}, ErrNotSupported
}

// ProfileByID looks up a profile's ID, in either mode.
func (g *GPU) ProfileByID(id int) (Profile, error) {
	if !g.Model.hasMIG() {
		return Profile{}, errNoMIG
	}
	if p, ok := first(g.Model.Profiles, func(p Profile) bool { return p.ID == id }); ok {
		return p, nil
	}
	return Profile{}, fmt.Errorf("no profile has id %d: %w", id, ErrInvalidArgument)
}

// RequireProfiles fails where the driver tells nothing of profiles and
// placements: before 550, while MIG is off.
func (g *GPU) RequireProfiles() error {
	if g.driver.Before(550) {
		return g.RequireMIG()
	}
	return nil
}

// RequireProfileNames fails where the versioned profile call does.
func (g *GPU) RequireProfileNames() error {
	if g.Behaviour.NamesAlways {
		return g.RequireProfiles()
	}
	return g.RequireMIG()
}

// RequireMIG fails unless MIG is on.
func (g *GPU) RequireMIG() error {
	_, err := g.Instances()
	return err
}

// update commits a change and keeps the capability files in step. They come
// before the commit and go after it, so that even if the process is killed in
// between, no instance is ever without them.
func (g *GPU) update(change func(*state) error) error {
	var before, after []capability
	err := g.store.Update(func(s *state) (err error) {
		if s.Contexts, err = g.living(s.Contexts); err != nil {
			return err
		}
		before = g.capabilities(s.Instances)
		existing := slices.Clone(s.Instances)
		if err := change(s); err != nil {
			return err
		}
		if err := g.recordLifetimes(existing, s.Instances); err != nil {
			return err
		}
		after = g.capabilities(s.Instances)
		return g.addCapabilities(before, after)
	})
	// Making an instance removes nothing, and should not slow as the GPU fills.
	if err != nil || len(after) > len(before) {
		return err
	}
	return g.pruneCapabilities(after)
}
