package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/durable"
	"github.com/kerf-dra/kerf/internal/util/parallel"
)

// Unprepare removes all that was made for a claim. A claim that was never
// prepared is no error: the kubelet also calls this after a failed Prepare.
func (m *Manager) Unprepare(ctx context.Context, uid types.UID) error {
	ctx, cancel := context.WithTimeout(ctx, m.options.PrepareTimeout)
	defer cancel()
	unlock, err := m.lockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()

	records, err := m.recall(ctx, uid)
	if err = unlessDiskFull(ctx, err); err != nil {
		return err
	}
	if err := m.release(ctx, records); err != nil {
		return err
	}
	m.released.add(uid)
	return errors.Join(m.specs.Purge(uid), m.specs.Tidy(uid))
}

// release removes devices of a claim whose lock the caller holds.
func (m *Manager) release(ctx context.Context, records []journal.Record) error {
	for i := range records {
		records[i].HeldSince, records[i].Requests = time.Time{}, nil
		if err := m.withdrawInTurn(ctx, &records[i]); err != nil {
			return err
		}
	}
	return parallel.Each(records, func(_ int, record journal.Record) error {
		if err := m.destroy(ctx, record); err != nil {
			return fmt.Errorf("device %s: %w", record.Partition.DeviceName, err)
		}
		return nil
	})
}

// destroy removes a record and its partition. If the card cannot be reached it
// leaves them for Reconcile: the pod must be able to end, or the node cannot be
// drained for repair.
func (m *Manager) destroy(ctx context.Context, record journal.Record) error {
	var reached bool
	err := retry(ctx, func() error {
		boot, err := m.options.Host.BootID()
		if err != nil {
			return err
		}
		if !m.mayHaveChanged(record, boot) {
			return m.journal.Delete(record)
		}
		card, err := m.visit(ctx, record.Partition.Card, record.Partition.ChipNames())
		if kind := device.KindOf(err); kind == device.Lost || kind == device.Unloaded {
			return m.postpone(ctx, record, err)
		} else if err != nil {
			return err
		}
		defer card.leave()
		reached = true
		return card.remove(ctx, record)
	})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && (!reached || device.KindOf(err) == device.Hung) {
		return m.postpone(ctx, record, err)
	}
	return err
}

func (m *Manager) postpone(ctx context.Context, record journal.Record, cause error) error {
	klog.FromContext(ctx).Info("Releasing a device that cannot be reached", "device", record.Partition.DeviceName, "err", cause)
	return unlessDiskFull(ctx, m.journal.Put(record))
}

// unlessDiskFull lets a release go on without a change to the journal. A full
// disk must not keep pods from ending, and the record that stays still names
// all there is to remove: the Collector releases it again later.
func unlessDiskFull(ctx context.Context, err error) error {
	if durable.IsFull(err) {
		klog.FromContext(ctx).Error(err, "Releasing without a note in the journal")
		return nil
	}
	return err
}

// remove destroys the record's partition, then forgets it.
func (v *visit) remove(ctx context.Context, record journal.Record) error {
	if err := v.untune(ctx, record); err != nil {
		return err
	}
	_, exists := v.own(record)
	v.date(&record)
	if exists && record.CreatedAt.Add(v.m.options.GracePeriod).Before(record.HostRestoreDeadline) {
		record.HostRestoreDeadline = time.Time{} // Kerf has not remade it, so the host has
	}
	if !exists && v.staleReplay(record) {
		if err := unlessDiskFull(ctx, v.put(record)); err != nil {
			return err
		}
		_ = v.m.options.Backend.Create(ctx, record.Partition) // the release does not depend on it
		if err := v.observe(ctx); err != nil {
			return err
		}
		_, exists = v.own(record)
	}
	if exists {
		err := v.m.options.Backend.Destroy(ctx, record.Partition)
		if readErr := v.observe(ctx); readErr != nil {
			return cmp.Or(err, readErr)
		}
		if _, still := v.own(record); still {
			return cmp.Or(err, unheeded("destroyed the partition"))
		}
		record.WasPrepared = false
		klog.FromContext(ctx).Info("Destroyed", "device", record.Partition.DeviceName)
	}
	if record.AwaitsHostRestore() {
		return unlessDiskFull(ctx, v.put(record))
	}
	if err := v.m.journal.Delete(record); err != nil {
		return err
	}
	if i := v.index(record); i >= 0 {
		v.records = slices.Delete(v.records, i, i+1)
	}
	return nil
}

// untune insists only where a tuning is known to have taken effect. Elsewhere
// the means may be lacking, and the device must not be held up for good.
func (v *visit) untune(ctx context.Context, record journal.Record) error {
	p, certain := record.Partition, record.WasPrepared && record.Partition.Config != device.UnknownConfig
	if p.Config == device.DefaultConfig {
		return nil
	}
	p.Config = device.DefaultConfig
	err := v.m.options.Backend.ApplyConfig(ctx, p)
	if err != nil && !certain {
		klog.FromContext(ctx).Error(err, "Releasing a device that may keep its claim's settings", "device", p.DeviceName)
		return nil
	}
	return err
}

// staleReplay reports whether a partition that has gone should be made once
// more. Only destroying it takes it off the host's list, and after a reset the
// next boot would bring it back with no owner.
func (v *visit) staleReplay(record journal.Record) bool {
	card, _, published := v.m.options.Catalog.Find(record.Partition.DeviceName)
	return v.m.options.Vendor.RestoresPartitionsOnBoot && record.WasPrepared && v.vanished(record) && !record.AwaitsHostRestore() &&
		published && v.admit(card, record) == nil
}

// withdrawInTurn queues by card, so that in a burst each card's first device
// goes while the others are still being withdrawn. The order is only for speed.
func (m *Manager) withdrawInTurn(ctx context.Context, record *journal.Record) error {
	if unlock, err := m.withdrawing.Lock(ctx, record.Partition.Card.ID); err == nil {
		defer unlock()
	}
	return m.withdraw(ctx, record)
}

// withdraw takes a device from containers before it goes, since its numbers
// will be reused.
func (m *Manager) withdraw(ctx context.Context, record *journal.Record) error {
	if record.Phase != journal.Releasing {
		record.WasPrepared = record.Phase == journal.Prepared || record.OnHold()
		record.Phase = journal.Releasing
		// A full disk must not keep pods from ending, and the record
		// that stays still names all there is to remove.
		if err := m.journal.Put(*record); err != nil {
			klog.FromContext(ctx).Error(err, "Releasing without a note in the journal")
		}
	}
	return m.specs.Delete(record.Claim.UID, record.Partition)
}
