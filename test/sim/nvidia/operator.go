package nvidia

import (
	"fmt"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Partitions implements core.Chip.
func (g *GPU) Partitions() ([]core.Partition, error) {
	s, err := g.store.Load()
	partitions := make([]core.Partition, len(s.Instances))
	for i, gi := range s.Instances {
		partitions[i] = g.partition(gi)
	}
	return partitions, err
}

func (g *GPU) partition(gi Instance) core.Partition {
	p := core.Partition{
		Chip:        g.Name(),
		Profile:     g.ProfileOf(gi).Name,
		Start:       gi.Placement.Start,
		ID:          gi.ID,
		Serial:      gi.Serial,
		DeviceNodes: []string{"/" + g.deviceNode()},
	}
	for _, ci := range gi.Computes {
		p.ComputeUnits += ci.SM
	}
	if devices := migDevices([]Instance{gi}); len(devices) == 1 {
		p.UUID = g.MIGUUID(devices[0])
	}
	for _, c := range g.capabilities([]Instance{gi}) {
		p.DeviceNodes = append(p.DeviceNodes, "/"+c.deviceNode())
	}
	return p
}

// Carve implements core.Chip. It switches MIG on and makes a GPU instance with
// its largest compute instance, or changes nothing.
func (g *GPU) Carve(profile string, start int) (partition core.Partition, err error) {
	err = g.update(func(s *state) error {
		p, err := g.profileByName(profile)
		if err != nil {
			return err
		}
		if !s.MIG {
			obstacle, err := g.setMIGMode(s, true)
			if err != nil {
				return err
			}
			if obstacle != 0 {
				return fmt.Errorf("MIG is off and cannot be switched on now: %w", obstacle)
			}
		}
		gi, err := g.createInstance(s, p.ID, &Placement{Start: start, Size: p.Size})
		if err != nil {
			return err
		}
		ci, err := g.createCompute(s, gi.ID, g.largestComputeProfile(gi).ID, nil)
		if err != nil {
			return err
		}
		gi.Computes = []ComputeInstance{ci}
		partition = g.partition(gi)
		return nil
	})
	return partition, err
}

func (g *GPU) profileByName(name string) (Profile, error) {
	if !g.Model.hasMIG() {
		return Profile{}, errNoMIG
	}
	var names []string
	for _, p := range g.Model.Profiles {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Profile{}, fmt.Errorf("unknown profile %q: choose from %v: %w", name, names, ErrInvalidArgument)
}

func (g *GPU) largestComputeProfile(gi Instance) (largest ComputeProfile) {
	for id := range computeProfileSlices {
		if cp, err := g.ComputeProfile(gi, id); err == nil && cp.SM > largest.SM {
			largest = cp
		}
	}
	return largest
}

// Destroy implements core.Chip. It leaves the mode as it is.
func (g *GPU) Destroy(id int) error {
	return g.update(func(s *state) error {
		gi, err := s.instance(id)
		if err != nil {
			return err
		}
		gi.Computes = nil
		return s.destroyInstance(id)
	})
}

// SetBusy implements core.Chip.
func (g *GPU) SetBusy(id int, busy bool) error {
	return g.update(func(s *state) error {
		gi, err := s.instance(id)
		if err != nil {
			return err
		}
		gi.Busy = busy
		return nil
	})
}
