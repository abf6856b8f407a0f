package claims

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// pickID gives a record an id that no other container can have a node for. It
// keeps the one it has if it can, since that is part of its CDI id.
func (v *visit) pickID(record *journal.Record, ids []int) error {
	if len(ids) == 0 {
		return nil
	}
	old := record.Partition.ID
	id, ok := v.freeID(*record, append([]int{old}, ids...))
	if !ok {
		return device.Transient.Errorf("%s has no partition id left; the pod starts once a partition is gone", record.Partition.ChipNames())
	}
	if id != old && (record.Phase == journal.Prepared || record.OnHold()) {
		record.FormerIDs = slices.DeleteFunc(slices.Clone(record.FormerIDs), func(former int) bool { return former == id })
		record.FormerIDs = append(record.FormerIDs, old)
	}
	record.Partition.ID = id
	return nil
}

// freeID returns the first of the ids that the record can have.
//
// A released record that only waits for the host's replay gives up its id when
// there is no other. The host then cannot replay that vNPU, which is as well.
func (v *visit) freeID(record journal.Record, ids []int) (id int, ok bool) {
	taken, awaited := sets.New(0), sets.New[int]()
	for _, instance := range v.seen.Instances {
		taken.Insert(instance.ID)
	}
	for i, other := range v.records {
		switch {
		case other.Admin || i == v.index(record):
		case other.Phase == journal.Releasing && other.AwaitsHostRestore() && !other.OnHold():
			awaited.Insert(other.Partition.ID)
		default:
			// A running container keeps its node when its vNPU gets another id.
			taken.Insert(other.Partition.ID).Insert(other.FormerIDs...)
		}
	}
	keepsOwn := func(id int) bool { return id == record.Partition.ID && !taken.Has(id) }
	if i := slices.IndexFunc(ids, func(id int) bool { return keepsOwn(id) || !taken.Has(id) && !awaited.Has(id) }); i >= 0 {
		return ids[i], true
	}
	if i := slices.IndexFunc(ids, func(id int) bool { return !taken.Has(id) }); i >= 0 {
		return ids[i], true
	}
	return 0, false
}

// withoutID returns the devices for which the card has room, but no id.
func (v *visit) withoutID(card device.Card) (names []string) {
	left := card.SharedCounters()
	for _, o := range v.occupants(journal.Record{}) {
		left.Sub(o.costs)
	}
	for _, dev := range card.Devices {
		if len(dev.IDs) == 0 || !left.Covers(dev.ConsumesCounters) || v.hasRecordOf(dev.DeviceName) {
			continue
		}
		if _, ok := v.freeID(journal.Record{}, dev.IDs); !ok {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}

func (v *visit) hasRecordOf(name string) bool {
	return slices.ContainsFunc(v.records, func(r journal.Record) bool {
		return r.Partition.DeviceName == name && r.Phase != journal.Releasing
	})
}
