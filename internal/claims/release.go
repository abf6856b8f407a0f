package claims

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/claims/journal"
	"github.com/kerf-dra/kerf/internal/device"
)

// Unprepare removes all that was made for a claim. A claim that was never
// prepared is no error: the kubelet also calls this after a failed Prepare.
func (m *Manager) Unprepare(ctx context.Context, uid types.UID) error {
	ctx, cancel := context.WithTimeout(ctx, m.Patience)
	defer cancel()
	unlock, err := m.lockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()

	records, err := m.recall(ctx, uid)
	if err != nil {
		return err
	}
	if err := m.release(ctx, records); err != nil {
		return err
	}
	m.released.add(uid)
	return errors.Join(m.specs.Purge(uid), m.tidy(uid))
}

// tidy removes what a crash left of writes for a claim whose lock the caller holds.
func (m *Manager) tidy(uid types.UID) error {
	return errors.Join(m.specs.Tidy(uid), m.journal.Tidy(uid))
}

// release removes devices of a claim whose lock the caller holds.
func (m *Manager) release(ctx context.Context, records []journal.Record) error {
	for i := range records {
		if err := m.withdraw(ctx, &records[i]); err != nil {
			return err
		}
	}
	return each(records, func(record journal.Record) error {
		err := retry(ctx, func() error { return m.destroy(ctx, record) })
		if err != nil {
			return fmt.Errorf("device %s: %w", record.Partition.Device, err)
		}
		return nil
	})
}

// destroy is one attempt to remove a record and its partition.
func (m *Manager) destroy(ctx context.Context, record journal.Record) error {
	boot, err := m.Host.BootID()
	if err != nil {
		return err
	}
	// A broken card must not hold up a pod that has nothing on it.
	if !m.mayOwn(record, boot) {
		return m.journal.Delete(record)
	}
	card, err := m.visit(ctx, record.Partition.Card)
	// The pod must be able to end, or the node cannot be drained for repair.
	// The record stays, for Reconcile to finish once the card is back.
	if kind := device.KindOf(err); kind == device.Lost || kind == device.Unloaded {
		klog.FromContext(ctx).Info("Releasing a device that cannot be reached", "device", record.Partition.Device, "err", err)
		return m.journal.Put(record)
	} else if err != nil {
		return err
	}
	defer card.leave()
	return card.remove(ctx, record)
}

// withdraw takes a device from containers before it goes, since its numbers
// will be reused.
func (m *Manager) withdraw(ctx context.Context, record *journal.Record) error {
	if record.Phase != journal.Releasing {
		record.Phase = journal.Releasing
		// A full disk must not keep pods from ending, and the record
		// that stays still names all there is to remove.
		if err := m.journal.Put(*record); err != nil {
			klog.FromContext(ctx).Error(err, "Releasing without a note in the journal")
		}
	}
	return m.specs.Delete(record.Claim.UID, record.Partition)
}
