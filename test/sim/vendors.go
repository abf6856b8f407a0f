package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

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

// toolDir keeps the simulated programs off a PATH that has the libraries' directory.
const toolDir = "sim"

// BuildLibraries compiles the simulated libraries into dir. It needs Go, a C
// compiler and a working directory inside this module.
func BuildLibraries(ctx context.Context, dir string) error {
	var builds sync.WaitGroup
	errs := make([]error, len(vendors))
	for i, v := range vendors {
		builds.Go(func() { errs[i] = v.build(ctx, dir) })
	}
	builds.Wait()
	return errors.Join(errs...)
}

func (v vendor) build(ctx context.Context, dir string) error {
	library := filepath.Join(dir, v.library)
	build := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-buildvcs=false",
		// In a container, ldconfig links the library under its soname.
		"-ldflags=-extldflags=-Wl,-soname,"+v.library, "-o", library, v.source)
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", v.library, err, output)
	}
	if v.tool != "" {
		build = exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(dir, toolDir, v.tool), v.toolSource)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", v.tool, err, output)
		}
	}
	// The go command leaves a C header beside the library.
	return os.RemoveAll(strings.TrimSuffix(library, filepath.Ext(library)) + ".h")
}
