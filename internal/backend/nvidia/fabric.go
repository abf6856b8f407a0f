package nvidia

import (
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// On a node with NVSwitches, CUDA fails with error 802 until a GPU has
// registered with the fabric manager. Partitions do not use the fabric. The
// kernel driver suspends the registration for them, and repeats it afterwards.

// fabricGracePeriod is how long a GPU may take to register after a switch of mode
// before that counts as a fault.
const fabricGracePeriod = 30 * time.Second

// fabricProblem says why the whole GPU cannot run CUDA yet, or returns "".
func (b *backend) fabricProblem(g *gpu) (string, error) {
	// A call to a function that the library lacks would end the process.
	if g.mig == migOn || b.nvml.Extensions().LookupSymbol("nvmlDeviceGetGpuFabricInfo") != nil {
		return "", nil
	}
	// The versioned call that replaces this one is missing before driver 550.
	info, ret := g.GetGpuFabricInfo()
	if absent(ret) {
		return "", nil
	} else if ret != nvml.SUCCESS {
		return "", failure("read the state of the NVLink fabric", ret)
	}
	const remedy = "so CUDA cannot start on it; check that nvidia-fabricmanager runs on the node, and read its log"
	status := nvml.Return(info.Status)
	switch {
	case info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
		return "", nil
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		return "the GPU has not registered with the NVLink fabric yet, " + remedy, nil
	case status == nvml.SUCCESS, status == nvml.ERROR_NOT_SUPPORTED: // the latter is a GPU that runs without NVLink
		return "", nil
	default:
		return fmt.Sprintf("the GPU failed to register with the NVLink fabric (%q), %s", status.Error(), remedy), nil
	}
}

func (b *backend) fabricFaults(g *gpu, card device.Address) ([]device.Fault, error) {
	problem, err := b.fabricProblem(g)
	if problem == "" || time.Since(g.switchedAt) < fabricGracePeriod {
		return nil, err
	}
	return []device.Fault{{Chip: card.Name, Code: "fabric", Message: problem}}, nil
}

// requireFabric fails until the whole GPU can run CUDA. The error is transient, so Prepare waits.
func (b *backend) requireFabric(g *gpu) error {
	problem, err := b.fabricProblem(g)
	if problem != "" {
		return device.Transient.Errorf("%s", problem)
	}
	return err
}
