package nvidia

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	"k8s.io/klog/v2"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

// Edits implements device.Backend.
func (b *backend) Edits(_ context.Context, partition device.Partition) (device.Edits, error) {
	var edits device.Edits
	g, err := b.gpu(partition.Card)
	if err != nil {
		return edits, err
	}
	if edits.Common, err = b.common.get(b); err != nil {
		return edits, err
	}
	nodes, err := newNodeFinder(b.host)
	if err != nil {
		return edits, err
	}
	if edits.Common.DeviceNodes, err = nodes.control(); err != nil {
		return edits, err
	}
	edits.Device.DeviceNodes, err = nodes.partition(g, partition.Cut)
	return edits, err
}

// commonEdits caches the driver's libraries and hooks, which take nvcdi a
// search of the whole driver root to find.
type commonEdits struct {
	mu     sync.Mutex
	edits  cdispec.ContainerEdits
	mounts []string // as Kerf sees them
}

func (c *commonEdits) get(b *backend) (cdispec.ContainerEdits, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A mount whose source has gone, such as a stopped daemon's socket,
	// would keep every container from starting.
	if len(c.mounts) > 0 && !slices.ContainsFunc(c.mounts, func(path string) bool { return !exists(path) }) {
		return c.edits, nil
	}
	edits, err := b.discoverCommon()
	if err != nil {
		return edits, fmt.Errorf("find the driver's files under %s: %w; check the driver's installation and --nvidia-driver-root", b.host.DriverRoot, err)
	}
	var mounts []string
	for _, mount := range edits.Mounts {
		mounts = append(mounts, mount.HostPath)
	}
	// Only mounts move: the hooks already have the host's paths.
	toHost := root.New(root.WithRoot(b.host.Driver("/")), root.WithTargetRoot(b.host.DriverRoot), root.WithRelativeTo("host"))
	if err := toHost.Transform(&cdispec.Spec{ContainerEdits: cdispec.ContainerEdits{Mounts: edits.Mounts}}); err != nil {
		return edits, err
	}
	c.edits, c.mounts = edits, mounts
	return edits, nil
}

func (b *backend) discoverCommon() (cdispec.ContainerEdits, error) {
	generator, err := nvcdi.New(
		nvcdi.WithMode(nvcdi.ModeNvml),
		nvcdi.WithNvmlLib(b.nvml),
		nvcdi.WithDeviceLib(b.nvlib),
		nvcdi.WithDriverRoot(b.host.Driver("/")),
		nvcdi.WithNVIDIACDIHookPath(filepath.Join(b.host.PluginDir, hookName)),
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils),
		nvcdi.WithLogger(toolkitLog{}),
	)
	if err != nil {
		return cdispec.ContainerEdits{}, err
	}
	found, err := generator.GetCommonEdits()
	if err != nil {
		return cdispec.ContainerEdits{}, err
	}
	edits := *found.ContainerEdits
	// This keeps NVIDIA's runtime from adding the GPUs that an image asks for.
	const visible = "NVIDIA_VISIBLE_DEVICES="
	edits.Env = append(slices.DeleteFunc(edits.Env, func(env string) bool { return strings.HasPrefix(env, visible) }), visible+"void")
	return edits, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// toolkitLog demotes nvcdi's log, which warns of each optional file it misses.
type toolkitLog struct{}

func (toolkitLog) Errorf(format string, args ...any)   { klog.Errorf(format, args...) }
func (toolkitLog) Warningf(format string, args ...any) { klog.V(4).Infof(format, args...) }
func (toolkitLog) Infof(format string, args ...any)    { klog.V(5).Infof(format, args...) }
func (toolkitLog) Debugf(format string, args ...any)   { klog.V(6).Infof(format, args...) }
func (toolkitLog) Tracef(format string, args ...any)   { klog.V(7).Infof(format, args...) }
