package sim

import (
	"path/filepath"

	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// HAMiCore returns the path of the stand-in for HAMi-core's library on a node with GPUs.
func (n *Node) HAMiCore() string { return filepath.Join(n.Root(), nvidia.HAMiCorePath) }

// Contexts lists the CUDA contexts on a GPU and on its partitions.
func (n *Node) Contexts(chip string) ([]nvidia.Context, error) {
	gpu, err := find[*nvidia.GPU](n, chip)
	if err != nil {
		return nil, err
	}
	return gpu.Contexts()
}

// ComputeMode returns the compute mode of a GPU that has MIG off.
func (n *Node) ComputeMode(chip string) (nvidia.ComputeMode, error) {
	gpu, err := find[*nvidia.GPU](n, chip)
	if err != nil {
		return 0, err
	}
	usage, err := gpu.Whole().Usage()
	return usage.Mode, err
}

// MemoryLimits lists the cgroups' limits on a GPU, and the soft limits that removed cgroups have left behind.
func (n *Node) MemoryLimits(chip string) ([]nvidia.MemoryLimit, error) {
	gpu, err := find[*nvidia.GPU](n, chip)
	if err != nil {
		return nil, err
	}
	return gpu.MemoryLimits()
}

// IllegalAddress makes a kernel fault in the process whose context has this PID.
// That stops the process, and all other clients of its MPS server on the device.
func (n *Node) IllegalAddress(chip string, pid int) error {
	return operate(n, chip, func(gpu *nvidia.GPU) error { return cuda.IllegalAddress(gpu, pid) })
}
