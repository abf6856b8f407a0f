package nvidia

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Instance is a GPU instance.
type Instance struct {
	ID        int
	ProfileID int
	Placement Placement
	Serial    uint64
	Created   time.Time
	// Busy stands for a process that runs on it, without a context of the simulated CUDA.
	Busy        bool              `json:",omitempty"`
	Computes    []ComputeInstance `json:",omitempty"`
	ComputeMode ComputeMode       `json:",omitempty"`
	Work        Work              `json:",omitzero"`
}

// Instances lists the GPU instances by start. MIG must be on.
func (g *GPU) Instances() ([]Instance, error) {
	s, err := g.store.Load()
	if err == nil && !s.MIG {
		return nil, errMIGOff
	}
	return s.Instances, err
}

// Instance returns the GPU instance with the given id.
func (g *GPU) Instance(id int) (Instance, error) {
	s, err := g.store.Load()
	if err != nil {
		return Instance{}, err
	}
	gi, err := s.instance(id)
	if err != nil {
		return Instance{}, err
	}
	return *gi, nil
}

func (s *state) instance(id int) (*Instance, error) {
	if !s.MIG {
		return nil, errMIGOff
	}
	i := slices.IndexFunc(s.Instances, func(gi Instance) bool { return gi.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("no GPU instance has id %d: %w", id, ErrNotFound)
	}
	return &s.Instances[i], nil
}

// ProfileOf returns the profile of one of the GPU's instances.
func (g *GPU) ProfileOf(gi Instance) Profile {
	p, _ := first(g.Model.Profiles, func(p Profile) bool { return p.ID == gi.ProfileID })
	return p
}

// RemainingCapacity returns how many more instances of a profile would fit.
func (g *GPU) RemainingCapacity(profileID int) (int, error) {
	existing, err := g.Instances()
	if err != nil {
		return 0, err
	}
	p, err := g.ProfileByID(profileID)
	if err != nil {
		return 0, err
	}
	filled := slices.Clone(existing)
	for _, at := range p.Placements() {
		if g.fits(filled, p, at) == nil {
			filled = append(filled, Instance{ProfileID: p.ID, Placement: at})
		}
	}
	return len(filled) - len(existing), nil
}

// CreateInstance makes a GPU instance. If at is nil, the GPU chooses the place.
func (g *GPU) CreateInstance(profileID int, at *Placement) (gi Instance, err error) {
	err = g.update(func(s *state) error {
		gi, err = g.createInstance(s, profileID, at)
		return err
	})
	return gi, err
}

func (g *GPU) createInstance(s *state, profileID int, at *Placement) (Instance, error) {
	if !s.MIG {
		return Instance{}, errMIGOff
	}
	p, err := g.ProfileByID(profileID)
	if err != nil {
		return Instance{}, err
	}
	if len(s.Instances) == 0 && slices.Contains(s.Clients, Workload) {
		return Instance{}, fmt.Errorf("a process computes on the GPU: %w", ErrInUse)
	}
	gi := Instance{ProfileID: p.ID, Created: time.Now()}
	gi.Placement, err = place(p.Name, p.Placements(), at, func(at Placement) error { return g.fits(s.Instances, p, at) })
	if err != nil {
		return Instance{}, err
	}
	if gi.ID, err = g.instanceID(s.Instances, gi.Placement); err != nil {
		return Instance{}, err
	}
	if gi.Serial, err = g.machine.NextSerial(); err != nil {
		return Instance{}, err
	}
	s.Instances = append(s.Instances, gi)
	slices.SortFunc(s.Instances, func(a, b Instance) int { return cmp.Compare(a.Placement.Start, b.Placement.Start) })
	return gi, nil
}

// place checks the wanted placement, or picks the first possible one that fits.
func place(profile string, possible []Placement, wanted *Placement, fits func(Placement) error) (Placement, error) {
	if wanted == nil {
		if at, ok := first(possible, func(at Placement) bool { return fits(at) == nil }); ok {
			return at, nil
		}
		return Placement{}, fmt.Errorf("no room for %s: %w", profile, ErrInsufficientResources)
	}
	if !slices.Contains(possible, *wanted) {
		return Placement{}, fmt.Errorf("%s cannot lie at %v, only at {start size} %v: %w", profile, *wanted, possible, ErrInvalidArgument)
	}
	return *wanted, fits(*wanted)
}

// fits says why an instance of p cannot join the existing ones at a placement.
func (g *GPU) fits(existing []Instance, p Profile, at Placement) error {
	same, computeSlices, engines := 0, p.Slices(), p.Engines
	for _, gi := range existing {
		other := g.ProfileOf(gi)
		if gi.Placement.overlaps(at) {
			return fmt.Errorf("%s at %d would overlap %s at %d: %w", p.Name, at.Start, other.Name, gi.Placement.Start, ErrInsufficientResources)
		}
		if other.ID == p.ID {
			same++
		}
		computeSlices += other.Slices()
		engines = engines.plus(other.Engines)
	}
	switch {
	case same >= p.Max:
		return fmt.Errorf("the GPU allows only %d of %s: %w", p.Max, p.Name, ErrInsufficientResources)
	case computeSlices > g.Model.largest(Profile.Slices):
		return fmt.Errorf("too few compute slices are left for %s: %w", p.Name, ErrInsufficientResources)
	case !engines.within(g.Model.engines()):
		return fmt.Errorf("too few engines are left for %s: %w", p.Name, ErrInsufficientResources)
	}
	return nil
}

// instanceID numbers the halvings of the memory as hardware does: 0 is all of
// it, 1 and 2 the halves, 3 to 6 the quarters. So ids are reused, also across
// profiles. Boards differ in which end they count from.
func (g *GPU) instanceID(existing []Instance, at Placement) (int, error) {
	parts, part := g.Model.memorySlices()/at.Size, at.Start/at.Size
	if g.Minor%2 == 1 {
		part = parts - 1 - part
	}
	// The search only goes on for a model whose placements are no halvings.
	for i := range maxInstances {
		id := (parts - 1 + part + i) % maxInstances
		if !slices.ContainsFunc(existing, func(gi Instance) bool { return gi.ID == id }) {
			return id, nil
		}
	}
	return 0, fmt.Errorf("no instance id is left: %w", ErrInsufficientResources)
}

// DestroyInstance removes a GPU instance that has no compute instances.
func (g *GPU) DestroyInstance(id int) error {
	return g.update(func(s *state) error { return s.destroyInstance(id) })
}

func (s *state) destroyInstance(id int) error {
	gi, err := s.instance(id)
	if err != nil {
		return err
	}
	if gi.Busy || s.hasContext(id) || len(gi.Computes) > 0 {
		return fmt.Errorf("GPU instance %d has processes or compute instances: %w", id, ErrInUse)
	}
	if slices.Contains(s.Clients, Monitor) {
		return fmt.Errorf("a monitor subscribes to GPU instance %d: %w", id, ErrInUse)
	}
	s.LastDestroy = time.Now()
	s.Instances = slices.DeleteFunc(s.Instances, func(gi Instance) bool { return gi.ID == id })
	return nil
}
