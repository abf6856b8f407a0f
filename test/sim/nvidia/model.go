package nvidia

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Model describes a kind of GPU. It is the format of a model file.
type Model struct {
	Vendor string `json:"vendor"`
	// Assumed lists the figures that were not read from real hardware.
	Assumed []string `json:"assumed,omitempty"`

	// Product is NVML's name for the GPU.
	Product           string            `json:"product"`
	Architecture      Architecture      `json:"architecture"`
	ComputeCapability ComputeCapability `json:"computeCapability"`
	MemoryMiB         int               `json:"memoryMiB"`
	PCIDeviceID       int               `json:"pciDeviceID"`
	// Multiprocessors may be left out if a profile has them all.
	Multiprocessors int `json:"multiprocessors,omitempty"`
	// OwnPCIDomain gives each GPU a PCI domain, as Grace systems do.
	OwnPCIDomain bool `json:"ownPCIDomain,omitempty"`
	// Driver is installed on the node if its first GPU is of this model.
	Driver Driver `json:"driver,omitzero"`
	// Profiles is empty for a GPU without MIG.
	Profiles []Profile `json:"profiles,omitempty"`
}

// Architecture is a generation of GPUs, like "hopper".
type Architecture string

const ampere Architecture = "ampere"

var architectureCodes = map[Architecture]int{"volta": 5, "turing": 6, ampere: 7, "ada": 8, "hopper": 9, "blackwell": 10, "rubin": 13}

// Code returns NVML's number for the architecture.
func (a Architecture) Code() int { return architectureCodes[a] }

// ComputeCapability is CUDA's version of a GPU's features.
type ComputeCapability struct {
	Major int `json:"major"`
	Minor int `json:"minor"`
}

// Driver is a release of NVIDIA's driver.
type Driver struct {
	// Version is like "580.105.08".
	Version string `json:"version"`
	// CUDA is like 12020 for CUDA 12.2.
	CUDA int `json:"cuda"`
}

var (
	defaultDriver = Driver{Version: "580.105.08", CUDA: 13000}
	driverVersion = regexp.MustCompile(`^\d{3,4}(\.\d+){1,2}$`)
)

// Profile is a kind of GPU instance.
type Profile struct {
	// Name is like "1g.10gb", without NVML's "MIG " prefix.
	Name string `json:"name"`
	// Index is the NVML_GPU_INSTANCE_PROFILE constant by which the profile is
	// looked up. Every other call takes the ID.
	Index int `json:"index"`
	ID    int `json:"id"`
	// Max is the number of instances that can exist at once.
	Max       int `json:"max"`
	MemoryMiB int `json:"memoryMiB"`
	SM        int `json:"sm"`
	Engines
	// An instance covers Size memory slices from one of Starts.
	Starts []int `json:"starts"`
	Size   int   `json:"size"`
}

// Engines counts the copy and media engines of a profile or a GPU.
type Engines struct {
	Copy     int `json:"ce"`
	Decoders int `json:"dec"`
	Encoders int `json:"enc"`
	JPEG     int `json:"jpeg"`
	OFA      int `json:"ofa"`
}

func (e Engines) plus(o Engines) Engines {
	return Engines{e.Copy + o.Copy, e.Decoders + o.Decoders, e.Encoders + o.Encoders, e.JPEG + o.JPEG, e.OFA + o.OFA}
}

func (e Engines) within(o Engines) bool {
	return e.Copy <= o.Copy && e.Decoders <= o.Decoders && e.Encoders <= o.Encoders && e.JPEG <= o.JPEG && e.OFA <= o.OFA
}

// profileSlices holds the compute slices that each profile index stands for.
var profileSlices = [...]int{1, 2, 3, 4, 7, 8, 6, 1, 2, 1, 1, 2, 4, 1, 2, 1, 2, 3}

// Slices returns the profile's compute slices: the 3 of "3g.40gb".
func (p Profile) Slices() int { return profileSlices[p.Index] }

// Graphics reports whether instances can run graphics workloads.
func (p Profile) Graphics() bool { return strings.HasSuffix(p.Name, "+gfx") }

