package nvidia

import (
	"cmp"
	"fmt"
	"os"
	"slices"
)

// MiB is the unit of the models' memory, in bytes.
const MiB = 1 << 20

// assumedMultiprocessors is for a model that gives neither the figure nor profiles.
const assumedMultiprocessors = 40

// Device is what a process can compute on: a GPU with MIG off, or a MIG device.
type Device struct {
	GPU  *GPU
	UUID string
	// Instance is the id of the GPU instance, or WholeGPU.
	Instance int
	// Memory is in bytes.
	Memory          uint64
	Multiprocessors int
}

// Whole returns the GPU as a device, which is usable while MIG is off.
func (g *GPU) Whole() Device {
	return Device{
		GPU: g, UUID: g.UUID, Instance: WholeGPU, Memory: uint64(g.Model.MemoryMiB) * MiB,
		Multiprocessors: cmp.Or(g.Model.Multiprocessors, g.Model.largest(func(p Profile) int { return p.SM }), assumedMultiprocessors),
	}
}

// Part returns a MIG device as a device.
func (g *GPU) Part(d MIGDevice) Device {
	return Device{
		GPU: g, UUID: g.MIGUUID(d), Instance: d.Instance.ID, Memory: uint64(g.ProfileOf(d.Instance).MemoryMiB) * MiB,
		Multiprocessors: d.Compute.SM,
	}
}

// Devices lists the devices that this process can open, by PCI address. Of each
// GPU instance it lists one compute instance.
func (s *System) Devices() (devices []Device, err error) {
	for _, g := range slices.SortedFunc(slices.Values(s.GPUs), func(a, b *GPU) int { return cmp.Compare(a.Index, b.Index) }) {
		current, err := g.store.Load()
		if err != nil {
			return nil, err
		}
		if !current.MIG {
			devices = append(devices, g.Whole())
		}
		for _, gi := range current.Instances {
			// The GPU instance's capability comes first, and then those of its compute instances.
			capabilities := g.capabilities([]Instance{gi})
			if i := slices.IndexFunc(capabilities[1:], g.mayUse); i >= 0 && g.mayUse(capabilities[0]) {
				devices = append(devices, g.Part(MIGDevice{Instance: gi, Compute: gi.Computes[i]}))
			}
		}
	}
	return devices, nil
}

func (g *GPU) mayUse(c capability) bool { return g.mayOpen(c.deviceNode()) }

// mayOpen reports whether this process has a device node. Only in a container is
// the node's root "/". On the host, NVIDIA's libraries make the nodes that they miss.
func (g *GPU) mayOpen(deviceNode string) bool {
	if g.machine.Root() != "/" {
		return true
	}
	_, err := os.Stat("/" + deviceNode)
	return err == nil
}

func (c capability) deviceNode() string { return fmt.Sprintf("dev/nvidia-caps/nvidia-cap%d", c.minor) }
