package claims

import (
	"context"
	"time"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Some hosts keep a list of the partitions that exist, and create them again some time
// after a reboot (Vendor.RestoresPartitionsOnBoot). Only destroying a partition takes
// it off the list. A partition that came back after its record was deleted would look
// like someone else's, and take its room for good. Kerf prevents that in two ways:
//
//   - After a reboot, a released record stays for the grace period, so that Reconcile
//     still destroys the partition if the host restores it.
//   - If a partition has vanished without being destroyed, as in a reset of the chip,
//     its release creates it once more, only to destroy it.

// stampBootID moves a record into the present boot. If the record is from an earlier
// boot and the host restores partitions, the wait for the host starts now.
func (t *cardTxn) stampBootID(record *journal.Record) {
	if t.isFromEarlierBoot(*record) && t.m.vendor.RestoresPartitionsOnBoot && record.Kind() == journal.DynamicPartition {
		record.HostRestoreDeadline = time.Now().Add(t.m.gracePeriod)
	}
	record.BootID = t.bootID
}

func (t *cardTxn) isFromEarlierBoot(record journal.Record) bool {
	return record.BootID != "" && record.BootID != t.bootID
}

// preventOrphanAfterReboot runs just before a record's partition is destroyed. It
// decides whether the record must wait for the host, and creates a vanished partition
// so that it can be destroyed.
func (t *cardTxn) preventOrphanAfterReboot(ctx context.Context, record *journal.Record) error {
	t.stampBootID(record)
	if t.ownsInstance(*record) {
		// If Kerf has not created the partition since the wait began, the host has restored it.
		waitBegan := record.HostRestoreDeadline.Add(-t.m.gracePeriod)
		if record.CreatedAt.Before(waitBegan) {
			record.HostRestoreDeadline = time.Time{}
		}
		return nil
	}
	stillOnHostsList := record.WasPrepared && t.partitionMissing(*record)
	if stillOnHostsList && !record.AwaitsHostRestore() {
		return t.createInOrderToDestroy(ctx, *record)
	}
	return nil
}

// createInOrderToDestroy tries to create a released partition, if its card has room for it.
func (t *cardTxn) createInOrderToDestroy(ctx context.Context, record journal.Record) error {
	card, _, published := t.m.catalog.Find(record.Partition.DeviceName)
	hasRoom := published && t.checkRoom(card, record) == nil
	if !hasRoom {
		return nil
	}
	if err := ignoreDiskFull(ctx, t.putRecord(record)); err != nil {
		return err
	}
	_ = t.m.backend.Create(ctx, record.Partition) // the release goes on if this fails
	return t.observe(ctx)
}
