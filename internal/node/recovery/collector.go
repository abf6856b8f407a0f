package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// Collector releases claims whose Unprepare never came.
//
// Neither the API server nor the kubelet can be believed alone. The API server
// forgets a claim while its force-deleted pod still runs. The kubelet omits such
// pods and init containers, and lists nothing when it fails. So both must say that
// a claim is over, every time that they are asked, for the whole grace period.
//
// Only Leftovers may be called concurrently with the other methods.
type Collector struct {
	manager Manager
	catalog claims.Catalog
	api     resourceclient.ResourceClaimsGetter
	grace   gracePeriods
	// names is for claims that were adopted from another driver's files, which give
	// only the UID. A claim that no longer exists has the empty name.
	names map[types.UID]types.NamespacedName
	// stale is what the last Collect found.
	stale atomic.Pointer[staleClaims]
}

// staleClaims are the claims that no longer have all the devices that are prepared for them.
type staleClaims map[types.UID]staleClaim

type staleClaim struct {
	// lostDevices are allocated names, so they tell the shares of a twin apart.
	lostDevices []string
	// reallocated says that the claim has other devices of this node instead.
	reallocated bool
}

// NewCollector returns a collector for the manager's claims.
func NewCollector(manager Manager, catalog claims.Catalog, api resourceclient.ResourceClaimsGetter, gracePeriod time.Duration) *Collector {
	c := &Collector{manager: manager, catalog: catalog, api: api, grace: gracePeriods{length: gracePeriod}}
	c.stale.Store(&staleClaims{})
	return c
}

// ResetGracePeriods is called in place of Collect when the kubelet does not answer.
func (c *Collector) ResetGracePeriods() { c.grace.nextRound() }

// Collect does one round of collection, given what the kubelet's pods use now. It
// asks the API server only about claims that there is a reason to doubt.
func (c *Collector) Collect(ctx context.Context, usage kubelet.Usage) error {
	c.grace.nextRound()
	records, err := c.manager.Records()
	if err != nil {
		return err
	}
	inUse := c.claimsInUse(usage)
	suspected := c.manager.TakeSuspectedClaims().Union(sets.KeySet(*c.stale.Load()))

	var errs []error
	doubted := map[types.UID][]journal.Record{}
	for _, record := range records {
		uid := record.Claim.UID
		switch {
		case record.OnHold():
			errs = append(errs, c.reviewHold(ctx, record))
		case record.Phase == journal.Releasing:
			errs = append(errs, c.manager.FinishRelease(ctx, record))
		case claims.IsTrial(record.Claim):
			// The API server does not know trials. Reconcile undoes them.
		case !inUse.Has(uid) || suspected.Has(uid):
			doubted[uid] = append(doubted[uid], record)
		}
	}

	stale := staleClaims{}
	for uid, records := range doubted {
		found, err := c.reviewClaim(ctx, records, inUse.Has(uid))
		errs = append(errs, err)
		if len(found.lostDevices) > 0 {
			stale[uid] = found
		}
	}
	c.stale.Store(&stale)
	return errors.Join(errs...)
}

func (c *Collector) claimsInUse(usage kubelet.Usage) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, inUse := range usage.Claims {
		if ref, ours := c.manager.ParseCDIID(inUse.CDIID); ours {
			uids.Insert(ref.UID)
		}
	}
	return uids
}

// reviewClaim finds out which of its recorded devices a claim has lost. It abandons
// a claim that has had none of them, and no pod, for the grace period. While the
// API server does not answer, the last finding stands.
func (c *Collector) reviewClaim(ctx context.Context, records []journal.Record, inUse bool) (staleClaim, error) {
	claim := records[0].Claim
	allocated, err := c.allocatedDevices(ctx, claim)
	if err != nil {
		return (*c.stale.Load())[claim.UID], err
	}
	found := staleClaim{reallocated: len(allocated) > 0}
	for _, record := range records {
		if !allocated.has(record) {
			found.lostDevices = append(found.lostDevices, record.Partition.AllocatedName())
		}
	}
	if inUse || slices.ContainsFunc(records, allocated.has) {
		return found, nil
	}
	expired := c.grace.keepRunning(graceKey{claim: claim.UID})
	if !expired {
		return found, nil
	}
	return found, c.manager.Abandon(ctx, claim, func(current []journal.Record) (bool, error) {
		allocated, err := c.allocatedDevices(ctx, claim)
		return err == nil && !slices.ContainsFunc(current, allocated.has), err
	})
}

// allocation is what a claim has on this node.
type allocation []resourceapi.DeviceRequestAllocationResult

func (a allocation) has(record journal.Record) bool {
	return slices.ContainsFunc(a, record.Partition.AllocatedBy)
}

// reviewHold ends a hold once the claim has lacked the device for the grace period.
// A kubelet that has been running for so long has ended the old pod's containers.
func (c *Collector) reviewHold(ctx context.Context, record journal.Record) error {
	allocated, err := c.allocatedDevices(ctx, record.Claim)
	if err != nil || allocated.has(record) {
		return err
	}
	expired := c.grace.keepRunning(graceKey{claim: record.Claim.UID, heldSince: record.HeldSince.UnixNano()})
	if !expired {
		return nil
	}
	return c.manager.EndHold(ctx, record)
}

// allocatedDevices asks the API server which of this node's devices a claim has.
func (c *Collector) allocatedDevices(ctx context.Context, recorded journal.Claim) (allocation, error) {
	name, err := c.nameOf(ctx, recorded)
	if err != nil || name.Name == "" {
		return nil, err
	}
	claim, err := getClaim(ctx, c.api, name, recorded.UID)
	if claim == nil {
		return nil, err
	}
	return c.manager.LocalResults(claim), nil
}

// nameOf returns a claim's name. If the record lacks the name, it lists the
// cluster's claims, once for all the claims that the journal has now.
func (c *Collector) nameOf(ctx context.Context, claim journal.Claim) (types.NamespacedName, error) {
	if claim.Name != "" {
		return types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, nil
	}
	if name, known := c.names[claim.UID]; known {
		return name, nil
	}
	records, err := c.manager.Records()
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

// gracePeriods times how long each claim or hold has been over. A period runs only
// while every round of collection confirms it. The periods start afresh with each
// process, which only makes Kerf wait longer.
type gracePeriods struct {
	length time.Duration
	// lastRound and thisRound have the start of each period that the round confirmed.
	lastRound, thisRound map[graceKey]time.Time
}

// graceKey identifies a claim or, with heldSince, one hold of that claim.
type graceKey struct {
	claim     types.UID
	heldSince int64
}

func (g *gracePeriods) nextRound() {
	g.lastRound, g.thisRound = g.thisRound, map[graceKey]time.Time{}
}

// keepRunning starts or confirms a period, and reports whether it has run out.
func (g *gracePeriods) keepRunning(key graceKey) (expired bool) {
	start := cmp.Or(g.lastRound[key], time.Now())
	g.thisRound[key] = start
	return time.Since(start) >= g.length
}
