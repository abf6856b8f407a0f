package nvidia

import (
	"cmp"
	"errors"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

func (g *gpu) migMode() (current, pending bool, err error) {
	if len(g.profiles) == 0 {
		return false, false, nil
	}
	now, next, ret := g.GetMigMode()
	if ret != nvml.SUCCESS {
		return false, false, failure("read the MIG mode", ret)
	}
	return now == nvml.DEVICE_MIG_ENABLE, next == nvml.DEVICE_MIG_ENABLE, nil
}

func (g *gpu) needsResetToSwitch() (bool, error) {
	architecture, ret := g.GetArchitecture()
	if ret != nvml.SUCCESS {
		return false, failure("read the architecture", ret)
	}
	return architecture == nvml.DEVICE_ARCH_AMPERE, nil
}

// ensureMode switches MIG on or off unless it already is. The mode is left
// alone when a partition goes, since the next claim likely wants it too.
func (g *gpu) ensureMode(on bool) error {
	current, pending, err := g.migMode()
	if err != nil {
		return err
	}
	if current == on {
		return g.withdrawPending(current, pending)
	}
	// A MIG-backed vGPU reports MIG as on, and is all the guest has.
	if mode, ret := g.GetVirtualizationMode(); ret == nvml.SUCCESS && mode == nvml.GPU_VIRTUALIZATION_MODE_VGPU {
		return nil
	}
	if needsReset, err := g.needsResetToSwitch(); err != nil {
		return err
	} else if needsReset {
		return device.Refused.Errorf("MIG was switched %s after this device was allocated, and Ampere cannot switch back without a reset; delete the pod so that it is allocated anew", onOff(current))
	}

	// The call can succeed and leave the mode pending, so read it back.
	activation, ret := g.SetMigMode(modeValue(on))
	if current, pending, err = g.migMode(); err != nil || current == on {
		return err
	}
	return errors.Join(failure("switch MIG "+onOff(on), cmp.Or(ret, activation, nvml.ERROR_UNKNOWN)), g.withdrawPending(current, pending))
}

// withdrawPending cancels a switch that would take effect at some later
// moment, under a pod. On Ampere it is an operator's, and waits for a reboot.
func (g *gpu) withdrawPending(current, pending bool) error {
	if current == pending {
		return nil
	}
	if needsReset, err := g.needsResetToSwitch(); err != nil || needsReset {
		return err
	}
	_, ret := g.SetMigMode(modeValue(current))
	if _, pending, err := g.migMode(); err != nil || pending == current {
		return err
	}
	return failure("withdraw the pending MIG mode", cmp.Or(ret, nvml.ERROR_UNKNOWN))
}

func modeValue(on bool) int {
	if on {
		return nvml.DEVICE_MIG_ENABLE
	}
	return nvml.DEVICE_MIG_DISABLE
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
