package sim

import (
	"io/fs"
	"path/filepath"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// vendor is all that this package needs to know of a kind of accelerator.
type vendor struct {
	// name is the vendor field of its model files.
	name string
	// artifacts are what is built for it, in order. The first is its management library.
	artifacts []artifact
	// installed is where a node has that library, relative to its root.
	installed string
	// install puts its chips and its driver, library included, on a new node.
	install func(m *core.Machine, groups []core.Group, built fs.FS) error
	// deviceNodes are patterns for its files in dev.
	deviceNodes []string
	// unload removes the files of its kernel driver, and load lays them out again.
	unload func(m *core.Machine) error
	load   func(m *core.Machine, version string) error
	// chips opens those that a node has, which may be none.
	chips func(m *core.Machine) ([]core.Chip, error)
}

var vendors = []vendor{{
	name: nvidia.Vendor,
	artifacts: []artifact{
		{nvidia.Library, "libnvml", buildLibrary},
		{nvidia.BuildDir + nvidia.CUDALibrary, "libcuda", buildLibrary},
		{nvidia.BuildDir + nvidia.HAMiCore, "libvgpu", buildCUDAPreload},
		{nvidia.BuildDir + nvidia.SMI, "smi", buildProgram},
		{nvidia.BuildDir + nvidia.MPSControl, "mpscontrol", buildProgram},
	},
	installed:   filepath.Join(core.LibraryDir(), nvidia.Library),
	install:     nvidia.Install,
	deviceNodes: nvidia.DeviceNodes,
	unload:      nvidia.Unload,
	load:        nvidia.Load,
	chips:       nvidia.Chips,
}, {
	name:        ascend.Vendor,
	artifacts:   []artifact{{ascend.Library, "libdcmi", buildLibrary}},
	installed:   ascend.LibraryPath,
	install:     ascend.Install,
	deviceNodes: ascend.DeviceNodes,
	unload:      ascend.Unload,
	load:        ascend.Load,
	chips:       ascend.Chips,
}}

// LibraryNames returns the file names of the simulated management libraries.
func LibraryNames() (names []string) {
	for _, v := range vendors {
		names = append(names, v.artifacts[0].file)
	}
	return names
}
