package load

import (
	"errors"
	"slices"
	"time"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const (
	// staleAfter is the age at which a node's reading no longer counts. It leaves room for clocks that differ.
	staleAfter = 5 * time.Minute
	// maxMemoryBytes is far more than a chip has, and small enough that no sum overflows.
	maxMemoryBytes = 1 << 44
)

// Readings are what the nodes have answered, by node.
type Readings map[string]NodeReading

// NodeReading is the answer of one node, or the reason why there is none.
type NodeReading struct {
	Chips []v1alpha1.ChipLoad
	Err   error
}

// problem says why the reading lacks a chip.
func (n NodeReading) problem() v1alpha1.LoadProblem {
	switch {
	case n.Err == nil:
		return v1alpha1.LoadStale // a node leaves out the chips that it could not read
	case errors.Is(n.Err, errNoDriver):
		return v1alpha1.LoadNoDriver
	case errors.Is(n.Err, errNotServed):
		return v1alpha1.LoadNotServed
	}
	return v1alpha1.LoadNoAnswer
}

// chip returns the latest reading of a chip, or nil if there is no recent one.
func (n NodeReading) chip(driver, name string, now time.Time) (latest *v1alpha1.ChipLoad) {
	after := now.Add(-staleAfter)
	for i := range n.Chips {
		if chip := &n.Chips[i]; chip.Driver == driver && chip.Chip == name && chip.Time.After(after) {
			latest, after = chip, chip.Time.Time
		}
	}
	return latest
}

// Fill gives each holding the figures that its own node has reported for it, or else a problem.
func (r Readings) Fill(holdings []Holding, now time.Time) {
	for i := range holdings {
		h := &holdings[i]
		h.Problem = r[h.Node].fill(h, now)
	}
}

// fill sets the holding's figures, or returns why it cannot. A pair has an entry under each of its chips.
func (n NodeReading) fill(h *Holding, now time.Time) v1alpha1.LoadProblem {
	var parts []v1alpha1.HeldLoad
	var chip *v1alpha1.ChipLoad
	for _, name := range n.chipsOf(h) {
		if chip = n.chip(h.Driver, name, now); chip == nil {
			return n.problem()
		}
		i := slices.IndexFunc(chip.Devices, h.isReportedBy)
		if i < 0 {
			return v1alpha1.LoadNotPrepared
		}
		parts = append(parts, v1alpha1.HeldLoad{Load: plausible(chip.Devices[i].Load), IdleSince: chip.Devices[i].IdleSince})
	}
	if chip == nil {
		return n.problem()
	}
	total := addUp(parts)
	h.Load, h.IdleSince, h.Time = total.Load, total.IdleSince, new(chip.Time)
	// A node knows a claim by its name, which an earlier claim may have had.
	h.idleAtMostSince(h.claimCreated)
	return ""
}

// chipsOf names the chips of a holding. For a device that is no longer published, only the node knows them.
func (n NodeReading) chipsOf(h *Holding) (names []string) {
	if len(h.Chips) > 0 {
		return h.Chips
	}
	for _, chip := range n.Chips {
		if chip.Driver == h.Driver && slices.ContainsFunc(chip.Devices, h.isReportedBy) && !slices.Contains(names, chip.Chip) {
			names = append(names, chip.Chip)
		}
	}
	return names
}

func (h *Holding) isReportedBy(d v1alpha1.DeviceLoad) bool {
	return d.Namespace == h.Namespace && d.Claim == h.Claim && d.Device == h.Device && d.ShareID == h.ShareID
}

// plausible drops the figures that no hardware gives.
func plausible(load v1alpha1.Load) v1alpha1.Load {
	if percent := load.UtilizationPercent; percent != nil && (*percent < 0 || *percent > 100) {
		load.UtilizationPercent = nil
	}
	if bytes := load.MemoryUsedBytes; bytes != nil && (*bytes < 0 || *bytes > maxMemoryBytes) {
		load.MemoryUsedBytes = nil
	}
	return load
}
