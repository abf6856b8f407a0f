package claims

import (
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// staleClaim is a claim that no longer has devices which are prepared for it.
type staleClaim struct {
	devices []string
	// reallocated says that it has other devices of this node instead.
	reallocated bool
}

// Leftover is a device that the node keeps for a claim which no longer has it,
// as after a forced deletion. The scheduler takes its room for free.
type Leftover struct {
	journal.Record
	// Misallocated says that a new pod of the claim was given this device, and
	// not the one that the claim has now.
	Misallocated bool
	// Obstructs names the devices that Prepare would refuse because of it.
	Obstructs []string
}

// Leftovers returns those that are on hold, or that the last Collect has found.
// It may be called at any time, from any goroutine.
func (c *Collector) Leftovers() ([]Leftover, error) {
	records, err := c.m.journal.All()
	stale := *c.stale.Load()
	var leftovers []Leftover
	for _, record := range records {
		claim := stale[record.Claim.UID]
		unallocated := record.Phase == journal.Prepared && slices.Contains(claim.devices, record.Partition.DeviceName)
		if record.Admin || !unallocated && !record.OnHold() {
			continue
		}
		card, _, _ := c.m.Catalog.Find(record.Partition.DeviceName)
		leftovers = append(leftovers, Leftover{
			Record:       record,
			Misallocated: unallocated && claim.reallocated,
			Obstructs:    obstructed(card, record, records),
		})
	}
	return leftovers, err
}

// obstructed returns the card's devices that lack room, in part because of the
// leftover. Devices that claims have are not among them.
func obstructed(card device.Card, leftover journal.Record, records []journal.Record) (names []string) {
	left, taken := card.SharedCounters(), map[string]bool{}
	for _, record := range records {
		if !record.Admin && (record.Phase == journal.Prepared || record.OnHold()) {
			left.Sub(record.ConsumesCounters)
			taken[record.Partition.DeviceName] = true
		}
	}
	for _, dev := range card.Devices {
		if dev.DeviceName == leftover.Partition.DeviceName || !taken[dev.DeviceName] && left.ConflictsWith(leftover.ConsumesCounters, dev.ConsumesCounters) {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}
