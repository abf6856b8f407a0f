package nvidia

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// applicationXIDs are caused by a workload and say nothing of the GPU.
var applicationXIDs = []uint64{13, 31, 43, 45, 68, 109}

// maxEvents keeps a storm of XIDs from holding up a check.
const maxEvents = 1000

// Check implements device.Backend.
func (b *backend) Check(_ context.Context, card device.Address, config v1alpha1.Config) (device.Health, error) {
	var health device.Health
	g, err := b.gpu(card)
	if err != nil {
		return health, err
	}
	model, ret := g.GetName()
	if ret != nvml.SUCCESS {
		return health, failure("read the product name", ret)
	}
	if health.Verdict, err = g.verdict(); err != nil {
		return health, err
	}
	if health.Verdict == device.NeedsReset {
		health.Faults = []device.Fault{{Chip: card.Name, Code: "needs-reset", Message: "NVML says that the GPU needs a reset; " + resetRemedy}}
	}
	if energy, ret := g.GetTotalEnergyConsumption(); ret == nvml.SUCCESS {
		health.Odometer = energy
	}
	// Last, since events that are read cannot be read again.
	xids, err := b.xids(g)
	ignored := slices.Concat(applicationXIDs, config.For(model, card.Name).IgnoredXIDs)
	for _, xid := range xids {
		if !slices.Contains(ignored, xid) {
			health.Alarms = append(health.Alarms, device.Fault{
				Chip:    card.Name,
				Code:    fmt.Sprintf("xid-%d", xid),
				Message: fmt.Sprintf("the GPU raised XID %d; %s, or run `kerf clear %s` if it is harmless", xid, resetRemedy, card.Name),
			})
		}
	}
	if len(health.Alarms) > 0 {
		return health, nil // a lasting error shows at the next check
	}
	return health, err
}

func (g *gpu) verdict() (device.Verdict, error) {
	field := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	ret := g.GetFieldValues(field)
	if ret == nvml.SUCCESS {
		ret = nvml.Return(field[0].NvmlReturn)
	}
	if absent(ret) { // a driver older than this field
		return device.NoVerdict, nil
	} else if ret != nvml.SUCCESS {
		return device.NoVerdict, failure("read the recovery action", ret)
	}
	switch nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(field[0].Value[:])) {
	case nvml.GPU_RECOVERY_ACTION_NONE:
		return device.Sound, nil
	case nvml.GPU_RECOVERY_ACTION_DRAIN_P2P, nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN:
		return device.NoVerdict, nil // about its peers, not the GPU
	}
	return device.NeedsReset, nil
}

// xids returns those raised since the last call. Each GPU has an event set of
// its own, because a shared one does not say which GPU was lost.
func (b *backend) xids(g *gpu) ([]uint64, error) {
	if g.events == nil {
		set, ret := b.nvml.EventSetCreate()
		if ret == nvml.SUCCESS {
			if ret = g.RegisterEvents(nvml.EventTypeXidCriticalError, set); ret != nvml.SUCCESS {
				_ = set.Free()
			}
		}
		if ret == nvml.ERROR_NOT_SUPPORTED {
			return nil, nil
		} else if ret != nvml.SUCCESS {
			return nil, failure("listen for XIDs", ret)
		}
		g.events = set
	}
	var xids []uint64
	for range maxEvents {
		event, ret := g.events.Wait(0)
		if ret == nvml.ERROR_TIMEOUT {
			break
		} else if ret != nvml.SUCCESS {
			_ = g.events.Free()
			g.events = nil
			return xids, failure("read the XIDs", ret)
		}
		xids = append(xids, event.EventData)
	}
	return xids, nil
}
