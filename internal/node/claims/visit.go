package claims

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// visit is exclusive access to a card, with its records and its hardware as
// they are now.
type visit struct {
	m       *Manager
	address device.Address
	// chips is what messages call the card.
	chips   string
	leave   func()
	boot    string
	records []journal.Record
	seen    device.Observation
}

func (m *Manager) visit(ctx context.Context, address device.Address, chips string) (*visit, error) {
	unlock, err := m.locks.Lock(ctx, "card/"+address.ID)
	if err != nil && ctx.Err() != nil {
		return nil, device.Hung.Errorf("an earlier call for %s has not ended; check the node's kernel log, and reset the chip if it lasts", chips)
	} else if err != nil {
		return nil, err
	}
	// Another process must not look at the card while an abandoned call
	// can still change it.
	v := &visit{m: m, address: address, chips: chips, leave: func() { m.options.Backend.WhenIdle(address, unlock) }}
	if v.boot, err = m.options.Host.BootID(); err == nil {
		if v.records, err = m.journal.OnCard(address); err == nil {
			err = v.observe(ctx)
		}
	}
	// One misreported reading must not make Kerf forget or remake a partition.
	if err == nil && slices.ContainsFunc(v.records, v.vanished) {
		err = v.observe(ctx)
	}
	if err != nil {
		v.leave()
		return nil, err
	}
	return v, nil
}

func (v *visit) observe(ctx context.Context) error {
	seen, err := v.m.options.Backend.Observe(ctx, v.address)
	if err == nil {
		v.seen = seen
	}
	return err
}

// vanished reports whether the card lacks a partition that Kerf may have made.
func (v *visit) vanished(record journal.Record) bool {
	_, exists := v.seen.Find(record.Partition)
	return !exists && v.m.mayOwn(record, v.boot)
}

// mayOwn reports whether an instance in the record's place would be its own.
func (m *Manager) mayOwn(record journal.Record, boot string) bool {
	return !record.Admin && !record.Partition.Static && !record.Partition.Whole() && (record.BootID == boot || m.options.Vendor.RestoresPartitionsOnBoot)
}

// mayHaveChanged reports whether releasing a record may take the hardware.
func (m *Manager) mayHaveChanged(record journal.Record, boot string) bool {
	return m.mayOwn(record, boot) || record.Partition.Config != device.DefaultConfig
}

// own returns the instance that Kerf made for a record.
func (v *visit) own(record journal.Record) (device.Instance, bool) {
	if !v.m.mayOwn(record, v.boot) {
		return device.Instance{}, false
	}
	instance, exists := v.seen.Find(record.Partition)
	if exists && record.Phase == journal.Releasing && v.ownedByOtherClaim(instance, record.Claim) {
		return device.Instance{}, false
	}
	return instance, exists
}

// ownedByOtherClaim reports whether an instance belongs to a claim that is not
// over. A released record matches such an instance if it has given up its id,
// or if it was deleted and has come back, as from a backup.
func (v *visit) ownedByOtherClaim(instance device.Instance, claim journal.Claim) bool {
	return slices.ContainsFunc(v.records, func(other journal.Record) bool {
		live := other.Phase != journal.Releasing || other.OnHold()
		return live && other.Claim.UID != claim.UID && v.m.mayOwn(other, v.boot) && instance.Is(other.Partition)
	})
}

func (v *visit) index(record journal.Record) int {
	return slices.IndexFunc(v.records, func(r journal.Record) bool {
		return r.Claim.UID == record.Claim.UID && r.Partition.DeviceName == record.Partition.DeviceName
	})
}

// put stores a record unless it is stored as it is.
func (v *visit) put(record journal.Record) error {
	i := v.index(record)
	if i >= 0 && reflect.DeepEqual(v.records[i], record) {
		return nil
	}
	if err := v.m.journal.Put(record); err != nil {
		return err
	}
	if i < 0 {
		v.records = append(v.records, record)
	} else {
		v.records[i] = record
	}
	return nil
}

// date moves a record into this boot. If the host replays partitions, one from
// an earlier boot may turn up for a while yet.
func (v *visit) date(record *journal.Record) {
	if record.BootID != "" && record.BootID != v.boot && v.m.mayOwn(*record, v.boot) {
		record.HostRestoreDeadline = time.Now().Add(v.m.options.GracePeriod)
	}
	record.BootID = v.boot
}

