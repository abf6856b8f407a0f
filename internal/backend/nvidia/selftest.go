package nvidia

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// model is a GPU in the format of the simulator's model files.
type model struct {
	Vendor            string `json:"vendor"`
	Product           string `json:"product"`
	Architecture      string `json:"architecture"`
	ComputeCapability struct {
		Major int `json:"major"`
		Minor int `json:"minor"`
	} `json:"computeCapability"`
	MemoryMiB   int64  `json:"memoryMiB"`
	PCIDeviceID uint32 `json:"pciDeviceID"`
	Driver      struct {
		Version string `json:"version"`
		CUDA    int    `json:"cuda"`
	} `json:"driver"`
	Profiles []modelProfile `json:"profiles,omitempty"`
}

type modelProfile struct {
	Name      string   `json:"name"`
	Index     int      `json:"index"`
	ID        uint32   `json:"id"`
	Max       uint32   `json:"max"`
	MemoryMiB uint64   `json:"memoryMiB"`
	SM        uint32   `json:"sm"`
	CE        uint32   `json:"ce"`
	Dec       uint32   `json:"dec"`
	Enc       uint32   `json:"enc"`
	JPEG      uint32   `json:"jpeg"`
	OFA       uint32   `json:"ofa"`
	Size      uint32   `json:"size"`
	Starts    []uint32 `json:"starts"`
}

func modelProfiles(profiles []profile) (entries []modelProfile) {
	for _, p := range profiles {
		entry := modelProfile{
			Name: p.name, Index: p.index, ID: p.Id, Max: p.InstanceCount, MemoryMiB: p.MemorySizeMB, SM: p.MultiprocessorCount,
			CE: p.CopyEngineCount, Dec: p.DecoderCount, Enc: p.EncoderCount, JPEG: p.JpegCount, OFA: p.OfaCount, Size: p.placements[0].Size,
		}
		for _, placement := range p.placements {
			entry.Starts = append(entry.Starts, placement.Start)
		}
		entries = append(entries, entry)
	}
	return entries
}

// profile undoes modelProfiles.
func (m modelProfile) profile() profile {
	p := profile{name: m.Name, index: m.Index, GpuInstanceProfileInfo: nvml.GpuInstanceProfileInfo{
		Id: m.ID, InstanceCount: m.Max, MemorySizeMB: m.MemoryMiB, MultiprocessorCount: m.SM,
		CopyEngineCount: m.CE, DecoderCount: m.Dec, EncoderCount: m.Enc, JpegCount: m.JPEG, OfaCount: m.OFA,
	}}
	for _, start := range m.Starts {
		p.placements = append(p.placements, nvml.GpuInstancePlacement{Start: start, Size: m.Size})
	}
	return p
}

// SelfTestInfo implements device.SelfTester.
func (b *backend) SelfTestInfo(_ context.Context, card device.Address) (device.SelfTestInfo, error) {
	g, err := b.gpu(card)
	if err != nil {
		return device.SelfTestInfo{}, err
	}
	memory, err := g.memoryOnly()
	if err != nil {
		return device.SelfTestInfo{}, err
	}
	architecture, _, _ := strings.Cut(orUnknown(g.GetArchitectureAsString()), " ")
	m := model{Vendor: "nvidia", Architecture: strings.ToLower(architecture), MemoryMiB: memory[device.Memory] / device.MiB}
	m.Product, m.Driver.Version = g.product, b.driverVersion
	var ret nvml.Return
	if m.ComputeCapability.Major, m.ComputeCapability.Minor, ret = g.GetCudaComputeCapability(); ret != nvml.SUCCESS {
		return device.SelfTestInfo{}, failure("read the compute capability", ret)
	}
	if m.Driver.CUDA, ret = b.nvml.SystemGetCudaDriverVersion(); ret != nvml.SUCCESS {
		return device.SelfTestInfo{}, failure("read the CUDA version", ret)
	}
	pci, ret := g.GetPciInfo()
	if ret != nvml.SUCCESS {
		return device.SelfTestInfo{}, failure("read the PCI address", ret)
	}
	m.PCIDeviceID = pci.PciDeviceId >> 16
	m.Profiles = modelProfiles(g.profiles)

	processes, ret := g.GetComputeRunningProcesses()
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
		return device.SelfTestInfo{}, failure("list the GPU's processes", ret)
	}
	data, err := json.Marshal(m)
	return device.SelfTestInfo{Model: data, Processes: len(processes)}, err
}
