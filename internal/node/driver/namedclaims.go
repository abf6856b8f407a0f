package driver

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/loop"
)

// syncClaimWatches keeps a watch on each named claim that is prepared here, and on no
// other. Polling would be too slow: when such a claim is deallocated, Kerf must act
// before the claim's next pod starts.
func (l *leader) syncClaimWatches(ctx context.Context) {
	named, err := l.claims.NamedClaims()
	l.errorLog.Report(ctx, "Cannot tell which claims to follow", err)
	if err != nil {
		return
	}
	for uid, stop := range l.claimWatches {
		if !slices.ContainsFunc(named, func(claim journal.Claim) bool { return claim.UID == uid }) {
			stop()
			delete(l.claimWatches, uid)
		}
	}
	for _, claim := range named {
		if l.claimWatches[claim.UID] == nil {
			watchCtx, stop := context.WithCancel(ctx)
			l.claimWatches[claim.UID] = stop
			l.wg.Go(func() { l.watchClaim(watchCtx, claim) })
		}
	}
}

// watchClaim follows the allocation of one claim until ctx ends. Each resync of the
// informer tries again whatever has failed.
func (l *leader) watchClaim(ctx context.Context, claim journal.Claim) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("claim", claim.String()))
	var errorLog loop.ErrorLog
	handle := func(object any) {
		current := object.(*resourceapi.ResourceClaim)
		if current.UID != claim.UID {
			return
		}
		prepared, err := l.claims.FollowAllocation(ctx, l.options.Client.ResourceV1(), current)
		errorLog.Report(ctx, "Cannot follow a claim's allocation", err)
		if prepared {
			l.reporter.PrepareDone(current, err)
		}
		if prepared || current.Status.Allocation == nil {
			l.updateLeftovers(ctx)
		}
	}
	api := l.options.Client.ResourceV1().ResourceClaims(claim.Namespace)
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, claim.Name).String()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: loop.ListWatch(l.options.Client, api, byName),
		ObjectType:    &resourceapi.ResourceClaim{},
		ResyncPeriod:  2 * l.options.Interval,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }},
	})
	informer.RunWithContext(ctx)
}
