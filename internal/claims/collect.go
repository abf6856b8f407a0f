package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/claims/journal"
	"github.com/kerf-dra/kerf/internal/kubelet"
)

// Collector releases claims whose Unprepare never came.
//
// Neither witness can be believed alone. The API server forgets a claim while
// its force-deleted pod still runs; the kubelet omits such pods and init
// containers, and lists nothing when it fails. So both must say that a claim is
// over, every time that they are asked, for the whole grace period.
type Collector struct {
	m   *Manager
	api resourceclient.ResourceClaimsGetter
	// overSince starts afresh with each process, which only waits longer.
	overSince map[types.UID]time.Time
}

// Collector returns a collector for the manager's claims.
func (m *Manager) Collector(api resourceclient.ResourceClaimsGetter) *Collector {
	return &Collector{m: m, api: api}
}

// Doubt notes that the kubelet could not be asked.
func (c *Collector) Doubt() { c.overSince = nil }

// Collect asks about each claim that no pod is known to hold.
func (c *Collector) Collect(ctx context.Context, usage kubelet.Usage) error {
	previous := c.overSince
	c.overSince = map[types.UID]time.Time{}
	records, errs := c.m.journal.All()
	held := map[types.UID]bool{}
	for _, claim := range usage.Claims {
		if grant, ours := c.m.specs.ParseID(claim.CDIID); ours {
			held[grant.UID] = true
		}
	}
	unheld := map[types.UID][]journal.Record{}
	for _, record := range records {
		if record.Phase == journal.Releasing {
			errs = errors.Join(errs, c.m.forgetIfVoid(record))
		} else if !held[record.Claim.UID] {
			unheld[record.Claim.UID] = append(unheld[record.Claim.UID], record)
		}
	}
	for uid, records := range unheld {
		over, err := c.over(ctx, records)
		if errs = errors.Join(errs, err); !over {
			continue
		}
		since, known := previous[uid]
		if !known {
			since = time.Now()
		}
		if c.overSince[uid] = since; time.Since(since) >= c.m.Grace {
			errs = errors.Join(errs, c.abandon(ctx, records))
		}
	}
	return errs
}

// over reports whether the API server says that the claim has none of the devices.
func (c *Collector) over(ctx context.Context, records []journal.Record) (bool, error) {
	claim := records[0].Claim
	if claim.Name == "" { // adopted from another driver's file
		return false, nil
	}
	results, err := c.m.allocation(ctx, c.api, types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, claim.UID)
	return err == nil && !slices.ContainsFunc(results, func(result resourceapi.DeviceRequestAllocationResult) bool {
		return slices.ContainsFunc(records, func(r journal.Record) bool { return r.Partition.Device == result.Device })
	}), err
}

// abandon marks a claim's devices for Reconcile to remove.
func (c *Collector) abandon(ctx context.Context, listed []journal.Record) error {
	claim := listed[0].Claim
	unlock, ok := c.m.locks.TryLock(claimLock(claim.UID))
	if !ok {
		return nil
	}
	defer unlock()
	// The claim may have been allocated and prepared anew since it was asked about.
	records, err := c.m.journal.OfClaim(claim.UID)
	if err != nil || len(records) == 0 {
		return err
	}
	if over, err := c.over(ctx, records); !over {
		return err
	}
	for i := range records {
		if err := c.m.withdraw(ctx, &records[i]); err != nil {
			return err
		}
	}
	message := fmt.Sprintf("The claim has been over for %s and the kubelet never released it, so Kerf does.", c.m.Grace)
	klog.FromContext(ctx).Info(message, "claim", claim.String())
	c.m.Warn(claim, "ClaimCollected", message)
	return nil
}

// forgetIfVoid deletes a released record that can have no partition. Reconcile
// would too, but never visits a card that has been removed.
func (m *Manager) forgetIfVoid(listed journal.Record) error {
	boot, err := m.Host.BootID()
	if err != nil || m.mayOwn(listed, boot) {
		return err
	}
	unlock, ok := m.locks.TryLock(claimLock(listed.Claim.UID))
	if !ok {
		return nil
	}
	defer unlock()
	if record, ok, err := m.journal.Reload(listed); !ok || record.Phase != journal.Releasing || m.mayOwn(record, boot) {
		return err
	}
	return errors.Join(m.specs.Delete(listed.Claim.UID, listed.Partition), m.journal.Delete(listed))
}
