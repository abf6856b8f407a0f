package sim

import (
	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// Load is work on a chip, a partition or a process. The zero value is no work.
type Load = core.Load

// WholeChip stands for the undivided chip where a partition's id is wanted.
const WholeChip = core.WholeChip

// SetLoad replaces a chip's load. A divided chip takes only a temperature and a power.
// The work ends when the chip is divided.
func (n *Node) SetLoad(chip string, load Load) error {
	return n.SetPartitionLoad(Partition{Chip: chip, ID: WholeChip}, load)
}

// SetPartitionLoad replaces the load of the partition with p's chip and id. The load ends with the partition.
func (n *Node) SetPartitionLoad(p Partition, load Load) error {
	return operate(n, p.Chip, func(c core.Chip) error { return c.SetLoad(p.ID, load) })
}

// SetProcessLoad runs a process in a cgroup, on a GPU's instance or on WholeChip, in place of that cgroup's
// earlier one. The process ends with the zero load, with its instance, or when the GPU switches its mode.
func (n *Node) SetProcessLoad(chip string, id int, cgroup string, load Load) error {
	return operate(n, chip, func(gpu *nvidia.GPU) error { return gpu.SetJob(id, cgroup, load) })
}
