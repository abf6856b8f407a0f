package nvidia

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Vendor is the vendor field of GPU model files, and names the kernel driver.
const Vendor = "nvidia"

// DeviceNodes are patterns for what the kernel driver has in dev.
var DeviceNodes = []string{"dev/nvidia*"}

// Unload removes what the kernel driver shows. The libraries stay.
func Unload(m *core.Machine) error {
	tree := m.Tree()
	tree.RemoveMatches(DeviceNodes...)
	tree.RemoveMatches("proc/driver/nvidia*", "sys/module/nvidia")
	tree.RemoveCharMajors(gpuMajor, capsMajor, uvmMajor)
	return tree.Err()
}

// Load undoes Unload. Given a version, it first installs that in place of the
// present one, whose files go.
func Load(m *core.Machine, version string) error {
	if version != "" && !driverVersion.MatchString(version) {
		return fmt.Errorf("%q is not a driver version: write one like %s", version, defaultDriver.Version)
	}
	store, err := core.OpenStore[inventory](m.Root(), inventoryStore)
	if err != nil {
		return err
	}
	return store.Update(func(inv *inventory) error {
		tree := m.Tree()
		if old := inv.Driver.Version; version != "" && version != old {
			contents := map[string][]byte{}
			for _, library := range libraries {
				if contents[library], err = os.ReadFile(filepath.Join(m.Root(), core.LibraryDir(), versioned(library, old))); err != nil {
					return err
				}
			}
			tree.RemoveMatches(path.Join(core.LibraryDir(), "lib*.so.1"), path.Join(core.LibraryDir(), "lib*.so."+old), path.Join(firmwareDir, old))
			layOutUserSpace(tree, version, contents)
			inv.Driver.Version = version
		}
		layOutKernel(tree, *inv)
		return tree.Err()
	})
}

// Probe returns the system as a library sees it that starts now: with the GPUs
// that are plugged in, and that its container has. One from before an upgrade cannot start.
func (s *System) Probe(m *core.Machine) (*System, error) {
	inv, err := s.inventory.Load()
	if err != nil {
		return nil, err
	}
	if inv.Driver != s.Driver {
		return nil, ErrLibraryMismatch
	}
	probed := *s
	probed.GPUs, err = core.PluggedIn(m, s.GPUs)
	probed.GPUs = slices.DeleteFunc(probed.GPUs, func(g *GPU) bool { return !g.mayOpen(g.deviceNode()) })
	return &probed, err
}

// IndexOf returns NVML's number for a GPU, which counts only those it found.
func (s *System) IndexOf(gpu *GPU) (index int) {
	for _, other := range s.GPUs {
		if other.Index < gpu.Index {
			index++
		}
	}
	return index
}
