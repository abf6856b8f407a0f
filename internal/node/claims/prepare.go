package claims

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/parallel"
)

// carved is a device that exists, and that no container may have had yet.
type carved struct {
	record journal.Record
	edits  device.Edits
}

// Prepare makes all the devices of a claim or none. Called again, it checks
// them against the hardware and remakes what is missing.
func (m *Manager) Prepare(ctx context.Context, allocated *resourceapi.ResourceClaim) ([]kubeletplugin.Device, error) {
	needs, err := m.plan(allocated)
	if err != nil {
		return nil, err
	}
	claim := claimOf(allocated)
	ctx, cancel := context.WithTimeout(ctx, m.options.PrepareTimeout)
	defer cancel()
	unlock, err := m.lockClaim(ctx, claim.UID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	made, err := m.prepare(ctx, claim, needs)
	if err != nil {
		return nil, err
	}

	devices := make([]kubeletplugin.Device, len(needs))
	for i, n := range needs {
		devices[i] = kubeletplugin.Device{
			Requests:     n.requests,
			PoolName:     m.options.NodeName,
			DeviceName:   n.offer.DeviceName,
			CDIDeviceIDs: []string{m.specs.ID(claim.UID, made[i].record.Partition)},
		}
	}
	return devices, nil
}

func claimOf(claim *resourceapi.ResourceClaim) journal.Claim {
	return journal.Claim{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name}
}

// prepare makes the devices of a claim whose lock the caller holds.
func (m *Manager) prepare(ctx context.Context, claim journal.Claim, needs []need) ([]carved, error) {
	var earlier []journal.Record
	err := retry(ctx, func() (err error) {
		earlier, err = m.releaseOutdated(ctx, claim, needs)
		return err
	})
	if err != nil {
		return nil, err
	}
	made, err := m.carveAll(ctx, claim, needs)
	if err == nil {
		err = retry(ctx, func() error { return m.commit(claim, made) })
	}
	if err != nil {
		m.rollBack(ctx, claim, earlier)
		return nil, err
	}
	return made, m.markReplaced(earlier, needs)
}

// releaseOutdated ends an earlier life of the claim: a named claim keeps its
// UID when it is deallocated and allocated again. It returns the records that stay.
func (m *Manager) releaseOutdated(ctx context.Context, claim journal.Claim, needs []need) ([]journal.Record, error) {
	records, err := m.recall(ctx, claim.UID)
	if err != nil {
		return nil, err
	}
	outdated := func(record journal.Record) bool {
		return record.Phase != journal.Releasing && !slices.ContainsFunc(needs, func(n need) bool { return n.describes(record) })
	}
	if !slices.ContainsFunc(records, outdated) {
		return records, nil
	}
	return nil, m.release(ctx, records)
}

func (m *Manager) carveAll(ctx context.Context, claim journal.Claim, needs []need) ([]carved, error) {
	made := make([]carved, len(needs))
	// One failure stops the others' retries, but not a call under way.
	retrying, stop := context.WithCancel(ctx)
	defer stop()
	var first sync.Once
	return made, parallel.Each(needs, func(i int, n need) (failure error) {
		err := retry(retrying, func() (err error) {
			made[i], err = m.carve(ctx, claim, n)
			return err
		})
		if err != nil {
			first.Do(func() { failure = fmt.Errorf("device %s: %w", n.offer.DeviceName, err) })
			stop()
		}
		return failure
	})
}

// carve is one attempt at one device.
func (m *Manager) carve(ctx context.Context, claim journal.Claim, n need) (carved, error) {
	card, err := m.visit(ctx, n.card.Address, n.card.ChipNames())
	if err != nil {
		return carved{}, err
	}
	defer card.leave()
	card.settle(ctx, n.card, card.astray)

	record := n.newRecord(claim)
	if i := slices.IndexFunc(card.records, func(r journal.Record) bool { return r.Claim.UID == claim.UID && n.describes(r) }); i >= 0 {
		record = card.records[i]
		record.Claim = claim // an adopted one may lack the name
		record.Partition.Config = cmp.Or(n.tuning, record.Partition.Config)
	}
	if record.Phase == journal.Releasing {
		record.Phase = journal.Preparing
	}
	if n.named {
		record.Requests = n.baseRequests()
	}
	if n.aliases != nil {
		record.CDIAliases = n.aliases
	}
	due, err := card.reserve(n.card, &record, n.offer.IDs)
	if err != nil {
		return carved{}, err
	}
	edits, err := card.provide(ctx, record, due)
	if err == nil && n.tuning != device.DefaultConfig {
		err = m.options.Backend.ApplyConfig(ctx, record.Partition)
	}
	return carved{record: record, edits: edits}, err
}

// commit hands the devices over. From here on containers may have them.
func (m *Manager) commit(claim journal.Claim, made []carved) error {
	devices := make([]cdi.Device, len(made))
	for i, c := range made {
		devices[i] = handover(c.record, c.edits)
	}
	if err := m.specs.Put(claim.UID, claim.String(), devices...); err != nil {
		return err
	}
	return parallel.Each(made, func(_ int, c carved) error {
		if c.record.Phase == journal.Prepared {
			return nil
		}
		c.record.Phase, c.record.HeldSince = journal.Prepared, time.Time{}
		return m.journal.Put(c.record)
	})
}

// rollBack undoes a failed Prepare. What an earlier one handed over stays,
// since another pod may be running on it.
func (m *Manager) rollBack(ctx context.Context, claim journal.Claim, earlier []journal.Record) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.options.PrepareTimeout/3)
	defer cancel()
	handedOver := func(record journal.Record) bool {
		return slices.ContainsFunc(earlier, func(e journal.Record) bool {
			return e.Partition.DeviceName == record.Partition.DeviceName && (e.Phase == journal.Prepared || e.OnHold())
		})
	}
	records, err := m.journal.OfClaim(claim.UID)
	if err == nil {
		err = m.release(ctx, slices.DeleteFunc(records, handedOver))
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not undo a failed Prepare yet; the journal keeps what is left")
	}
}
