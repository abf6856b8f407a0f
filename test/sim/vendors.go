package sim

import (
	"path/filepath"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// vendor is all that this package needs to know of a kind of accelerator.
type vendor struct {
	// name is the vendor field of its model files.
	name string
	// library is the file name of its simulated library, and source the
	// package that builds it.
	library, source string
	// tool, if set, is the name of its simulated program, and toolSource the package.
	tool, toolSource string
	// installed is where a node has the library, relative to its root.
	installed string
	// install puts its chips and its driver, library included, on a new node.
	install func(m *core.Machine, groups []core.Group, library []byte) error
	// deviceNodes are patterns for its files in dev.
	deviceNodes []string
	// unload removes the files of its kernel driver, and load lays them out again.
	unload func(m *core.Machine) error
	load   func(m *core.Machine, version string) error
	// chips opens those that a node has, which may be none.
	chips func(m *core.Machine) ([]core.Chip, error)
}

var vendors = []vendor{{
	name:        nvidia.Vendor,
	library:     nvidia.Library,
	source:      "github.com/kerf-dra/kerf/test/sim/libnvml",
	tool:        "nvidia-smi",
	toolSource:  "github.com/kerf-dra/kerf/test/sim/smi",
	installed:   filepath.Join(core.LibraryDir(), nvidia.Library),
	install:     nvidia.Install,
	deviceNodes: nvidia.DeviceNodes,
	unload:      nvidia.Unload,
	load:        nvidia.Load,
	chips:       nvidia.Chips,
}, {
	name:        ascend.Vendor,
	library:     ascend.Library,
	source:      "github.com/kerf-dra/kerf/test/sim/libdcmi",
	installed:   ascend.LibraryPath,
	install:     ascend.Install,
	deviceNodes: ascend.DeviceNodes,
	unload:      ascend.Unload,
	load:        ascend.Load,
	chips:       ascend.Chips,
}}

// LibraryNames returns the file names of the simulated libraries.
func LibraryNames() (names []string) {
	for _, v := range vendors {
		names = append(names, v.library)
	}
	return names
}
