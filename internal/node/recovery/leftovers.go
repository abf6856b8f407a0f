package recovery

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Leftover is a device that the node keeps for a claim which no longer has it, as
// after a forced deletion. The scheduler wrongly believes that its room is free.
type Leftover struct {
	journal.Record
	// Misallocated says that a new pod of the claim was given this device, and
	// not the one that the claim has now.
	Misallocated bool
	// Obstructs names the devices that Prepare would refuse because of the leftover.
	Obstructs []string
}

// Leftovers returns the devices that are on hold now, and those that the last
// Collect found without an allocation.
func (c *Collector) Leftovers() ([]Leftover, error) {
	records, err := c.manager.Records()
	stale := *c.stale.Load()
	var leftovers []Leftover
	for _, record := range records {
		claim := stale[record.Claim.UID]
		lost := record.Phase == journal.Prepared && slices.Contains(claim.lostDevices, record.Partition.AllocatedName())
		if record.Kind() == journal.AdminAccess || !lost && !record.OnHold() {
			continue
		}
		card, _, _ := c.catalog.Find(record.Partition.DeviceName)
		leftovers = append(leftovers, Leftover{
			Record:       record,
			Misallocated: lost && claim.reallocated,
			Obstructs:    obstructedDevices(card, record, records),
		})
	}
	return leftovers, err
}

// obstructedDevices returns the leftover's own device, and the card's unused devices
// that lack room at least in part because of the leftover. The whole twin of a share
// is obstructed, since a taint cannot withhold a part of its capacity.
func obstructedDevices(card device.Card, leftover journal.Record, records []journal.Record) (names []string) {
	var inUse []journal.Record
	used := sets.New[string]()
	for _, record := range records {
		if record.Kind() != journal.AdminAccess && record.MayBeInUse() {
			inUse = append(inUse, record)
			used.Insert(record.Partition.DeviceName)
		}
	}
	free := card.SharedCounters()
	free.Sub(journal.ConsumedCounters(inUse))
	for _, dev := range card.Devices {
		lacksRoom := !used.Has(dev.DeviceName) && free.ConflictsWith(leftover.ConsumesCounters, dev.ConsumesCounters)
		if lacksRoom || dev.DeviceName == leftover.Partition.DeviceName {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}
