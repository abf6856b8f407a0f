package nvidia

import (
	"context"
	"fmt"
	"maps"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Describe implements device.Backend.
func (b *backend) Describe(_ context.Context, address device.Address, config v1alpha1.Config) (device.Card, error) {
	g, err := b.gpu(address)
	if err != nil {
		return device.Card{}, err
	}
	attributes, err := b.attributes(g)
	if err != nil {
		return device.Card{}, err
	}
	serves, err := g.serves(address)
	if err != nil {
		return device.Card{}, err
	}
	model := *attributes[productName].StringValue
	// Pinning must not change what a device costs.
	carvable := serves.partitions
	serves.pin(config.For(model, address.Name).MIGMode)
	counters, wholeCapacity := g.counters, capacity(g.profiles...)
	if !carvable {
		if counters, err = g.memoryOnly(); err != nil {
			return device.Card{}, err
		}
		wholeCapacity = counters
	}

	card := device.Card{
		Address:    address,
		Chips:      []device.Chip{{Name: address.Name, Model: model, UUID: address.ID, Counters: counters}},
		Notes:      serves.notes,
		PinnedMode: serves.pinned,
	}
	if serves.whole {
		card.Devices = append(card.Devices, wholeOffer(address, attributes, wholeCapacity, counters))
	}
	if serves.partitions {
		for _, p := range g.profiles {
			for _, placement := range p.placements {
				card.Devices = append(card.Devices, migOffer(address, attributes, p, placement, counters))
			}
		}
	}
	return card, nil
}

// memoryOnly returns the counters of a GPU that is only served whole.
func (g *gpu) memoryOnly() (device.Counters, error) {
	memory, ret := g.GetMemoryInfo()
	// A board with unified memory has none of its own to report.
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
		return nil, failure("read the memory size", ret)
	}
	return device.Counters{device.Memory: int64(memory.Total)}, nil
}

func wholeOffer(address device.Address, common device.Attributes, capacity, counters device.Counters) device.AllocatableDevice {
	attributes := maps.Clone(common)
	attributes.SetString("type", "gpu")
	attributes.SetString("uuid", address.ID)
	return device.AllocatableDevice{
		PartitionSpec:    device.PartitionSpec{DeviceName: address.Name, Chips: []string{address.Name}},
		Size:             device.Size{Memory: capacity[device.Memory], Compute: capacity["multiprocessors"]},
		Attributes:       attributes,
		Capacity:         capacity,
		ConsumesCounters: device.CounterSets{address.Name: counters},
	}
}

func migOffer(address device.Address, common device.Attributes, p profile, placement nvml.GpuInstancePlacement, counters device.Counters) device.AllocatableDevice {
	attributes := maps.Clone(common)
	attributes.SetString("type", "mig")
	attributes.SetString("parentUUID", address.ID)
	attributes.SetString("profile", p.name)
	return device.AllocatableDevice{
		PartitionSpec: device.PartitionSpec{
			DeviceName: p.deviceName(address.Name, placement.Start),
			Chips:      []string{address.Name},
			Profile:    p.name,
			Placement:  int(placement.Start),
		},
		Size:             p.size(),
		Attributes:       attributes,
		Capacity:         capacity(p),
		ConsumesCounters: device.CounterSets{address.Name: p.cost(placement, counters)},
	}
}

// service is which kinds of device a GPU can be used as, and why not both.
type service struct {
	whole, partitions bool
	modeless          bool
	// switchable says that Kerf can change the mode, which needs no reset.
	switchable bool
	pinned     device.Mode
	notes      []string
}

// pin narrows the service to one mode. An Ampere GPU that is in the other
// serves nothing. A GPU whose profiles are unknown serves nothing until Kerf has
// switched MIG on.
func (s *service) pin(mode v1alpha1.MIGMode) {
	if s.modeless || mode != v1alpha1.MIGOn && mode != v1alpha1.MIGOff {
		return
	}
	on := mode == v1alpha1.MIGOn
	if s.switchable {
		s.pinned = WholeMode
		if on {
			s.pinned = PartitionedMode
		}
	}
	s.whole, s.partitions = s.whole && !on, s.partitions && on
	s.notes = append(s.notes, fmt.Sprintf("The configuration pins MIG %s, so only what that mode serves is offered.", mode))
}

func (g *gpu) serves(address device.Address) (service, error) {
	if g.mig == migUnsupported {
		return service{whole: true, modeless: true, notes: []string{"This GPU has no MIG, so it is served whole."}}, nil
	}
	if g.isGuest() {
		return service{whole: true, modeless: true, notes: []string{"This is a vGPU, which only its hypervisor can partition, so it is served whole."}}, nil
	}
	needsReset, err := g.needsResetToSwitch()
	if err != nil {
		return service{}, err
	}
	on := g.mig == migOn
	switch {
	case on && len(g.profiles) == 0:
		note := "MIG is on, but the driver lists no profiles, so nothing is served. Look for NVRM lines in the node's kernel log."
		return service{switchable: !needsReset, notes: []string{note}}, nil
	case !needsReset && len(g.profiles) == 0:
		note := "This GPU has MIG, but the driver lists no profiles while MIG is off, so no partitions are served yet. " +
			"Upgrade to driver 550 or later, or switch MIG on once, with migMode \"on\" or `nvidia-smi -i " + address.ID + " -mig 1`."
		return service{whole: true, switchable: true, notes: []string{note}}, nil
	case !needsReset:
		return service{whole: true, partitions: true, switchable: true}, nil
	}
	const note = "MIG is %s and Ampere cannot switch it without a reset, so %s served. " +
		"To change that, drain the node, run `nvidia-smi -i %s -mig %d` and reboot."
	if on {
		return service{partitions: true, notes: []string{fmt.Sprintf(note, "on", "only partitions are", address.ID, nvml.DEVICE_MIG_DISABLE)}}, nil
	}
	return service{whole: true, notes: []string{fmt.Sprintf(note, "off", "only the whole GPU is", address.ID, nvml.DEVICE_MIG_ENABLE)}}, nil
}
