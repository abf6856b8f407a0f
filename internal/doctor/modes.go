package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/durable"
)

// modeSwitch looks for what would keep Kerf from switching a card's mode.
func (e *examination) modeSwitch(ctx context.Context, v Vendor, cards []device.Card) {
	if v.ModeNodes == nil {
		return
	}
	check, switchable := v.Name+" mode switch", false
	for _, card := range cards {
		seen, err := v.Backend.Observe(ctx, card.Address)
		whole := slices.ContainsFunc(card.Offers, func(o device.Offer) bool { return o.Whole() })
		partitions := slices.ContainsFunc(card.Offers, func(o device.Offer) bool { return !o.Whole() })
		switch {
		case err != nil:
			e.note(Fail, check, "%s: %v", card.Name, err)
		case seen.Mode == device.NoMode || card.Static:
		case seen.Switching:
			e.note(Warn, check, "%s has a switch pending, so something holds it; stop that, or pin the mode in the config file", card.Name)
		case whole && partitions:
			switchable = true
		case card.PinnedMode == device.NoMode:
			e.note(Warn, check, "%s: %s", card.Name, strings.Join(card.Notes, " "))
		}
	}
	if !switchable {
		return
	}
	if holders := holders(filepath.Join(e.HostRoot, "proc"), v.Vendor); len(holders) > 0 {
		e.note(Warn, check, "these processes hold a chip, which can block a switch: %s; if one is always there, stop it or pin the mode in the config file", strings.Join(holders, ", "))
	} else {
		e.note(OK, check, "no process holds a chip")
	}
}

// holders lists the processes, other than Kerf's own, that have a chip open. It
// passes over those that end meanwhile or that it may not look into.
func holders(proc string, vendor device.Vendor) (found []string) {
	pids, _ := durable.Names(proc)
	slices.Sort(pids)
	for _, pid := range pids {
		if _, err := strconv.Atoi(pid); err != nil {
			continue
		}
		if command, _ := os.ReadFile(filepath.Join(proc, pid, "cmdline")); strings.HasPrefix(string(command), "/proc/self/exe\x00worker\x00") {
			continue
		}
		fds, _ := durable.Names(filepath.Join(proc, pid, "fd"))
		if slices.ContainsFunc(fds, func(fd string) bool {
			target, _ := os.Readlink(filepath.Join(proc, pid, "fd", fd))
			return vendor.ModeNodes.MatchString(target)
		}) {
			name, _ := os.ReadFile(filepath.Join(proc, pid, "comm"))
			found = append(found, fmt.Sprintf("%q (pid %s)", strings.TrimSpace(string(name)), pid))
		}
	}
	return found
}
