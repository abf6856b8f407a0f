package nvidia

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/nvidia/hook"
	"github.com/kerf-dra/kerf/internal/device"
)

// hookTimeout is in seconds. A hook that takes longer keeps its container from starting.
const hookTimeout = 60

// limitEdits gathers what holds a container to the limits of one device.
type limitEdits struct {
	hook.Limits
	mounts []*cdispec.Mount
}

// addLimits adds a partition's limits to its edits. It fails if a limit would not hold.
func (b *backend) addLimits(ctx context.Context, edits *cdispec.ContainerEdits, g *gpu, p device.Partition) error {
	limits := limitEdits{Limits: hook.Limits{Device: p.DeviceName}}
	if err := b.addCgroupLimit(&limits, g, p); err != nil {
		return err
	}
	if err := b.addHAMiCore(&limits, p); err != nil {
		return err
	}
	if err := b.addMPS(ctx, &limits, g, p); err != nil {
		return err
	}
	if limits.Cgroup.GPU == "" && len(limits.Env) == 0 {
		return nil
	}
	args, err := limits.Args()
	edits.Env = append(edits.Env, limits.Env...)
	edits.Mounts = append(edits.Mounts, limits.mounts...)
	edits.Hooks = append(edits.Hooks, &cdispec.Hook{
		HookName: "createRuntime", Path: filepath.Join(b.host.PluginDir, hook.Name), Args: args, Timeout: new(hookTimeout),
	})
	return err
}

func (b *backend) addCgroupLimit(limits *limitEdits, g *gpu, p device.Partition) error {
	if p.Share.Enforcement.Memory != v1alpha1.MechanismCgroup {
		return nil
	}
	smi := findSMI(b.host)
	if smi == "" {
		return device.Transient.Errorf("the share's memory limit is set by nvidia-smi, which is not under %s; install it", b.host.DriverRoot)
	}
	memory, ret := g.GetMemoryInfo()
	if ret != nvml.SUCCESS {
		return failure("read the memory size", ret)
	}
	limits.Cgroup = hook.CgroupLimit{
		GPU:       g.uuid,
		MemoryMiB: mebibytes(p.Share.Memory),
		TotalMiB:  int64(memory.Total) / device.MiB,
		Root:      b.host.OnHost(cgroupRoot(b.host)),
		SMI:       b.host.OnHost(smi),
		NVML:      b.host.OnHost(library(b.host)),
	}
	return nil
}

// mebibytes converts a limit. It never returns 0, which MPS and HAMi-core take for no limit.
func mebibytes(bytes int64) int64 { return max(bytes/device.MiB, 1) }

// capsCompute reports whether the mechanism has to hold a share below the compute of its whole device.
func capsCompute(share device.Share, mechanism v1alpha1.Mechanism) bool {
	return share.Enforcement.Compute == mechanism && share.Compute > 0 && share.Compute < 100
}

// peersOf returns a copy of the devices that are limited together with a partition, which is among them.
func peersOf(p device.Partition) []device.Peer {
	if len(p.Peers) == 0 {
		return []device.Peer{{DeviceName: p.DeviceName, Card: p.Card, Memory: p.Share.Memory}}
	}
	return slices.Clone(p.Peers)
}

func bindMount(hostPath, containerPath, access string) *cdispec.Mount {
	return &cdispec.Mount{HostPath: hostPath, ContainerPath: containerPath, Options: []string{access, "nosuid", "nodev", "bind"}}
}
