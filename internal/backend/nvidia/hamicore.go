package nvidia

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// HAMi-core's files in a container. The library has its own path and that of its lock built in.
const (
	hamiLibrary  = "/usr/local/vgpu/libvgpu.so"
	hamiCacheDir = "/usr/local/vgpu/cache"
	hamiLockDir  = "/tmp/vgpulock"
)

// addHAMiCore has the container's processes load HAMi-core, if that library enforces one of the share's amounts.
func (b *backend) addHAMiCore(limits *limitEdits, p device.Partition) error {
	memory, compute := p.Share.Enforcement.Memory == v1alpha1.MechanismHAMiCore, capsCompute(p.Share, v1alpha1.MechanismHAMiCore)
	if !memory && !compute {
		return nil
	}
	if err := checkHAMiCore(b.host, p.Share.Enforcement.Library); err != nil {
		return err
	}
	preload, err := b.preloadFile()
	if err != nil {
		return err
	}
	// The processes count their memory in the cache. As a tmpfs, it starts empty with each container, and needs no removal.
	limits.mounts = append(limits.mounts,
		bindMount(p.Share.Enforcement.Library, hamiLibrary, "ro"), bindMount(preload, "/etc/ld.so.preload", "ro"),
		tmpfsMount(hamiCacheDir), tmpfsMount(hamiLockDir))
	limits.Env = append(limits.Env, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+hamiCacheDir+"/usage")
	if compute {
		limits.Env = append(limits.Env, fmt.Sprint("CUDA_DEVICE_SM_LIMIT=", p.Share.Compute))
	}
	if !memory {
		return nil
	}
	env, err := b.hamiMemoryLimits(peersOf(p))
	limits.Env = append(limits.Env, env...)
	return err
}

// hamiMemoryLimits returns a variable for each GPU, by the GPU's number in the container.
func (b *backend) hamiMemoryLimits(peers []device.Peer) ([]string, error) {
	least := slices.MinFunc(peers, func(a, b device.Peer) int { return cmp.Compare(a.Memory, b.Memory) }).Memory
	// This one holds for any further GPU that the container sees, so that a shift of the numbers frees no share.
	env := []string{fmt.Sprintf("CUDA_DEVICE_MEMORY_LIMIT=%dm", mebibytes(least))}
	if slices.ContainsFunc(peers, func(peer device.Peer) bool { return peer.Memory != least }) {
		// HAMi-core takes CUDA's numbers for NVML's, which follow the PCI addresses. By default CUDA lists the fastest GPU first.
		env = append(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
		if err := b.sortByBusID(peers); err != nil {
			return nil, err
		}
	}
	for i, peer := range peers {
		env = append(env, fmt.Sprintf("CUDA_DEVICE_MEMORY_LIMIT_%d=%dm", i, mebibytes(peer.Memory)))
	}
	return env, nil
}

func (b *backend) sortByBusID(peers []device.Peer) error {
	busIDs := map[device.Address]string{}
	for _, peer := range peers {
		g, err := b.gpu(peer.Card)
		if err != nil {
			return err
		}
		if busIDs[peer.Card], err = g.busID(); err != nil {
			return err
		}
	}
	slices.SortStableFunc(peers, func(a, b device.Peer) int { return cmp.Compare(busIDs[a.Card], busIDs[b.Card]) })
	return nil
}

// preloadFile returns the path of a file that makes a container's loader preload HAMi-core.
func (b *backend) preloadFile() (string, error) {
	const content = hamiLibrary + "\n"
	path := filepath.Join(b.host.PluginDir, "ld.so.preload")
	if existing, _ := os.ReadFile(path); string(existing) == content {
		return path, nil
	}
	return path, durable.WriteFile(path, []byte(content), 0o644)
}

func tmpfsMount(containerPath string) *cdispec.Mount {
	return &cdispec.Mount{
		Type: "tmpfs", HostPath: "tmpfs", ContainerPath: containerPath,
		Options: []string{"nosuid", "nodev", "noexec", "mode=1777", "size=64m"},
	}
}
