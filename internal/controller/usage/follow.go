package usage

import (
	"context"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// pageSize is how many claims are listed at once.
	pageSize = 1000
	// backlog is how many events can wait, each with its time, while the totals are being stored.
	backlog = 10000
	// rewatchInterval is the least time between the starts of two watches.
	rewatchInterval = time.Second
	// lastStoreTimeout bounds the write with which the controller ends.
	lastStoreTimeout = 3 * time.Second
)

// listing is the allocated claims at one moment.
type listing struct {
	claims  []claimState
	version string
	at      time.Time
}

// claimEvent is a change of a claim, a bookmark without a claim, or the error that has ended the watch.
type claimEvent struct {
	claim   *claimState
	version string
	at      time.Time
	err     error
}

// follow accounts from the stored totals on, until the context ends or anything fails.
//
// It has a watch of its own, since an informer hides when it has missed events, and where in the stream its handlers are.
func (j *job) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	record, err := j.load(ctx)
	if err != nil {
		return err
	}
	present, err := j.list(ctx)
	if err != nil {
		return fmt.Errorf("list claims: %w", err)
	}
	events := make(chan claimEvent, backlog)
	go j.watch(ctx, present.version, events)
	l, err := j.resume(ctx, record, present)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(storeInterval)
	defer ticker.Stop()
	for err == nil {
		select {
		case event := <-events:
			err = l.observe(ctx, event)
		case <-ticker.C:
			if err = l.drain(ctx, events); err == nil {
				err = l.storeIfDue(ctx, now())
			}
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStoreTimeout)
			defer cancel()
			if err := l.drain(last, events); err != nil {
				return err
			}
			return l.store(last, now())
		}
	}
	return err
}

// drain observes the events that wait, since they have happened before the time up to which the totals are about to be stored.
func (l *ledger) drain(ctx context.Context, events <-chan claimEvent) error {
	for range len(events) {
		if err := l.observe(ctx, <-events); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) list(ctx context.Context) (listing, error) {
	var present listing
	for next := ""; ; {
		var page resourceapi.ResourceClaimList
		if err := j.api.List(ctx, &page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return listing{}, err
		}
		if next == "" {
			present.version, present.at = page.ResourceVersion, now()
		}
		for i := range page.Items {
			if claim := j.charges.stateOf(&page.Items[i], false); claim.allocated() {
				present.claims = append(present.claims, *claim)
			}
		}
		if next = page.Continue; next == "" {
			return present, nil
		}
	}
}

// watch sends the claims' events with the times of their arrival. It ends with the context, or after it has sent an error.
func (j *job) watch(ctx context.Context, version string, events chan<- claimEvent) {
	send := func(event claimEvent) bool {
		select {
		case events <- event:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	// The API server ends each watch after a while.
	err := wait.PollUntilContextCancel(ctx, rewatchInterval, true, func(ctx context.Context) (bool, error) {
		return false, watchOnce(ctx, j.api, &resourceapi.ResourceClaimList{}, metav1.ListOptions{ResourceVersion: version},
			func(kind watch.EventType, object client.Object) bool {
				version = object.GetResourceVersion()
				event := claimEvent{version: version, at: now()}
				if kind != watch.Bookmark {
					event.claim = j.charges.stateOf(object.(*resourceapi.ResourceClaim), kind == watch.Deleted)
				}
				return send(event)
			})
	})
	if ctx.Err() == nil {
		send(claimEvent{err: fmt.Errorf("watch claims: %w", err)})
	}
}

// watchOnce passes on events and bookmarks, until the watch ends or each returns false.
func watchOnce(ctx context.Context, api client.WithWatch, kind client.ObjectList, options metav1.ListOptions,
	each func(watch.EventType, client.Object) bool,
) error {
	options.AllowWatchBookmarks = true
	watcher, err := api.Watch(ctx, kind, &client.ListOptions{Raw: &options})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		if !each(event.Type, event.Object.(client.Object)) {
			break
		}
	}
	return ctx.Err()
}
