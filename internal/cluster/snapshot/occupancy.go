package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/kerfapi"
)

// occupancyFills reports whether the occupancy can stand in for the objects of a gap. The occupancy does not say which
// pods and claims are the user's own, so those must be readable.
func (g Gap) occupancyFills() bool {
	switch g.Resource {
	case Nodes, TaintRules:
		return true
	case Claims, Pods, Budgets:
		return g.Except != ""
	}
	return false
}

// UnfilledGaps returns the gaps for which the snapshot's occupancy does not stand in. They bear on what is free and on why
// a pod waits. A command that names or evicts the pods of other namespaces must go by Gaps.
func (s *Snapshot) UnfilledGaps() Gaps {
	if !complete(s.Occupancies) {
		return s.Gaps
	}
	return slices.DeleteFunc(slices.Clone(s.Gaps), Gap.occupancyFills)
}

// Fills reports whether the snapshot's occupancy stands in for a resource.
func (s *Snapshot) Fills(resource Resource) bool {
	return s.Gaps.Has(resource) && !s.UnfilledGaps().Has(resource)
}

// complete reports whether the shards describe the whole cluster. They do not while the controller raises their number.
func complete(shards []*v1alpha1.Occupancy) bool {
	return len(shards) > 0 && !slices.ContainsFunc(shards, func(shard *v1alpha1.Occupancy) bool { return shard.Shards != len(shards) })
}

// ReadOccupancy adds the occupancy that kerf-controller publishes, if the snapshot has gaps that the occupancy fills.
// The error says why there is none that can be trusted. The snapshot is then as it was.
func (s *Snapshot) ReadOccupancy(ctx context.Context, client kubernetes.Interface, now time.Time) error {
	if !slices.ContainsFunc(s.Gaps, Gap.occupancyFills) {
		return nil
	}
	shards, err := listOccupancies(ctx, client)
	switch {
	case apierrors.IsNotFound(err):
		return errors.New("kerf-controller does not publish it in this cluster; " +
			"have an operator check that Kerf's chart is up to date, and has controller.occupancy.enabled")
	case apierrors.IsForbidden(err):
		return errors.New("you may not list occupancies.kerf.dev; " +
			"have an operator check that Kerf's chart is up to date, and that its tenants.groups has one of your groups")
	case err != nil:
		return err
	case !complete(shards):
		return errors.New("kerf-controller has not published all of it yet; if that lasts, have the controller checked")
	}
	held, err := leaseIsHeld(ctx, client, shards[0].Lease, now)
	if err != nil {
		return fmt.Errorf("whether kerf-controller runs cannot be told: %w", err)
	}
	if !held {
		return errors.New("it may be out of date, since kerf-controller does not renew its Lease; " +
			"have the controller checked, unless this machine's clock is wrong")
	}
	s.Occupancies = shards
	return nil
}

func listOccupancies(ctx context.Context, client kubernetes.Interface) (shards []*v1alpha1.Occupancy, err error) {
	list, err := kerfapi.Read[v1alpha1.OccupancyList](ctx, kerfapi.Get(client.CoreV1().RESTClient(), string(Occupancies)))
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		shards = append(shards, Trim(&list.Items[i]).(*v1alpha1.Occupancy))
	}
	return shards, nil
}
