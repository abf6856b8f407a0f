package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/blang/semver/v4"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/backend/pci"
	"github.com/kerf-dra/kerf/internal/device"
)

const productName = "productName"

// attributes returns what a GPU has in common with its partitions.
func (b *backend) attributes(g *gpu) (device.Attributes, error) {
	busID, err := g.busID()
	if err != nil {
		return nil, err
	}
	major, minor, ret := g.GetCudaComputeCapability()
	if ret != nvml.SUCCESS {
		return nil, failure("read the compute capability", ret)
	}
	cuda, ret := b.nvml.SystemGetCudaDriverVersion()
	if ret != nvml.SUCCESS {
		return nil, failure("read the CUDA version", ret)
	}
	// The API wants strict SemVer, which 535.104.05 and 550.54 are not.
	strict, err := semver.ParseTolerant(b.driverVersion)
	if err != nil {
		return nil, fmt.Errorf("NVML reports the driver version %q: %w", b.driverVersion, err)
	}

	attributes := pci.Attributes(b.host.Sys, busID)
	attributes.SetString(productName, g.product)
	attributes.SetString("brand", orUnknown(g.GetBrandAsString()))
	attributes.SetString("architecture", orUnknown(g.GetArchitectureAsString()))
	attributes["driverVersion"] = version(strict.String())
	attributes["cudaDriverVersion"] = version(fmt.Sprintf("%d.%d.0", cuda/1000, cuda%1000/10))
	attributes["cudaComputeCapability"] = version(fmt.Sprintf("%d.%d.0", major, minor))
	if mode, err := g.GetAddressingModeAsString(); err == nil && mode != "" {
		attributes.SetString("addressingMode", mode)
	}
	return attributes, nil
}

func (g *gpu) busID() (string, error) {
	info, ret := g.GetPciInfo()
	if ret != nvml.SUCCESS {
		return "", failure("read the PCI address", ret)
	}
	return pci.BusID(info.Domain, info.Bus, info.Device, 0), nil
}

func version(value string) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{VersionValue: &value}
}

// orUnknown keeps a GPU in service that is newer than go-nvlib's names.
func orUnknown(name string, err error) string {
	if err != nil {
		return "Unknown"
	}
	return name
}
