package claims

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Some hardware tells partitions apart by an id that its caller chooses. The id names
// the partition's device node, so two claims must never share one.

// assignID gives a record one of the ids, unless its device has none. The record keeps
// its present id if it can, since that is part of the CDI id that the kubelet remembers.
func (t *cardTxn) assignID(record *journal.Record, ids []int) error {
	if len(ids) == 0 {
		return nil
	}
	old := record.Partition.ID
	id, found := t.freeID(*record, ids)
	if !found {
		return device.Transient.Errorf("%s has no partition id left; the pod starts once a partition is gone", record.Partition.ChipNames())
	}
	if id != old && record.MayBeInUse() {
		record.FormerIDs = filter(record.FormerIDs, func(former int) bool { return former != id })
		record.FormerIDs = append(record.FormerIDs, old)
	}
	record.Partition.ID = id
	return nil
}

// freeID returns the best id that the record can have. In order of preference, that is
// its present id, an unused id, or an id that only waits for the host to restore a
// released partition. The host then cannot restore that partition, which does no harm.
func (t *cardTxn) freeID(record journal.Record, ids []int) (id int, found bool) {
	taken, awaitingHost := t.idsOfOthers(record)
	if !taken.Has(record.Partition.ID) {
		return record.Partition.ID, true
	}
	for _, unavailable := range []sets.Set[int]{taken.Union(awaitingHost), taken} {
		if i := slices.IndexFunc(ids, func(id int) bool { return !unavailable.Has(id) }); i >= 0 {
			return ids[i], true
		}
	}
	return 0, false
}

// idsOfOthers returns the ids of the card's instances and of its other records.
func (t *cardTxn) idsOfOthers(record journal.Record) (taken, awaitingHost sets.Set[int]) {
	const noID = 0
	taken, awaitingHost = sets.New(noID), sets.New[int]()
	for _, instance := range t.observed.Instances {
		taken.Insert(instance.ID)
	}
	for _, other := range t.records {
		if other.Kind() == journal.AdminAccess || sameRecord(other, record) {
			continue
		}
		if other.Phase == journal.Releasing && !other.OnHold() && other.AwaitsHostRestore() {
			awaitingHost.Insert(other.Partition.ID)
			continue
		}
		taken.Insert(other.Partition.ID)
		// A running container keeps its old device node when its partition gets another id.
		taken.Insert(other.FormerIDs...)
	}
	return taken, awaitingHost
}

// devicesWithoutID returns the unused devices for which the card has room, but no free id.
func (t *cardTxn) devicesWithoutID(card device.Card) (names []string) {
	var newcomer journal.Record
	_, free := t.occupantsBeside(card, newcomer)
	for _, dev := range card.Devices {
		if len(dev.IDs) == 0 || !free.Covers(dev.ConsumesCounters) || t.isAllocated(dev.DeviceName) {
			continue
		}
		if _, found := t.freeID(newcomer, dev.IDs); !found {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}

func (t *cardTxn) isAllocated(deviceName string) bool {
	return slices.ContainsFunc(t.records, func(r journal.Record) bool {
		return r.Partition.DeviceName == deviceName && r.Phase != journal.Releasing
	})
}
