package nvidia

import (
	"context"
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Check implements device.Backend. XIDs come by way of Watch.
func (b *backend) Check(_ context.Context, card device.Address, _ v1alpha1.Config) (device.Health, error) {
	var health device.Health
	g, err := b.gpu(card)
	if err != nil {
		return health, err
	}
	b.storeProfiles(g)
	if health.RecoveryAction, err = g.recoveryAction(); err != nil {
		return health, err
	}
	if health.RecoveryAction == device.RecoveryReset {
		message := "NVML says that the GPU needs a reset; " + resetRemedy(card.ID)
		health.Faults = []device.Fault{{Chip: card.Name, Code: "needs-reset", Message: message}}
	}
	if energy, ret := g.GetTotalEnergyConsumption(); ret == nvml.SUCCESS {
		health.ResetDetectionCounter = energy
	}
	health.LinkFaults, err = b.fabricFaults(g, card)
	return health, err
}

// recoveryAction asks NVML what the GPU needs.
func (g *gpu) recoveryAction() (device.RecoveryAction, error) {
	field := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	ret := g.GetFieldValues(field)
	if ret == nvml.SUCCESS {
		ret = nvml.Return(field[0].NvmlReturn)
	}
	if absent(ret) { // a driver older than this field
		return device.RecoveryUnknown, nil
	} else if ret != nvml.SUCCESS {
		return device.RecoveryUnknown, failure("read the recovery action", ret)
	}
	switch nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(field[0].Value[:])) {
	case nvml.GPU_RECOVERY_ACTION_NONE:
		return device.RecoveryNone, nil
	case nvml.GPU_RECOVERY_ACTION_DRAIN_P2P, nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN:
		return device.RecoveryUnknown, nil // about its peers, not the GPU
	}
	return device.RecoveryReset, nil
}
