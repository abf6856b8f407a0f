package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// State is what reconciling a card could not put right.
type State struct {
	// Foreign are the partitions that Kerf did not make.
	Foreign []device.Instance
	// Stuck are the released devices whose partitions cannot be destroyed.
	Stuck []journal.Record
	// StuckCause is why the last of them cannot.
	StuckCause error
	// Failing are the devices that keep failing to be made.
	Failing []CreateFailure
	// WithoutID are the devices that have room, but no id to be made with.
	WithoutID []string
	// Missing are the devices of a static card that no longer exist.
	Missing []string
	// Blocked is set while the card cannot be switched to a mode.
	Blocked *Blockage
	// NeedBlockedMode are the devices that need that mode.
	NeedBlockedMode []string
	// Broken has, by name, the prepared devices that cannot be restored.
	Broken map[string]error
}

// Reconcile makes a card's hardware and CDI files agree with its records. It
// is the one cure for a crash, a failed undo, a reset and a reboot. It also
// switches an idle card's mode, and tries again what has failed to carve.
func (m *Manager) Reconcile(ctx context.Context, card device.Card) (State, error) {
	return m.reconcile(ctx, card, true)
}

// ReconcileRecords is Reconcile for a card that someone else may be using. It
// changes nothing but what the card's records call for.
func (m *Manager) ReconcileRecords(ctx context.Context, card device.Card) (State, error) {
	return m.reconcile(ctx, card, false)
}

func (m *Manager) reconcile(ctx context.Context, card device.Card, exclusive bool) (State, error) {
	v, err := m.visit(ctx, card.Address, card.ChipNames())
	if err != nil {
		return State{}, err
	}
	defer v.leave()
	state := v.settle(ctx, card, func(journal.Record) bool { return true })
	if card.Static {
		state.Missing = v.missing(card)
		return state, nil
	}
	if exclusive {
		v.retryFailures(ctx, card)
		v.tendMode(ctx, card)
	}
	state.Foreign = v.foreign()
	state.Blocked = m.blockages.get(card.ID)
	for _, dev := range card.Devices {
		if state.Blocked != nil && m.options.Vendor.RequiredMode(dev.PartitionSpec) == state.Blocked.Mode {
			state.NeedBlockedMode = append(state.NeedBlockedMode, dev.DeviceName)
		}
	}
	state.Failing = m.failures.on(card)
	state.WithoutID = v.withoutID(card)
	return state, nil
}

func (v *visit) missing(card device.Card) (names []string) {
	for _, dev := range card.Devices {
		partition := device.Partition{PartitionSpec: dev.PartitionSpec}
		if len(dev.IDs) == 1 {
			partition.ID = dev.IDs[0]
		}
		if !v.seen.Has(partition) {
			names = append(names, dev.DeviceName)
		}
	}
	return names
}

// astray reports whether a record and the hardware disagree. Those must be
// settled before another claim is admitted: one may hold room that it no longer
// needs, or have a CDI file with numbers that the newcomer is about to be given.
func (v *visit) astray(record journal.Record) bool {
	if record.Phase != journal.Prepared {
		return true
	}
	if record.Partition.Static {
		return !v.seen.Has(record.Partition)
	}
	instance, ours := v.own(record)
	return !record.Partition.Whole() && (!ours || !instance.Complete)
}

// settle brings the chosen records to the end that their phase calls for,
// leaving out claims that someone is working on. It returns the devices for
// which it failed.
func (v *visit) settle(ctx context.Context, card device.Card, chosen func(journal.Record) bool) State {
	state := State{Broken: map[string]error{}}
	// What must go is first, since it may be in the way of what must stay.
	for _, prepared := range []bool{false, true} {
		for _, record := range slices.Clone(v.records) {
			if (record.Phase == journal.Prepared) != prepared || !chosen(record) {
				continue
			}
			logger := klog.FromContext(ctx).WithValues("recovering", record.Claim.String())
			err := v.settleOne(klog.NewContext(ctx, logger), card, record)
			if err == nil {
				continue
			}
			// As while a file of the driver is away: the containers that run are not harmed.
			if _, exists := errors.AsType[editsError](err); exists {
				logger.V(2).Info("Cannot bring the CDI file up to date yet", "device", record.Partition.DeviceName, "err", err)
				continue
			}
			logger.Error(err, "Cannot reconcile a device yet", "device", record.Partition.DeviceName)
			if prepared {
				state.Broken[record.Partition.DeviceName] = err
			} else if _, exists := v.own(record); exists {
				state.Stuck, state.StuckCause = append(state.Stuck, record), err
			}
		}
	}
	return state
}

func (v *visit) settleOne(ctx context.Context, card device.Card, listed journal.Record) error {
	unlock, ok, err := v.m.locks.TryLock(claimLock(listed.Claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	// Its phase can have changed since the visit began.
	record, ok, err := v.m.journal.Reload(listed)
	if err != nil || !ok {
		return err
	}
	v.records[v.index(record)] = record
	if record.Phase == journal.Prepared {
		return v.restore(ctx, card, record)
	}
	// No one is preparing it any more, or a release was cut short.
	if err := v.m.withdraw(ctx, &record); err != nil {
		return err
	}
	v.records[v.index(record)] = record
	if record.OnHold() {
		return nil
	}
	return errors.Join(v.remove(ctx, record), v.m.specs.Tidy(record.Claim.UID))
}

// restore keeps a prepared device usable: a container that restarts gets no
// new Prepare.
func (v *visit) restore(ctx context.Context, card device.Card, record journal.Record) error {
	if !record.Admin && v.astray(record) {
		if err := v.noteLoss(ctx, &record); err != nil {
			return err
		}
	}
	_, dev, _ := v.m.options.Catalog.Find(record.Partition.DeviceName)
	due, err := v.reserve(card, &record, dev.IDs)
	if err != nil {
		if record.Admin { // its owner has gone
			return v.m.specs.Delete(record.Claim.UID, record.Partition)
		}
		return err
	}
	edits, err := v.provide(ctx, record, due)
	if err != nil {
		return err
	}
	return v.m.specs.Put(record.Claim.UID, record.Claim.String(), handover(record, edits))
}

// noteLoss withdraws a partition that has gone, so that a container cannot get
// whatever takes its numbers, nor the claim own whatever takes its place.
func (v *visit) noteLoss(ctx context.Context, record *journal.Record) error {
	if err := v.m.specs.Delete(record.Claim.UID, record.Partition); err != nil {
		return err
	}
	if !record.Partition.Static && record.BootID == v.boot && !record.AwaitsHostRestore() {
		message := fmt.Sprintf("Device %s was destroyed from outside Kerf, or its chip was reset. Kerf makes it again; containers that had it must restart to use it.", record.Partition.DeviceName)
		klog.FromContext(ctx).Info(message)
		v.m.options.Warn(record.Claim, "PartitionLost", message)
	}
	if _, half := v.own(*record); half || v.m.options.Vendor.RestoresPartitionsOnBoot {
		return nil
	}
	record.BootID = ""
	return v.put(*record)
}

func handover(record journal.Record, edits device.Edits) cdi.Device {
	return cdi.Device{Partition: record.Partition, FormerIDs: record.FormerIDs, Aliases: record.CDIAliases, Admin: record.Admin, Edits: edits}
}
