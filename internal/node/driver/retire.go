package driver

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

const (
	// settleRounds is how many intervals the scheduler gets to see a taint
	// and to store the allocations that it had under way.
	settleRounds = 3
	// relistRounds spaces out listings, which are cluster-wide.
	relistRounds = 12
)

// retirer lets the catalog remove or re-cost devices. They are tainted; once
// the API server has the taints it waits, then lists the claims, and commits
// the change of each card whose retiring devices none names.
type retirer struct {
	*Driver
	// tainted is the state of the catalog for which due holds.
	tainted *inventory.Snapshot
	// due is, for each card whose taints were seen stored, when to look at the claims.
	due map[string]time.Time
}

func (r *retirer) round(ctx context.Context) error {
	catalog := r.catalog.Snapshot()
	if r.tainted != catalog {
		r.tainted, r.due = catalog, map[string]time.Time{}
	}
	if len(catalog.Retiring) == 0 {
		return nil
	}
	// While the journal has a device there is no need to ask.
	held, err := r.claims.AllocatedDevices()
	if err != nil {
		return err
	}
	cards := free(catalog, held)
	if slices.ContainsFunc(cards, func(card string) bool { return r.due[card].IsZero() }) {
		if err := r.noteStoredTaints(ctx, catalog); err != nil {
			return err
		}
	}
	cards = slices.DeleteFunc(cards, func(card string) bool { return r.due[card].IsZero() || time.Now().Before(r.due[card]) })
	if len(cards) == 0 {
		return nil
	}
	for _, card := range cards {
		r.due[card] = time.Now().Add(relistRounds * r.Interval)
	}
	// What the cards are to become may have changed with the last release.
	if err := r.catalog.Refresh(ctx, r.Backend, *r.Config()); err != nil || r.catalog.Snapshot() != catalog {
		return err
	}
	if err := r.addAllocated(ctx, held); err != nil {
		return err
	}
	cards = slices.DeleteFunc(cards, func(card string) bool { return held.HasAny(catalog.Retiring[card]...) })
	if len(cards) > 0 {
		r.catalog.Commit(ctx, catalog, cards)
		logInventory(klog.FromContext(ctx), r.catalog.Snapshot().Inventory)
		r.board.touch()
	}
	return nil
}

func free(catalog *inventory.Snapshot, held sets.Set[string]) (cards []string) {
	for card, devices := range catalog.Retiring {
		if !held.HasAny(devices...) {
			cards = append(cards, card)
		}
	}
	return cards
}

// noteStoredTaints starts the wait of each card whose retiring devices the API
// server has tainted, or no longer has.
func (r *retirer) noteStoredTaints(ctx context.Context, catalog *inventory.Snapshot) error {
	own := metav1.ListOptions{FieldSelector: publish.Selector(r.Vendor.Driver, r.NodeName)}
	list, err := r.Client.ResourceV1().ResourceSlices().List(ctx, own)
	if err != nil {
		return err
	}
	open := sets.New[string]()
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			if !slices.ContainsFunc(d.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == v1alpha1.TaintWithheld }) {
				open.Insert(d.Name)
			}
		}
	}
	for _, card := range free(catalog, open) {
		if r.due[card].IsZero() {
			r.due[card] = time.Now().Add(settleRounds * r.Interval)
		}
	}
	return nil
}

func (r *retirer) addAllocated(ctx context.Context, held sets.Set[string]) error {
	return recovery.EachClaim(ctx, r.Client.ResourceV1(), func(claim *resourceapi.ResourceClaim) {
		if allocation := claim.Status.Allocation; allocation != nil {
			for _, result := range allocation.Devices.Results {
				if result.Driver == r.Vendor.Driver && result.Pool == r.NodeName {
					held.Insert(result.Device)
				}
			}
		}
	})
}
