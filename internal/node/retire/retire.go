// Package retire decides when the catalog may remove devices, or change the counters
// that they consume.
//
// Doing that to an allocated device would let the scheduler hand out its counters
// again. So the catalog marks such devices as retiring, and the publisher taints them.
// For each card that has some, the Retirer then
//
//  1. waits until the journal has none of them,
//  2. waits until the API server has stored the taints,
//  3. gives the scheduler time to see the taints, and to store allocations under way,
//  4. lists the cluster's claims, and commits the card's change if no claim has one.
package retire

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// Options are what a Retirer needs.
type Options struct {
	Client           kubernetes.Interface
	Driver, NodeName string
	Catalog          *inventory.Catalog
	Backend          device.Backend
	Config           func() *v1alpha1.Config
	// AllocatedDevices returns the devices that claims have, according to the journal.
	AllocatedDevices func() (sets.Set[string], error)
	// SchedulerDelay is the wait of step 3.
	SchedulerDelay time.Duration
	// RelistInterval is the least time between two listings of the claims for one card.
	RelistInterval time.Duration
}

// Retirer commits the catalog's changes once they are safe. It is not safe for concurrent use.
type Retirer struct {
	Options
	// snapshot is the state of the catalog that is being worked on. Any other starts the steps anew.
	snapshot *inventory.Snapshot
	// listClaimsAt is when step 4 is due, by the ID of each card that has passed step 2.
	listClaimsAt map[string]time.Time
}

// New returns a Retirer.
func New(options Options) *Retirer { return &Retirer{Options: options} }

// Sync takes each card as far through the steps as it can go now. It reports whether
// it has committed a change.
func (r *Retirer) Sync(ctx context.Context) (committed bool, err error) {
	if current := r.Catalog.Snapshot(); current != r.snapshot {
		r.snapshot, r.listClaimsAt = current, map[string]time.Time{}
	}
	if len(r.snapshot.Retiring) == 0 {
		return false, nil
	}

	// Step 1. While the journal has a device, there is no need to ask the API server.
	inJournal, err := r.AllocatedDevices()
	if err != nil {
		return false, err
	}
	cards := r.cardsRetiringNoneOf(inJournal)

	// Steps 2 and 3.
	if slices.ContainsFunc(cards, func(card string) bool { return r.listClaimsAt[card].IsZero() }) {
		if err := r.noteStoredTaints(ctx); err != nil {
			return false, err
		}
	}
	cards = slices.DeleteFunc(cards, func(card string) bool {
		due, tainted := r.listClaimsAt[card]
		return !tainted || time.Now().Before(due)
	})
	if len(cards) == 0 {
		return false, nil
	}

	// Step 4.
	for _, card := range cards {
		r.listClaimsAt[card] = time.Now().Add(r.RelistInterval)
	}
	return r.commitUnclaimed(ctx, cards)
}

// cardsRetiringNoneOf returns the IDs of the cards that retire devices, but none of these.
func (r *Retirer) cardsRetiringNoneOf(devices sets.Set[string]) (cards []string) {
	for card, retiring := range r.snapshot.Retiring {
		if !devices.HasAny(retiring...) {
			cards = append(cards, card)
		}
	}
	return cards
}

// noteStoredTaints starts step 3 for each card whose retiring devices are tainted in
// the API server, or left out of its slices.
func (r *Retirer) noteStoredTaints(ctx context.Context) error {
	own := metav1.ListOptions{FieldSelector: publish.Selector(r.Driver, r.NodeName)}
	list, err := r.Client.ResourceV1().ResourceSlices().List(ctx, own)
	if err != nil {
		return err
	}
	withholds := func(taint resourceapi.DeviceTaint) bool { return taint.Key == v1alpha1.TaintWithheld }
	untainted := sets.New[string]()
	for _, slice := range list.Items {
		for _, dev := range slice.Spec.Devices {
			if !slices.ContainsFunc(dev.Taints, withholds) {
				untainted.Insert(dev.Name)
			}
		}
	}
	for _, card := range r.cardsRetiringNoneOf(untainted) {
		if r.listClaimsAt[card].IsZero() {
			r.listClaimsAt[card] = time.Now().Add(r.SchedulerDelay)
		}
	}
	return nil
}

// commitUnclaimed commits the change of each of the cards whose retiring devices no claim has.
func (r *Retirer) commitUnclaimed(ctx context.Context, cards []string) (committed bool, err error) {
	// What the cards are to become may have changed with the last release.
	if err := r.Catalog.Refresh(ctx, r.Backend, *r.Config()); err != nil {
		return false, err
	}
	if r.Catalog.Snapshot() != r.snapshot {
		return false, nil
	}
	allocated, err := r.listAllocated(ctx)
	if err != nil {
		return false, err
	}
	cards = slices.DeleteFunc(cards, func(card string) bool { return allocated.HasAny(r.snapshot.Retiring[card]...) })
	if len(cards) == 0 {
		return false, nil
	}
	r.Catalog.Commit(ctx, r.snapshot, cards)
	return true, nil
}

// listAllocated returns the pool's devices that claims have, according to the API server.
func (r *Retirer) listAllocated(ctx context.Context) (sets.Set[string], error) {
	allocated := sets.New[string]()
	err := recovery.EachClaim(ctx, r.Client.ResourceV1(), func(claim *resourceapi.ResourceClaim) {
		if claim.Status.Allocation == nil {
			return
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver == r.Driver && result.Pool == r.NodeName {
				allocated.Insert(result.Device)
			}
		}
	})
	return allocated, err
}
