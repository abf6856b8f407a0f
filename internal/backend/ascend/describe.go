package ascend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// Describe implements device.Backend.
func (b *backend) Describe(_ context.Context, address device.Address, config v1alpha1.Config) (device.Card, error) {
	handles, err := b.chips(address)
	if err != nil {
		return device.Card{}, err
	}
	chips := make([]chip, len(handles))
	for i, handle := range handles {
		if chips[i], err = b.readChip(handle); err != nil {
			return device.Card{}, err
		}
	}
	allowed, err := b.policy(chips[0])
	if err != nil {
		return device.Card{}, failure("read the slicing policy", err)
	}

	card := device.Card{Address: address, Coupled: allowed.coupled, Notes: allowed.notes}
	if group := chips[0].attributes["hccsGroup"].IntValue; group != nil {
		card.Group, card.GroupPreference = fmt.Sprint("hccs-", *group), hccsGroupPreference[chips[0].family]
	}
	var wholes []device.AllocatableDevice
	for i, c := range chips {
		settings := config.For(c.model, c.name)
		layout := newLayout(c, tableFor(c, settings.Templates))
		if isDuo(c.family, len(chips)) {
			layout.coupleTo(chips[1-i].name)
		}
		if allowed.vnpus {
			devices, notes, err := layout.vnpus(settings)
			if err != nil {
				return device.Card{}, err
			}
			card.Devices, card.Notes = append(card.Devices, devices...), append(card.Notes, notes...)
		}
		card.Chips = append(card.Chips, device.Chip{Name: c.name, Model: c.model, UUID: c.uuid, Counters: layout.totals})
		whole := layout.whole()
		c.describeTopology(whole.Attributes, len(chips))
		wholes = append(wholes, whole)
	}
	card.Devices = append(card.Devices, wholes...)
	if chips[0].family == family910C && len(wholes) == 2 {
		card.Devices = append(card.Devices, pair(wholes[0], wholes[1]))
	}
	slices.Sort(card.Notes)
	card.Notes = slices.Compact(card.Notes)
	return card, nil
}

func isDuo(f family, chips int) bool { return f == family310P && chips == 2 }

// policy is what the host's settings allow on a card, and why not more.
type policy struct {
	vnpus bool
	// coupled is the default die policy of a 910C. The kernel and Huawei's own
	// plugin hand out single dies under it, but libdcmi in a container shows a
	// module only if the container has both dies.
	coupled bool
	notes   []string
}

const coupledDiesNote = "The die policy keeps a module's two dies together, so there are no vNPUs, " +
	"and npu-smi fails in a container that has only one of the dies. " +
	"To change that, run `npu-smi set -t multi-die-policy -d 1` (driver 26.0.RC1 or later)."

const unsliceableNote = "The Ascend driver makes no vNPUs here, so this chip is served whole. " +
	"Slicing it takes root on a physical host, or a privileged container there, and not a virtual machine."

func (b *backend) policy(c chip) (policy, error) {
	wholeOnly := func(why, command string) policy {
		return policy{notes: []string{fmt.Sprintf("%s, so it is served whole. To change that, drain the node and %s.", why, command)}}
	}
	if dcmi.IsVNPU(c.reported) {
		return policy{notes: []string{"This chip is a vNPU that the virtual machine was given, so it is served whole."}}, nil
	}
	switch c.family {
	case family910C:
		independent, err := optional(b.dcmi.IndependentDies())
		if err != nil || !independent {
			return policy{coupled: true, notes: []string{coupledDiesNote}}, err
		}
	case family910A:
		symmetric, err := optional(c.Symmetric())
		if err != nil || symmetric {
			return wholeOnly("A 910A in SMP mode cannot be sliced", "switch the server to AMP mode in its BMC"), err
		}
	}
	forVMs, err := b.dcmi.SlicesForVMs()
	switch {
	case err == nil && forVMs:
		return wholeOnly("The host slices this chip for virtual machines", "run `npu-smi set -t vnpu-mode -d 0`"), nil
	// A 910B refuses this query exactly where it refuses to make vNPUs. Other
	// chips refuse it to every container.
	case errors.Is(err, dcmi.NotPermitted) && c.family == family910B:
		return policy{notes: []string{unsliceableNote}}, nil
	case err != nil && !unavailable(err):
		return policy{}, err
	}
	// The kernel lists no vNPUs of a chip that was passed through to a virtual
	// machine and cannot be sliced there. Any other failure is for Observe to report.
	_, err = c.VNPUs()
	if c.family != "" && errors.Is(err, dcmi.NotSupported) {
		return policy{notes: []string{unsliceableNote}}, nil
	}
	return policy{vnpus: true}, nil
}