// Placements returns where an instance can lie on an empty GPU.
func (p Profile) Placements() []Placement {
	placements := make([]Placement, len(p.Starts))
	for i, start := range p.Starts {
		placements[i] = Placement{Start: start, Size: p.Size}
	}
	return placements
}

// Placement is a run of slices: memory slices of a GPU, or compute slices of a
// GPU instance.
type Placement struct {
	Start, Size int
}

func (p Placement) overlaps(o Placement) bool {
	return p.Start < o.Start+o.Size && o.Start < p.Start+p.Size
}

// ParseModel reads a model file, refusing unknown fields and impossible figures.
func ParseModel(data []byte) (Model, error) {
	var m Model
	if err := yaml.UnmarshalStrict(data, &m); err != nil {
		return Model{}, err
	}
	if m.Driver == (Driver{}) {
		m.Driver = defaultDriver
	}
	return m, m.validate()
}

func (m *Model) validate() error {
	switch {
	case m.Product == "" || m.MemoryMiB <= 0 || m.ComputeCapability.Major <= 0:
		return errors.New("product, memoryMiB and computeCapability are required")
	case m.Multiprocessors < 0:
		return errors.New("multiprocessors cannot be negative")
	case m.Architecture.Code() == 0:
		return fmt.Errorf("unknown architecture %q: write one like ampere, ada, hopper or blackwell", m.Architecture)
	case !driverVersion.MatchString(m.Driver.Version) || m.Driver.CUDA <= 0:
		return errors.New(`write driver like {version: "535.104.05", cuda: 12020}`)
	}
	for i, p := range m.Profiles {
		if err := m.validateProfile(p, m.Profiles[:i]); err != nil {
			return fmt.Errorf("profile %q: %w", p.Name, err)
		}
	}
	return nil
}

func (m *Model) validateProfile(p Profile, earlier []Profile) error {
	switch {
	case p.Index < 0 || p.Index >= len(profileSlices):
		return fmt.Errorf("index must be from 0 to %d", len(profileSlices)-1)
	case !strings.HasPrefix(p.Name, fmt.Sprintf("%dg.", p.Slices())):
		return fmt.Errorf("index %d stands for a %dg profile", p.Index, p.Slices())
	case p.Max <= 0 || p.MemoryMiB <= 0 || p.SM <= 0 || p.Size <= 0 || len(p.Starts) == 0:
		return errors.New("max, memoryMiB, sm, starts and size are required")
	case p.ID < 0 || slices.Min(p.Starts) < 0 || !(Engines{}).within(p.Engines):
		return errors.New("figures cannot be negative")
	case slices.ContainsFunc(earlier, func(o Profile) bool { return o.Name == p.Name || o.Index == p.Index || o.ID == p.ID }):
		return errors.New("an earlier profile has the same name, index or id")
	}
	return nil
}

func (m *Model) hasMIG() bool { return len(m.Profiles) > 0 }

// switchNeedsReset also means that the mode is kept across resets.
func (m *Model) switchNeedsReset() bool { return m.Architecture == ampere }

// largest returns the most of something that any profile has, which is what
// the GPU has to give.
func (m *Model) largest(figure func(Profile) int) int {
	most := 0
	for _, p := range m.Profiles {
		most = max(most, figure(p))
	}
	return most
}

func (m *Model) engines() Engines {
	return Engines{
		Copy:     m.largest(func(p Profile) int { return p.Copy }),
		Decoders: m.largest(func(p Profile) int { return p.Decoders }),
		Encoders: m.largest(func(p Profile) int { return p.Encoders }),
		JPEG:     m.largest(func(p Profile) int { return p.JPEG }),
		OFA:      m.largest(func(p Profile) int { return p.OFA }),
	}
}

func (m *Model) memorySlices() int {
	return m.largest(func(p Profile) int { return slices.Max(p.Starts) + p.Size })
}

// first returns the first element that matches.
func first[T any](list []T, matches func(T) bool) (none T, found bool) {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i], true
	}
	return none, false
}
