package nvidia

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// The simulated parts of the driver. The libraries have the names by which programs load them.
const (
	Library     = "libnvidia-ml.so.1"
	CUDALibrary = "libcuda.so.1"
	SMI         = "nvidia-smi"
	MPSControl  = "nvidia-cuda-mps-control"
	// mpsServer is a placeholder, since the simulated daemon is its own server.
	mpsServer = "nvidia-cuda-mps-server"
)

// HAMiCore is the stand-in for HAMi-core's library, and HAMiCorePath is where HAMi puts that on a host.
const (
	HAMiCore     = "libvgpu.so"
	HAMiCorePath = "usr/local/vgpu/" + HAMiCore
)

// BuildDir has the built files other than NVML. It keeps them off a PATH that has NVML's directory.
const BuildDir = "sim/"

var (
	libraries = []string{Library, CUDALibrary}
	programs  = []string{SMI, MPSControl, mpsServer}
)

const (
	programDir  = "usr/bin/"
	firmwareDir = "lib/firmware/nvidia"
)

// The first major is fixed; the kernel picks the others when the modules load.
const (
	gpuMajor  = 195
	capsMajor = 508
	uvmMajor  = 510
)

// Container tools look for some files that nothing here reads.
const placeholder = "This file stands in for a part of the NVIDIA driver that is not simulated.\n"

func (b *Board) deviceNode() string { return fmt.Sprintf("dev/nvidia%d", b.Minor) }

// gpmCalls are the functions of GPU Performance Monitoring, which drivers from before Hopper lack.
var gpmCalls = []string{"nvmlGpmQueryDeviceSupport", "nvmlGpmSampleAlloc", "nvmlGpmSampleFree", "nvmlGpmMigSampleGet", "nvmlGpmMetricsGet"}

// layOut adds what an installed and loaded driver shows on a host.
func layOut(tree *core.Tree, inv inventory, built fs.FS) error {
	contents := map[string][]byte{mpsServer: []byte(placeholder)}
	for _, file := range []string{Library, BuildDir + CUDALibrary, BuildDir + SMI, BuildDir + MPSControl, BuildDir + HAMiCore} {
		content, err := fs.ReadFile(built, file)
		if err != nil {
			return err
		}
		contents[path.Base(file)] = content
	}
	if inv.Driver.Before(520) {
		var err error
		if contents[Library], err = core.HideSymbols(contents[Library], gpmCalls); err != nil {
			return fmt.Errorf("make an old %s: %w", Library, err)
		}
	}
	for _, program := range programs {
		tree.Executable(programDir+program, contents[program])
	}
	tree.Executable(HAMiCorePath, contents[HAMiCore])
	layOutUserSpace(tree, inv.Driver.Version, contents)
	layOutKernel(tree, inv)
	tree.Dir("run") // The driver's daemons, which are not simulated, put their sockets here.
	for _, b := range inv.Boards {
		tree.PCI(b.PCI)
	}
	return tree.Err()
}

// versioned returns the name of a library's file, like "libcuda.so.580.105.08".
func versioned(library, version string) string { return strings.TrimSuffix(library, "1") + version }

// layOutUserSpace adds the files that have the driver's version in their names.
func layOutUserSpace(tree *core.Tree, version string, contents map[string][]byte) {
	for _, library := range libraries {
		tree.Executable(path.Join(core.LibraryDir(), versioned(library, version)), contents[library])
		tree.Symlink(path.Join(core.LibraryDir(), library), versioned(library, version))
	}
	tree.File(path.Join(firmwareDir, version, "gsp_ga10x.bin"), placeholder)
}

func layOutKernel(tree *core.Tree, inv inventory) {
	driver := inv.Driver
	if driver.Before(550) {
		tree.CharMajor(gpuMajor, "nvidia-frontend")
	} else {
		tree.CharMajor(gpuMajor, "nvidia")
		tree.CharMajor(gpuMajor, "nvidia-modeset")
		tree.CharMajor(gpuMajor, "nvidiactl")
	}
	tree.CharMajor(capsMajor, "nvidia-caps")
	tree.CharMajor(uvmMajor, "nvidia-uvm")

	tree.CharDevice("dev/nvidiactl", gpuMajor, 255)
	tree.CharDevice("dev/nvidia-modeset", gpuMajor, 254)
	tree.CharDevice("dev/nvidia-uvm", uvmMajor, 0)
	tree.CharDevice("dev/nvidia-uvm-tools", uvmMajor, 1)
	// Nothing makes the nodes of instances' capabilities, here or on hardware.
	tree.CharDevice("dev/nvidia-caps/nvidia-cap1", capsMajor, 1)
	tree.CharDevice("dev/nvidia-caps/nvidia-cap2", capsMajor, 2)

	tree.File(capabilitiesDir+"/mig/config", capabilityFile(1, 0o400))
	tree.File(capabilitiesDir+"/mig/monitor", capabilityFile(2, 0o444))
	tree.File("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module  "+driver.Version+"  Release Build\n")
	tree.File("sys/module/nvidia/version", driver.Version+"\n")

	tree.File("proc/driver/nvidia-caps/mig-minors", migMinors(inv.Boards))
	for _, b := range inv.Boards {
		tree.CharDevice(b.deviceNode(), gpuMajor, b.Minor)
		tree.Dir(b.migDir())
		tree.File(path.Join("proc/driver/nvidia/gpus", b.PCI.Address(), "information"),
			fmt.Sprintf("Model: \t\t %s\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %d\n",
				b.Model.Product, b.UUID, b.PCI.Address(), b.Minor))
	}
}
