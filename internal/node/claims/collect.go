package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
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
	// answeringSince is since when the kubelet and the API server have answered every time.
	answeringSince time.Time
	// names is for claims that were adopted from another driver's files, which
	// give only the UID. A claim that no longer exists has the empty name.
	names map[types.UID]types.NamespacedName
	// stale has the claims that were last seen without their prepared devices.
	stale atomic.Pointer[map[types.UID]staleClaim]
}

// Collector returns a collector for the manager's claims.
func (m *Manager) Collector(api resourceclient.ResourceClaimsGetter) *Collector {
	c := &Collector{m: m, api: api, names: map[types.UID]types.NamespacedName{}}
	c.stale.Store(&map[types.UID]staleClaim{})
	return c
}

// ResetGracePeriods notes that the kubelet could not be asked.
func (c *Collector) ResetGracePeriods() { c.overSince, c.answeringSince = nil, time.Time{} }

// Collect asks about each claim that no pod is known to hold, or that has been
// in another claim's way.
func (c *Collector) Collect(ctx context.Context, usage kubelet.Usage) error {
	c.answeringSince = cmp.Or(c.answeringSince, time.Now())
	previous := c.overSince
	c.overSince = map[types.UID]time.Time{}
	records, errs := c.m.journal.All()
	if errs != nil {
		return errs
	}
	held := map[types.UID]bool{}
	for _, claim := range usage.Claims {
		if grant, ours := c.m.specs.ParseID(claim.CDIID); ours {
			held[grant.UID] = true
		}
	}
	wasStale, doubted := *c.stale.Load(), map[types.UID][]journal.Record{}
	for _, record := range records {
		uid := record.Claim.UID
		_, suspect := c.m.suspects.Load(uid)
		_, stale := wasStale[uid]
		switch {
		case record.OnHold():
			errs = errors.Join(errs, c.reviewHold(ctx, record))
		case record.Phase == journal.Releasing:
			errs = errors.Join(errs, c.m.finishUnswept(ctx, record))
		case !isTrial(record.Claim) && (!held[uid] || suspect || stale):
			doubted[uid] = append(doubted[uid], record)
		}
	}
	c.m.suspects.Clear()

	stale := map[types.UID]staleClaim{}
	defer c.stale.Store(&stale)
	for uid, records := range doubted {
		results, err := c.allocation(ctx, records[0].Claim)
		if err != nil {
			errs = errors.Join(errs, err)
			if known, ok := wasStale[uid]; ok {
				stale[uid] = known
			}
			continue
		}
		lost := unallocated(records, results)
		if len(lost) > 0 {
			stale[uid] = staleClaim{devices: lost, reallocated: len(results) > 0}
		}
		if held[uid] || len(lost) < len(records) {
			continue
		}
		c.overSince[uid] = cmp.Or(previous[uid], time.Now())
		if time.Since(c.overSince[uid]) >= c.m.GracePeriod {
			errs = errors.Join(errs, c.abandon(ctx, records))
		}
	}
	return errs
}

// reviewHold ends a hold after the grace period, unless the claim has the device
// again. A kubelet that has been at work for so long has ended the containers.
func (c *Collector) reviewHold(ctx context.Context, record journal.Record) error {
	results, err := c.allocation(ctx, record.Claim)
	if err != nil {
		c.answeringSince = time.Now()
		return err
	}
	waited := min(time.Since(record.HeldSince), time.Since(c.answeringSince))
	if waited < c.m.GracePeriod || len(unallocated([]journal.Record{record}, results)) == 0 {
		return nil
	}
	return c.m.endHold(ctx, record)
}

// allocation returns what the API server says that the claim has of this pool.
func (c *Collector) allocation(ctx context.Context, claim journal.Claim) ([]resourceapi.DeviceRequestAllocationResult, error) {
	name, err := c.nameOf(ctx, claim)
	if err != nil || name.Name == "" {
		return nil, err
	}
	return c.m.allocation(ctx, c.api, name, claim.UID)
}

