package claims

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// A CDI id is handed out only after its record is stored, and withdrawn before
// the record is deleted. So an id without a record means that the journal was
// lost, and the id says all that the record did. Ids are known to two
// witnesses: the CDI files, and the kubelet.

// AdoptFromCDIFiles rebuilds missing records from the CDI files, which also know of
// init containers and force-deleted pods.
func (m *Manager) AdoptFromCDIFiles(ctx context.Context) error {
	uids, err := m.specs.Claims()
	for _, uid := range uids {
		unlock, ok, claimErr := m.locks.TryLock(claimLock(uid))
		if ok {
			_, claimErr = m.recall(ctx, uid)
			unlock()
		}
		err = errors.Join(err, claimErr)
	}
	return err
}

// recall returns the records of a claim whose lock the caller holds, having
// rebuilt those that its CDI file shows to be missing. If the disk is too full
// to store those, it returns them with that error.
func (m *Manager) recall(ctx context.Context, uid types.UID) ([]journal.Record, error) {
	records, err := m.journal.OfClaim(uid)
	if err != nil {
		return nil, err
	}
	grants, err := m.specs.DeviceRefs(uid)
	if err != nil {
		return nil, err
	}
	var diskFull error
	for _, grant := range grants {
		records, err = m.adopt(ctx, records, grant)
		if durable.IsFull(err) {
			diskFull = err
		} else if err != nil {
			return nil, err
		}
	}
	return records, diskFull
}

func recorded(records []journal.Record, grant cdi.DeviceRef) bool {
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		return r.Claim.UID == grant.UID && r.Partition.DeviceName == grant.Device
	})
}

// adopt adds a record for the grant unless it has one.
func (m *Manager) adopt(ctx context.Context, records []journal.Record, grant cdi.DeviceRef) ([]journal.Record, error) {
	if recorded(records, grant) {
		return records, nil
	}
	card, dev, known := m.options.Catalog.Find(grant.Device)
	if !known || !validUID.MatchString(string(grant.UID)) {
		return records, nil
	}
	boot, err := m.options.Host.BootID()
	if err != nil {
		return nil, err
	}
	inherited := m.inherit(ctx, grant)
	n, claim := need{card: card, offer: dev, admin: grant.Admin || inherited.Admin}, cmp.Or(grant.Claim, inherited.Claim)
	// What another driver prepared is destroyed only if it surely carved it.
	if (grant.Static || (grant.Foreign || inherited.Found) && !inherited.CreatedForClaim) && !dev.Whole() {
		// It is charged as any partition that Kerf did not make.
		n.offer.Static, n.offer.ConsumesCounters = true, nil
	}
	if dev.Whole() && !n.admin && m.options.Vendor.ParseClaimConfig != nil {
		n.tuning = device.UnknownConfig
	}
	record := n.newRecord(journal.Claim{UID: grant.UID, Namespace: claim.Namespace, Name: claim.Name})
	record.Phase, record.BootID, record.Partition.ID, record.FormerIDs = journal.Prepared, boot, grant.ID, grant.FormerIDs
	record.CDIAliases = grant.Aliases
	if err := m.journal.Put(record); err != nil {
		return append(records, record), err
	}
	klog.FromContext(ctx).Info("Adopted a device that had no record", "claim", record.Claim.String(), "device", grant.Device)
	return append(records, record), nil
}

// inherit is not for Kerf's own files: the claim may have been allocated anew since.
func (m *Manager) inherit(ctx context.Context, grant cdi.DeviceRef) device.CheckpointEntry {
	if m.options.Vendor.ReadCheckpoint == nil || grant.Own {
		return device.CheckpointEntry{}
	}
	inherited, err := m.options.Vendor.ReadCheckpoint(m.options.Host, grant.UID, grant.Device)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot read the state of the driver that Kerf has replaced")
	}
	return inherited
}

// ParseCDIID reads one of this driver's CDI ids.
func (m *Manager) ParseCDIID(id string) (cdi.DeviceRef, bool) { return m.specs.ParseID(id) }

// Adopt stores a record for a device that a pod holds.
func (m *Manager) Adopt(ctx context.Context, grant cdi.DeviceRef) error {
	unlock, ok, err := m.locks.TryLock(claimLock(grant.UID))
	if !ok {
		return err
	}
	defer unlock()
	if m.released.has(grant.UID) {
		return nil
	}
	records, err := m.recall(ctx, grant.UID)
	if err == nil {
		_, err = m.adopt(ctx, records, grant)
	}
	return err
}

// LocalResults returns the part of a claim's allocation that is from this pool.
func (m *Manager) LocalResults(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(claim.Status.Allocation.Devices.Results), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver != m.options.Vendor.Driver || r.Pool != m.options.NodeName
	})
}

// releaseMemory outlasts any answer that the kubelet gave before an Unprepare.
const releaseMemory = time.Minute

// recentlyReleased keeps a stale answer from bringing a claim back.
type recentlyReleased struct {
	mu sync.Mutex
	// The newer set becomes the older after releaseMemory, and then goes.
	newer, older map[types.UID]bool
	turned       time.Time
}

func (r *recentlyReleased) add(uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.age()
	r.newer[uid] = true
}

func (r *recentlyReleased) has(uid types.UID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.age()
	return r.newer[uid] || r.older[uid]
}

func (r *recentlyReleased) age() {
	if time.Since(r.turned) > releaseMemory {
		r.newer, r.older, r.turned = map[types.UID]bool{}, r.newer, time.Now()
	}
}
