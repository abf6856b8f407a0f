package claims

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// A CDI id is handed out only after its record is stored, and withdrawn before
// the record is deleted. So an id without a record means that the journal was
// lost, and the id says all that the record did. Ids are known to two
// witnesses: the CDI files, and the kubelet.

// AdoptFiles rebuilds missing records from the CDI files, which also know of
// init containers and force-deleted pods.
func (m *Manager) AdoptFiles(ctx context.Context) error {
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
	grants, err := m.specs.Grants(uid)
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

func recorded(records []journal.Record, grant cdi.Grant) bool {
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		return r.Claim.UID == grant.UID && r.Partition.DeviceName == grant.Device
	})
}

// aliased reports whether the grant's name leads to a device that has replaced it.
func aliased(records []journal.Record, grant cdi.Grant) bool {
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		return r.Claim.UID == grant.UID && mentionsDevice(r.CDIAliases, grant.Device)
	})
}

// adopt adds a record for the grant unless it has one.
func (m *Manager) adopt(ctx context.Context, records []journal.Record, grant cdi.Grant) ([]journal.Record, error) {
	if recorded(records, grant) {
		return records, nil
	}
	card, dev, known := m.Catalog.Find(grant.Device)
	if !known || !validUID.MatchString(string(grant.UID)) {
		return records, nil
	}
	boot, err := m.Host.BootID()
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
	if dev.Whole() && !n.admin && m.Vendor.ParseClaimConfig != nil {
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
func (m *Manager) inherit(ctx context.Context, grant cdi.Grant) device.CheckpointEntry {
	if m.Vendor.ReadCheckpoint == nil || grant.Own {
		return device.CheckpointEntry{}
	}
	inherited, err := m.Vendor.ReadCheckpoint(m.Host, grant.UID, grant.Device)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot read the state of the driver that Kerf has replaced")
	}
	return inherited
}

// AdoptRunning rebuilds missing records from what the kubelet says its pods
// hold, where the claim confirms it.
func (m *Manager) AdoptRunning(ctx context.Context, api resourceclient.ResourceClaimsGetter, usage kubelet.Usage) error {
	records, err := m.journal.All()
	if err != nil {
		return err
	}
	for _, held := range usage.Claims {
		if grant, ours := m.specs.ParseID(held.CDIID); ours && !recorded(records, grant) && !aliased(records, grant) {
			grant.Claim = held.Claim
			err = errors.Join(err, m.adoptConfirmed(ctx, api, grant))
		}
	}
	return err
}

func (m *Manager) adoptConfirmed(ctx context.Context, api resourceclient.ResourceClaimsGetter, grant cdi.Grant) error {
	results, err := m.allocation(ctx, api, grant.Claim, grant.UID)
	results = slices.DeleteFunc(results, func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Device != grant.Device })
	if err != nil || len(results) == 0 {
		return err
	}
	grant.Admin = !slices.ContainsFunc(results, func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.AdminAccess == nil || !*r.AdminAccess
	})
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

// allocation returns what the API server says that a claim has of this pool.
func (m *Manager) allocation(ctx context.Context, api resourceclient.ResourceClaimsGetter, name types.NamespacedName, uid types.UID) ([]resourceapi.DeviceRequestAllocationResult, error) {
	claim, err := api.ResourceClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	// A 404 from a proxy, or for the whole API group, is not about the claim.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name.Name {
		return nil, nil
	}
	if err != nil || claim.UID != uid {
		return nil, err
	}
	return m.ownResults(claim), nil
}

// ownResults returns the part of a claim's allocation that is from this pool.
func (m *Manager) ownResults(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(claim.Status.Allocation.Devices.Results), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver != m.Vendor.Driver || r.Pool != m.NodeName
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