// reserve admits a record to the card and stores it. It reports whether the
// hardware may have to change for it.
func (v *visit) reserve(card device.Card, record *journal.Record, ids []int) (due bool, err error) {
	instance, ours := v.own(*record)
	switch {
	case record.Partition.Static:
		return false, v.borrow(card, record, ids)
	case record.Admin:
		return false, v.attach(record)
	case ours && instance.Complete:
		v.date(record)
		return false, v.put(*record)
	}
	if err := v.admit(card, *record); err != nil {
		return false, err
	}
	if err := v.pickID(record, ids); err != nil {
		return false, err
	}
	v.date(record)
	if !record.Partition.Whole() {
		record.CreatedAt = time.Now()
	}
	return true, v.put(*record)
}

// provide makes a reserved partition if that is due, and returns its edits.
func (v *visit) provide(ctx context.Context, record journal.Record, due bool) (device.Edits, error) {
	if due {
		if err := v.ensureMode(ctx, v.m.options.Vendor.RequiredMode(record.Partition.PartitionSpec)); err != nil {
			return device.Edits{}, err
		}
	}
	edits, err := v.makeUsable(ctx, record.Partition, due)
	// A call that its caller cut short says nothing of the chip.
	if record.Phase == journal.Preparing && !record.Admin && !record.Partition.Static && ctx.Err() == nil {
		v.m.failures.note(record.Partition.PartitionSpec, err)
	}
	return edits, err
}

// editsError says that a device exists, but that no new container can be given it.
type editsError struct{ error }

func (e editsError) Unwrap() error { return e.error }

func (v *visit) makeUsable(ctx context.Context, partition device.Partition, due bool) (device.Edits, error) {
	if due && !partition.Whole() {
		result, err := v.make(ctx, partition)
		if err != nil {
			return device.Edits{}, err
		} else if result.Edits != nil {
			return *result.Edits, nil
		}
	}
	edits, err := v.m.options.Backend.Edits(ctx, partition)
	if err != nil {
		return edits, editsError{err}
	}
	return edits, nil
}

// make fails unless the card shows the partition afterwards.
func (v *visit) make(ctx context.Context, partition device.Partition) (device.CreateResult, error) {
	result, err := v.m.options.Backend.CreateAndObserve(ctx, partition)
	if err != nil {
		return result, err
	}
	if v.seen = result.Observation; v.seen.Has(partition) {
		klog.FromContext(ctx).Info("Carved", "device", partition.DeviceName)
		return result, nil
	}
	if err = unheeded("made the partition"); result.Err != nil {
		err = result.Err
	}
	if foreign := v.foreign(); len(foreign) > 0 {
		err = fmt.Errorf("%w; partitions that Kerf did not make may be in the way: %v", err, foreign)
	}
	return result, err
}

// borrow gives a claim something that someone else has made.
func (v *visit) borrow(card device.Card, record *journal.Record, ids []int) error {
	if len(ids) == 1 {
		record.Partition.ID = ids[0]
	}
	if !v.seen.Has(record.Partition) {
		return device.Transient.Errorf("it no longer exists, and in static mode Kerf does not carve; restore the chip's layout, or delete the pod so that it is allocated anew")
	}
	if !record.Admin {
		if err := v.admit(card, *record); err != nil {
			return err
		}
	}
	return v.put(*record)
}

// attach lets an admin claim look at a whole chip, or at another claim's partition.
func (v *visit) attach(record *journal.Record) error {
	if record.Partition.Whole() {
		return v.put(*record)
	}
	for _, owner := range v.records {
		if _, exists := v.own(owner); exists && owner.Partition.DeviceName == record.Partition.DeviceName {
			record.Partition = owner.Partition
			return v.put(*record)
		}
	}
	return device.Refused.Errorf("admin access never carves, and no claim has made this partition; drop adminAccess from the claim")
}

func unheeded(what string) error {
	return device.Transient.Errorf("the vendor's driver says that it %s, but the chip shows otherwise; check the node's kernel log, and reset the chip if it lasts", what)
}
