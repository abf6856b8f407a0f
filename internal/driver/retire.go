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
	"github.com/kerf-dra/kerf/internal/claims"
	"github.com/kerf-dra/kerf/internal/inventory"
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
	// tainted is the state whose taints were seen stored.
	tainted *inventory.Snapshot
	due     time.Time
}

func (r *retirer) round(ctx context.Context) error {
	catalog := r.catalog.Snapshot()
	if len(catalog.Retiring) == 0 {
		return nil
	}
	if r.tainted != catalog {
		stored, err := r.taintsStored(ctx, catalog)
		if stored {
			r.tainted, r.due = catalog, time.Now().Add(settleRounds*r.Interval)
		}
		return err
	}
	if time.Now().Before(r.due) {
		return nil
	}
	// While the journal has a device there is no need to ask.
	held, err := r.claims.Held()
	if err != nil || len(free(catalog, held)) == 0 {
		return err
	}
	// What the cards are to become may have changed with the last release.
	if err := r.catalog.Refresh(ctx, r.Backend, *r.Config()); err != nil || r.catalog.Snapshot() != catalog {
		return err
	}
	r.due = time.Now().Add(relistRounds * r.Interval)
	if err := r.addAllocated(ctx, held); err != nil {
		return err
	}
	if cards := free(catalog, held); len(cards) > 0 {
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

func (r *retirer) taintsStored(ctx context.Context, catalog *inventory.Snapshot) (bool, error) {
	list, err := r.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: r.ownSlices().String()})
	if err != nil {
		return false, err
	}
	open := sets.New[string]()
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			if !slices.ContainsFunc(d.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == v1alpha1.TaintWithheld }) {
				open.Insert(d.Name)
			}
		}
	}
	return len(free(catalog, open)) == len(catalog.Retiring), nil
}

func (r *retirer) addAllocated(ctx context.Context, held sets.Set[string]) error {
	return claims.EachClaim(ctx, r.Client.ResourceV1(), func(claim *resourceapi.ResourceClaim) {
		if allocation := claim.Status.Allocation; allocation != nil {
			for _, result := range allocation.Devices.Results {
				if result.Driver == r.Vendor.Driver && result.Pool == r.NodeName {
					held.Insert(result.Device)
				}
			}
		}
	})
}
