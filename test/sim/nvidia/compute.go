package nvidia

import (
	"fmt"
	"math/bits"
	"slices"
)

// ComputeProfile is a kind of compute instance within a GPU instance.
type ComputeProfile struct {
	// ID equals the NVML_COMPUTE_INSTANCE_PROFILE constant.
	ID int
	// Name is like "1c.3g.40gb", or the GPU instance's if it takes all of it.
	Name       string
	Slices, SM int
	Placements []Placement
}

// ComputeInstance is the part of a GPU instance on which workloads run.
type ComputeInstance struct {
	ID        int
	ProfileID int
	Placement Placement
	SM        int
	// Slot is the index of its MIG device handle. Slots are not compacted, so
	// destroying a compute instance leaves a hole.
	Slot int
}

// computeProfileSlices holds the slices that each compute profile stands for.
var computeProfileSlices = [...]int{1, 2, 3, 4, 7, 8, 6, 1, 7}

const (
	computeOneSlice     = 0
	computeOneSliceRev1 = 7
	computeSevenNVL     = 8
)

// ComputeProfile returns a compute profile of a GPU instance.
func (g *GPU) ComputeProfile(gi Instance, id int) (ComputeProfile, error) {
	if id < 0 || id >= len(computeProfileSlices) {
		return ComputeProfile{}, ErrInvalidArgument
	}
	p := g.ProfileOf(gi)
	smPerSlice := p.SM / p.Slices()
	for _, other := range g.Model.Profiles {
		smPerSlice = min(smPerSlice, other.SM/other.Slices())
	}
	// A one-slice instance with double memory can have spare multiprocessors.
	// Only the revised profile reaches them, and not the obvious one.
	spare := p.Slices() == 1 && p.SM > smPerSlice

	n := computeProfileSlices[id]
	cp := ComputeProfile{ID: id, Name: p.Name, Slices: n, SM: p.SM}
	switch {
	case n > p.Slices(), id == computeSevenNVL, id == computeOneSliceRev1 && !spare:
		return ComputeProfile{}, ErrNotSupported
	case n < p.Slices() && (n > 4 || n == 3 && p.Slices() == 4):
		return ComputeProfile{}, ErrNotSupported
	case n < p.Slices(), id == computeOneSlice && spare:
		cp.Name, cp.SM = fmt.Sprintf("%dc.%s", n, p.Name), n*smPerSlice
	}
	alignment := 1 << bits.Len(uint(n-1))
	for start := 0; start+n <= p.Slices(); start += alignment {
		cp.Placements = append(cp.Placements, Placement{Start: start, Size: n})
	}
	return cp, nil
}

// RemainingCapacity returns how many more compute instances of cp would fit.
func (gi *Instance) RemainingCapacity(cp ComputeProfile) int {
	free := 0
	for _, at := range cp.Placements {
		if gi.fits(at) == nil {
			free++
		}
	}
	return free
}

func (gi *Instance) fits(at Placement) error {
	if slices.ContainsFunc(gi.Computes, func(ci ComputeInstance) bool { return ci.Placement.overlaps(at) }) {
		return fmt.Errorf("the compute slices are taken: %w", ErrInsufficientResources)
	}
	return nil
}

// Compute returns the compute instance with the given id.
func (gi *Instance) Compute(id int) (ComputeInstance, error) {
	if ci, ok := first(gi.Computes, func(ci ComputeInstance) bool { return ci.ID == id }); ok {
		return ci, nil
	}
	return ComputeInstance{}, fmt.Errorf("no compute instance has id %d: %w", id, ErrNotFound)
}

// CreateCompute makes a compute instance. If at is nil, the GPU chooses the place.
func (g *GPU) CreateCompute(instanceID, profileID int, at *Placement) (ci ComputeInstance, err error) {
	err = g.update(func(s *state) error {
		ci, err = g.createCompute(s, instanceID, profileID, at)
		return err
	})
	return ci, err
}

func (g *GPU) createCompute(s *state, instanceID, profileID int, at *Placement) (ComputeInstance, error) {
	gi, err := s.instance(instanceID)
	if err != nil {
		return ComputeInstance{}, err
	}
	cp, err := g.ComputeProfile(*gi, profileID)
	if err != nil {
		return ComputeInstance{}, err
	}
	ci := ComputeInstance{ProfileID: cp.ID, SM: cp.SM}
	if ci.Placement, err = place(cp.Name, cp.Placements, at, gi.fits); err != nil {
		return ComputeInstance{}, err
	}
	for slices.ContainsFunc(gi.Computes, func(other ComputeInstance) bool { return other.ID == ci.ID }) {
		ci.ID++
	}
	taken := migDevices(s.Instances)
	for slices.ContainsFunc(taken, func(d MIGDevice) bool { return d.Compute.Slot == ci.Slot }) {
		ci.Slot++
	}
	gi.Computes = append(gi.Computes, ci)
	return ci, nil
}

// DestroyCompute removes a compute instance on which no process runs.
func (g *GPU) DestroyCompute(instanceID, id int) error {
	return g.update(func(s *state) error {
		gi, err := s.instance(instanceID)
		if err != nil {
			return err
		}
		if _, err := gi.Compute(id); err != nil {
			return err
		}
		if gi.Busy || s.hasContext(instanceID) {
			return fmt.Errorf("a process runs on compute instance %d: %w", id, ErrInUse)
		}
		gi.Computes = slices.DeleteFunc(gi.Computes, func(ci ComputeInstance) bool { return ci.ID == id })
		return nil
	})
}

// MIGDevice is a compute instance seen as a device.
type MIGDevice struct {
	Instance Instance
	Compute  ComputeInstance
}

// MaxMIGDevices returns the number of MIG device slots.
func (g *GPU) MaxMIGDevices() int { return g.Model.largest(Profile.Slices) }

// MIGDevices lists the MIG devices, of which there are none while MIG is off.
func (g *GPU) MIGDevices() ([]MIGDevice, error) {
	s, err := g.store.Load()
	return migDevices(s.Instances), err
}

func migDevices(instances []Instance) []MIGDevice {
	var devices []MIGDevice
	for _, gi := range instances {
		for _, ci := range gi.Computes {
			devices = append(devices, MIGDevice{Instance: gi, Compute: ci})
		}
	}
	return devices
}

// MIGUUID depends only on where the device lies, as on hardware: a partition
// remade there gets the same one, even with another profile.
func (g *GPU) MIGUUID(d MIGDevice) string {
	return hashUUID("MIG", fmt.Sprint(g.UUID, d.Instance.ID, d.Compute.Placement.Start))
}
