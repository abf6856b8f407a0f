package nvidia

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/nvidia/hook"
	"github.com/kerf-dra/kerf/internal/backend/nvidia/mps"
	"github.com/kerf-dra/kerf/internal/device"
)

// usesMPS reports whether a partition's containers are clients of an MPS daemon. A fault of one
// client stops the others, so a share is a client only if MPS has something to limit.
func (g *gpu) usesMPS(p device.Partition) (bool, error) {
	if p.Config.Limits() || capsCompute(p.Share, v1alpha1.MechanismMPS) {
		return true, nil
	}
	if p.Share.Enforcement.Memory != v1alpha1.MechanismMPS {
		return false, nil
	}
	// Peers must agree, and each knows only the size of its own device.
	if len(p.Peers) > 1 {
		return true, nil
	}
	memory, err := g.memoryOf(p.PartitionSpec)
	return p.Share.Memory < memory, err
}

// memoryOf returns the memory that a device is published with.
func (g *gpu) memoryOf(spec device.PartitionSpec) (int64, error) {
	if !spec.Whole() {
		p, _, err := g.locate(spec)
		return p.size().Memory, err
	}
	serves, err := g.support()
	if err != nil || serves.partitions {
		return capacity(g.profiles...)[device.Memory], err
	}
	counters, err := g.memoryOnly()
	return counters[device.Memory] / device.MiB * device.MiB, err
}

// daemonID names a partition's daemon. All shares of one set of devices have one daemon, and a claim with an
// MPS configuration has its own. Containers have the id in their mounts, so it must not change between releases.
func daemonID(p device.Partition) string {
	hash := sha256.New()
	if p.Config.Limits() {
		fmt.Fprintln(hash, p.Claim)
	}
	for _, peer := range peersOf(p) {
		fmt.Fprintln(hash, peer.Card.ID, peer.DeviceName)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

// addMPS makes the container a client of the partition's daemon, if it has one. It fails unless that daemon runs.
func (b *backend) addMPS(ctx context.Context, limits *limitEdits, g *gpu, p device.Partition) error {
	if uses, err := g.usesMPS(p); err != nil || !uses {
		return err
	}
	if err := b.checkMPS(g, p); err != nil {
		return err
	}
	dir, id := mps.DirIn(b.host.PluginDir), daemonID(p)
	// A daemon for several cards starts with the last of them, whose Edits then wait for it.
	err := dir.AwaitRunning(ctx, id)
	if _, incomplete := errors.AsType[*mps.IncompleteError](err); err != nil && !incomplete {
		return err
	}
	limits.MPS = hook.Daemon{Dir: dir, ID: id}
	limits.mounts = append(limits.mounts, bindMount(dir.PipeDir(id), mps.PipeMount, "rw"), bindMount(dir.ShmDir(id), mps.ShmMount, "rw"))
	limits.Env = append(limits.Env, "CUDA_MPS_PIPE_DIRECTORY="+mps.PipeMount)
	if capsCompute(p.Share, v1alpha1.MechanismMPS) {
		limits.Env = append(limits.Env, fmt.Sprint("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=", p.Share.Compute))
	}
	if p.Share.Enforcement.Memory == v1alpha1.MechanismMPS {
		var entries []string
		for ordinal, peer := range peersOf(p) {
			entries = append(entries, fmt.Sprintf("%d=%dM", ordinal, mebibytes(peer.Memory)))
		}
		limits.Env = append(limits.Env, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT="+strings.Join(entries, ","))
	}
	return nil
}

// checkMPS refuses a partition whose daemon this node cannot run.
func (b *backend) checkMPS(g *gpu, p device.Partition) error {
	if _, err := mpsControl(b.host); err != nil {
		return device.Refused.Errorf("%v", err)
	}
	if !p.Config.Limits() {
		return nil
	}
	settings, err := mpsSettingsOf(p.Config)
	if err != nil || !settings.MultiUser {
		return err
	}
	major, _, ret := g.GetCudaComputeCapability()
	if ret != nvml.SUCCESS {
		return failure("read the compute capability", ret)
	}
	if major < volta {
		return device.Refused.Errorf("MPS serves several users only on Volta and later GPUs; leave out multiUser")
	}
	return nil
}