// unallocated returns the records' devices that are not among the results.
func unallocated(records []journal.Record, results []resourceapi.DeviceRequestAllocationResult) (devices []string) {
	for _, record := range records {
		name := record.Partition.DeviceName
		if !slices.ContainsFunc(results, func(result resourceapi.DeviceRequestAllocationResult) bool { return result.Device == name }) {
			devices = append(devices, name)
		}
	}
	return devices
}

// nameOf lists the cluster's claims once for all the records that lack a name.
func (c *Collector) nameOf(ctx context.Context, claim journal.Claim) (types.NamespacedName, error) {
	if claim.Name != "" {
		return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, nil
	}
	if name, known := c.names[claim.UID]; known {
		return name, nil
	}
	records, err := c.m.journal.All()
	if err != nil {
		return types.NamespacedName{}, err
	}
	names := map[types.UID]types.NamespacedName{claim.UID: {}}
	for _, record := range records {
		names[record.Claim.UID] = types.NamespacedName{}
	}
	err = EachClaim(ctx, c.api, func(listed *resourceapi.ResourceClaim) {
		if _, ours := names[listed.UID]; ours {
			names[listed.UID] = types.NamespacedName{Namespace: listed.Namespace, Name: listed.Name}
		}
	})
	if err == nil {
		c.names = names
	}
	return names[claim.UID], err
}

// EachClaim lists all the cluster's claims, a page at a time.
func EachClaim(ctx context.Context, api resourceclient.ResourceClaimsGetter, visit func(*resourceapi.ResourceClaim)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return api.ResourceClaims(metav1.NamespaceAll).List(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		visit(object.(*resourceapi.ResourceClaim))
		return nil
	})
}

// abandon marks a claim's devices for Reconcile to remove.
func (c *Collector) abandon(ctx context.Context, listed []journal.Record) error {
	claim := listed[0].Claim
	unlock, ok, err := c.m.locks.TryLock(claimLock(claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	// The claim may have been allocated and prepared anew since it was asked about.
	records, err := c.m.journal.OfClaim(claim.UID)
	if err != nil || len(records) == 0 {
		return err
	}
	if results, err := c.allocation(ctx, claim); err != nil || len(unallocated(records, results)) < len(records) {
		return err
	}
	for i := range records {
		if err := c.m.withdraw(ctx, &records[i]); err != nil {
			return err
		}
	}
	c.m.warnCollected(ctx, claim)
	return nil
}

func (m *Manager) warnCollected(ctx context.Context, claim journal.Claim) {
	message := fmt.Sprintf("The claim has been over for %s and the kubelet never released it, so Kerf does.", m.GracePeriod)
	klog.FromContext(ctx).Info(message, "claim", claim.String())
	m.Warn(claim, "ClaimCollected", message)
}

// finishUnswept ends a release that Reconcile may never see, since its card has
// been removed or is left alone.
func (m *Manager) finishUnswept(ctx context.Context, listed journal.Record) error {
	boot, err := m.Host.BootID()
	card, _, _ := m.Catalog.Find(listed.Partition.DeviceName)
	if err != nil || m.mayHaveChanged(listed, boot) && card.ID == listed.Partition.Card.ID {
		return err
	}
	unlock, ok, err := m.locks.TryLock(claimLock(listed.Claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	record, ok, err := m.journal.Reload(listed)
	if !ok || record.Phase != journal.Releasing || record.OnHold() {
		return err
	}
	if err := m.specs.Delete(record.Claim.UID, record.Partition); err != nil {
		return err
	}
	if !m.mayHaveChanged(record, boot) {
		return m.journal.Delete(record)
	}
	v, err := m.visit(ctx, record.Partition.Card, record.Partition.ChipNames())
	if err != nil {
		return err
	}
	defer v.leave()
	return v.remove(ctx, record)
}
