package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/internal/backend/holders"
	"github.com/kerf-dra/kerf/internal/device"
)

// modeSwitch looks for what would keep Kerf from switching a card's mode, or from
// destroying its partitions.
func (e *examination) modeSwitch(ctx context.Context, v Vendor, cards []device.Card) {
	if v.ModeNodes == nil {
		return
	}
	check := v.Name + " mode switch"
	var switchable, partitioned bool
	for _, card := range cards {
		seen, err := v.Backend.Observe(ctx, card.Address)
		whole := slices.ContainsFunc(card.Devices, func(o device.AllocatableDevice) bool { return o.Whole() })
		partitions := slices.ContainsFunc(card.Devices, func(o device.AllocatableDevice) bool { return !o.Whole() })
		partitioned = partitioned || partitions && !card.Static
		switch {
		case err != nil:
			e.note(Fail, check, "%s: %v", card.Name, err)
		case seen.Mode == device.NoMode || card.Static:
		case seen.SwitchPending:
			e.note(Warn, check, "%s has a switch pending, so something holds it; stop that, or pin the mode in the config file", card.Name)
		case whole && partitions:
			switchable = true
		case card.PinnedMode == device.NoMode, len(card.Devices) == 0:
			e.note(Warn, check, "%s: %s", card.Name, strings.Join(card.Notes, " "))
		}
	}
	if partitioned || switchable {
		e.blockers(check, v, switchable)
	}
}

// blockers names the processes that would keep Kerf from destroying a partition
// or, if a card is switchable, from switching its mode.
func (e *examination) blockers(check string, v Vendor, switchable bool) {
	processes := holders.Find(v.Host, v.ModeNodes, v.Daemons)
	switch agents := holders.Named(processes, v.Monitors); {
	case len(agents) > 0:
		e.note(Warn, check, "the monitoring agent %s holds a chip, which can block a switch and keep a partition from being destroyed; "+
			"restart it when a pod does not start or end, or stop it on this node", holders.List(agents))
	case len(processes) > 0 && switchable:
		e.note(Warn, check, "these processes hold a chip, which can block a switch: %s; "+
			"if one is always there, stop it or pin the mode in the config file", holders.List(processes))
	default:
		e.note(OK, check, "no process is in the way")
	}
}
