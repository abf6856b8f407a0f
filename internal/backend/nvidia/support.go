package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// support says which kinds of device a GPU can serve.
type support struct {
	whole, partitions bool
	// noMIG says that the GPU has no MIG mode for Kerf to use.
	noMIG bool
	// switchable says that Kerf can change the MIG mode, because that needs no reset.
	switchable bool
	pinned     device.Mode
	// notes tell an operator why the GPU does not serve both kinds.
	notes []string
}

// support returns what the GPU can serve, whatever the configuration says.
func (g *gpu) support() (support, error) {
	if g.mig == migUnsupported {
		return support{whole: true, noMIG: true, notes: []string{"This GPU has no MIG, so it is served whole."}}, nil
	}
	if isGuest(g.Device) {
		note := "This is a vGPU, which only its hypervisor can partition, so it is served whole."
		return support{whole: true, noMIG: true, notes: []string{note}}, nil
	}
	needsReset, err := g.needsResetToSwitch()
	if err != nil {
		return support{}, err
	}
	const ampereNote = "MIG is %s and Ampere cannot switch it without a reset, so %s served. " +
		"To change that, drain the node, run `nvidia-smi -i %s -mig %d` and reboot."
	switch {
	case g.mig == migOn && len(g.profiles) == 0:
		note := "MIG is on, but the driver lists no profiles, so nothing is served. Look for NVRM lines in the node's kernel log."
		return support{switchable: !needsReset, notes: []string{note}}, nil
	case needsReset && g.mig == migOn:
		note := fmt.Sprintf(ampereNote, "on", "only partitions are", g.uuid, nvml.DEVICE_MIG_DISABLE)
		return support{partitions: true, notes: []string{note}}, nil
	case needsReset:
		note := fmt.Sprintf(ampereNote, "off", "only the whole GPU is", g.uuid, nvml.DEVICE_MIG_ENABLE)
		return support{whole: true, notes: []string{note}}, nil
	case len(g.profiles) == 0:
		note := "This GPU has MIG, but the driver lists no profiles while MIG is off, so no partitions are served yet. " +
			"Upgrade to driver 550 or later, or switch MIG on once, with migMode \"on\" or `nvidia-smi -i " + g.uuid + " -mig 1`."
		return support{whole: true, switchable: true, notes: []string{note}}, nil
	}
	return support{whole: true, partitions: true, switchable: true}, nil
}

// pin applies the setting migMode, which keeps only the devices of one mode. That leaves
// nothing on an Ampere GPU in the other mode. A GPU whose profiles are unknown has
// nothing either, until Kerf has switched MIG on.
func (s *support) pin(setting v1alpha1.MIGMode) {
	if s.noMIG {
		return
	}
	var mode device.Mode
	switch setting {
	case v1alpha1.MIGOn:
		mode, s.whole = PartitionedMode, false
	case v1alpha1.MIGOff:
		mode, s.partitions = WholeMode, false
	default:
		return
	}
	if s.switchable {
		s.pinned = mode
	}
	s.notes = append(s.notes, fmt.Sprintf("The configuration pins MIG %s, so only what that mode serves is offered.", setting))
}
