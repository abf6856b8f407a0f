package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/internal/device"
)

// A GPU's modes. The words are stored on the node, so they cannot change.
const (
	// WholeMode is MIG off.
	WholeMode device.Mode = "whole"
	// PartitionedMode is MIG on.
	PartitionedMode device.Mode = "partitioned"
)

func modeFor(spec device.PartitionSpec) device.Mode {
	if spec.Whole() {
		return WholeMode
	}
	return PartitionedMode
}

func (g *gpu) migMode() (current, pending bool, err error) {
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

// isGuest reports whether this is a vGPU. One that is backed by MIG reports
// MIG as on, and is all that the guest has.
func isGuest(handle nvml.Device) bool {
	mode, ret := handle.GetVirtualizationMode()
	return ret == nvml.SUCCESS && mode == nvml.GPU_VIRTUALIZATION_MODE_VGPU
}

// observeMode returns an observation without instances.
func (g *gpu) observeMode() (device.Observation, error) {
	if g.mig == migUnsupported {
		return device.Observation{}, nil
	}
	current, pending, err := g.migMode()
	if err != nil || current && isGuest(g.Device) {
		return device.Observation{}, err
	}
	observation := device.Observation{Mode: WholeMode}
	if current {
		observation.Mode, observation.PartitionsOnly = PartitionedMode, true
	}
	// On Ampere a pending mode is an operator's, and waits for a reboot.
	if current != pending {
		needsReset, err := g.needsResetToSwitch()
		observation.SwitchPending = !needsReset
		return observation, err
	}
	return observation, nil
}

// SetMode implements device.ModeSwitcher.
func (b *backend) SetMode(_ context.Context, card device.Address, mode device.Mode) error {
	g, err := b.gpu(card)
	if err != nil {
		return err
	}
	on := mode == PartitionedMode
	current, pending, err := g.migMode()
	if err != nil {
		return err
	}
	if current == on {
		return g.cancelPendingSwitch(current, pending)
	}
	needsReset, err := g.needsResetToSwitch()
	if err != nil {
		return err
	}
	if needsReset {
		return device.Refused.Errorf("MIG was switched %s after this device was allocated, and Ampere cannot switch back without a reset; "+
			"delete the pod so that it is allocated anew", onOff(current))
	}
	b.storeProfiles(g)

	// The call can succeed and leave the mode pending, so read it back.
	activation, ret := g.SetMigMode(modeValue(on))
	if g, err = b.gpu(card); err != nil {
		return err
	}
	current, pending, err = g.migMode()
	if err != nil || current == on {
		return err
	}
	cause := b.changeFailure(g, "switch MIG "+onOff(on), cmp.Or(ret, activation, nvml.ERROR_UNKNOWN))
	if cmp.Or(ret, activation) == nvml.ERROR_IN_USE {
		cause = fmt.Errorf("%w, or, where a monitoring agent is always attached, pin migMode in the config file", cause)
	}
	return errors.Join(cause, g.cancelPendingSwitch(current, pending))
}

// cancelPendingSwitch cancels a pending switch, which would otherwise take effect
// at some later moment, under a pod.
func (g *gpu) cancelPendingSwitch(current, pending bool) error {
	if current == pending {
		return nil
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
