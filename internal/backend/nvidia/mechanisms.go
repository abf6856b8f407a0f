package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/blang/semver/v4"
	securejoin "github.com/cyphar/filepath-securejoin"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
	"github.com/kerf-dra/kerf/internal/device"
)

const (
	// firstCgroupDriver is the first driver that limits the memory of a cgroup.
	firstCgroupDriver = 615
	// volta is the first compute capability at which MPS limits its clients, and serves several users.
	volta = 7
)

// The mechanisms for each of a share's amounts, the best first.
var (
	memoryMechanisms  = []v1alpha1.Mechanism{v1alpha1.MechanismCgroup, v1alpha1.MechanismHAMiCore, v1alpha1.MechanismMPS}
	computeMechanisms = []v1alpha1.Mechanism{v1alpha1.MechanismMPS, v1alpha1.MechanismHAMiCore}
)

// chooseEnforcement returns the best mechanisms that the node has for the shares of a device.
func chooseEnforcement(host device.Host, dev device.AllocatableDevice, shares v1alpha1.Shares) device.Enforcement {
	best := func(mechanisms []v1alpha1.Mechanism) v1alpha1.Mechanism {
		for _, mechanism := range mechanisms {
			if whyUnusable(mechanism, host, dev, shares) == nil {
				return mechanism
			}
		}
		return v1alpha1.MechanismNone
	}
	enforcement := device.Enforcement{Memory: best(memoryMechanisms), Compute: best(computeMechanisms)}
	// HAMi-core limits compute by the utilisation of each process, which NVML lacks under MIG.
	if enforcement.Compute == v1alpha1.MechanismHAMiCore && !dev.Whole() {
		enforcement.Compute = v1alpha1.MechanismNone
	}
	if enforcement.Memory == v1alpha1.MechanismHAMiCore || enforcement.Compute == v1alpha1.MechanismHAMiCore {
		enforcement.Library = shares.HAMiCore
	}
	return enforcement
}

// whyUnusable returns nil if a mechanism can limit the shares of a device.
func whyUnusable(mechanism v1alpha1.Mechanism, host device.Host, dev device.AllocatableDevice, shares v1alpha1.Shares) error {
	switch {
	case !shares.Allows(mechanism):
		return errors.New("shares.mechanisms leaves it out")
	case mechanism == v1alpha1.MechanismCgroup:
		return whyNoCgroupLimit(host, dev)
	case mechanism == v1alpha1.MechanismHAMiCore && shares.HAMiCore == "":
		return errors.New("no rule names its library in shares.hamiCore")
	case mechanism == v1alpha1.MechanismHAMiCore:
		return checkHAMiCore(host, shares.HAMiCore)
	case majorVersion(dev, "cudaComputeCapability") < volta:
		return errors.New("the GPU is older than Volta")
	}
	_, err := mpsControl(host)
	return err
}

func whyNoCgroupLimit(host device.Host, dev device.AllocatableDevice) error {
	switch {
	case !dev.Whole():
		return errors.New("it does not work under MIG")
	case majorVersion(dev, "driverVersion") < firstCgroupDriver:
		return fmt.Errorf("it needs driver %d or later", firstCgroupDriver)
	case !exists(filepath.Join(cgroupRoot(host), "cgroup.controllers")):
		return errors.New("it needs cgroup v2")
	case findSMI(host) == "":
		return fmt.Errorf("it needs nvidia-smi, which is not under %s", host.DriverRoot)
	}
	return nil
}

func cgroupRoot(host device.Host) string { return filepath.Join(host.Sys, "fs/cgroup") }

// checkHAMiCore fails unless the host has a file at the library's path.
func checkHAMiCore(host device.Host, library string) error {
	if path, err := securejoin.SecureJoin(filepath.Join(host.Root, "/"), library); err == nil {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return nil
		}
	}
	return fmt.Errorf("the node has no file %s; put HAMi-core's libvgpu.so there, or change shares.hamiCore", library)
}

// mpsControl returns where Kerf sees the MPS control program, or why the node has no MPS.
func mpsControl(host device.Host) (string, error) {
	if !host.HasService {
		return "", errors.New("MPS is switched off; set the chart's nvidia.mps.enabled, or run `kerf mps` and give Kerf --nvidia-mps")
	}
	program := findIn(host, programDirs, "nvidia-cuda-mps-control")
	if program == "" {
		return "", fmt.Errorf("MPS needs nvidia-cuda-mps-control, which is not under %s; install the driver's compute utilities", host.DriverRoot)
	}
	return program, nil
}

// majorVersion returns the first number of a version attribute, or 0.
func majorVersion(dev device.AllocatableDevice, name resourceapi.QualifiedName) uint64 {
	parsed, _ := semver.Parse(ptr.Deref(dev.Attributes[name].VersionValue, ""))
	return parsed.Major
}

// checkMechanisms implements device.Vendor.CheckMechanisms.
func checkMechanisms(
	ctx context.Context, host device.Host, dev device.AllocatableDevice, shares v1alpha1.Shares,
) (checks []device.MechanismCheck) {
	enforcement := chooseEnforcement(host, dev, shares)
	for _, mechanism := range memoryMechanisms {
		check := device.MechanismCheck{
			Mechanism: mechanism,
			Memory:    enforcement.Memory == mechanism,
			Compute:   enforcement.Compute == mechanism,
			Unusable:  whyUnusable(mechanism, host, dev, shares),
		}
		switch {
		case mechanism == v1alpha1.MechanismMPS && check.Unusable == nil:
			check.Fault = mps.DirIn(host.PluginDir).Ping(ctx)
		case mechanism == v1alpha1.MechanismHAMiCore && shares.Allows(mechanism) && shares.HAMiCore != "":
			check.Fault = check.Unusable
		}
		checks = append(checks, check)
	}
	return checks
}
