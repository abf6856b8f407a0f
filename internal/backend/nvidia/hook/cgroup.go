package hook

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// CgroupLimit is the driver's limit on the memory that a container has on one GPU. Its paths are the host's.
type CgroupLimit struct {
	// GPU is a UUID.
	GPU       string `json:"gpu"`
	MemoryMiB int64  `json:"memoryMiB"`
	// TotalMiB is the GPU's memory, above which the driver refuses a limit.
	TotalMiB int64 `json:"totalMiB"`
	// Root is where cgroup v2 is mounted.
	Root string `json:"root"`
	// SMI is nvidia-smi, and NVML the library that it needs.
	SMI  string `json:"smi"`
	NVML string `json:"nvml"`
}

// addUp returns the limit for all the shares that the container has of this GPU.
func (c CgroupLimit) addUp(all []Limits) CgroupLimit {
	var sum int64
	for _, limits := range all {
		if limits.Cgroup.GPU == c.GPU {
			sum += limits.Cgroup.MemoryMiB
		}
	}
	c.MemoryMiB = min(max(sum, c.MemoryMiB), c.TotalMiB)
	return c
}

// apply sets the limit on the container's own cgroup, where CUDA reports it as the GPU's total. The
// soft limit stays 0, since any other would remain on the parent cgroups after the container has gone.
func (c CgroupLimit) apply(ctx context.Context, proc string, pid int) error {
	cgroup, err := cgroupOf(proc, pid)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, c.SMI, "memory-limits", "-i", c.GPU, "-n", filepath.Join(c.Root, cgroup),
		"--soft-limit", "0", "--hard-limit", strconv.FormatInt(c.MemoryMiB, 10))
	cmd.Env = []string{"LD_PRELOAD=" + c.NVML}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nvidia-smi memory-limits: %w: %s; if this node cannot limit a cgroup, leave cgroup out of shares.mechanisms",
			err, bytes.TrimSpace(output))
	}
	return nil
}

// cgroupOf returns the cgroup of a container's process in the hierarchy of cgroup v2.
func cgroupOf(proc string, pid int) (string, error) {
	list, err := os.ReadFile(filepath.Join(proc, strconv.Itoa(pid), "cgroup"))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(list)) {
		// A limit on the root would hold for the whole node.
		if path, found := strings.CutPrefix(strings.TrimSpace(line), "0::/"); found && filepath.IsLocal(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("the container has no cgroup of its own under cgroup v2, but %q; leave cgroup out of shares.mechanisms", list)
}
