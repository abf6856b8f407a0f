// Package status writes the status of each allocated device into its ResourceClaim:
// whether the device is ready, and what the hardware calls it.
package status

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/event"
	"github.com/kerf-dra/kerf/internal/node/loop"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
)

const (
	workers = 4
	// Identifying a device takes the hardware's time, and a burst of Prepares needs
	// that more. So a claim's status waits until no Prepare has ended for quietPeriod,
	// but no longer than maxDelay.
	quietPeriod = 300 * time.Millisecond
	maxDelay    = 3 * time.Second
	// maxRetryIntervals is the longest wait between two tries, in units of Options.Interval.
	maxRetryIntervals = 12
)

// Options are what a Reporter needs.
type Options struct {
	Client           kubernetes.Interface
	Events           record.EventRecorder
	Driver, NodeName string
	// State returns the current state of the node.
	State func() nodestate.Snapshot
	// Prepared returns the journal's records of prepared devices.
	Prepared func() ([]journal.Record, error)
	// Identify asks the hardware what it calls a partition.
	Identify func(context.Context, device.Partition) (v1alpha1.Identity, error)
	// Interval is the time between two searches for changes, and the first wait after a failure.
	Interval time.Duration
}

// Reporter writes the status of claims in the background, so that Prepare never waits
// for the API server. The leader reports the devices in the journal, and every
// process reports its own failed Prepares.
type Reporter struct {
	options Options

	mu sync.Mutex
	// queue is nil unless Run is running.
	queue       claimQueue
	claims      map[journal.Claim]*trackedClaim
	lastPrepare time.Time
}

type claimQueue = workqueue.TypedRateLimitingInterface[journal.Claim]

// trackedClaim is what the Reporter remembers of a claim. Each Prepare replaces it
// whole, so a write that was under way cannot pass for the new allocation's.
type trackedClaim struct {
	// preparedAt is when this process last answered a Prepare for the claim, if it has.
	preparedAt time.Time
	// prepareErr is that Prepare's error, until the claim's status shows it.
	prepareErr error
	// queued is the desired status for which the claim was last queued.
	queued claimStatus
	// written is what the API server has.
	written claimStatus
}

// NewReporter returns a Reporter that does nothing until Run is called.
func NewReporter(options Options) *Reporter {
	return &Reporter{options: options, claims: map[journal.Claim]*trackedClaim{}}
}

// PrepareDone queues a claim after a Prepare. It does not block.
func (r *Reporter) PrepareDone(claim *resourceapi.ResourceClaim, err error) {
	key := journal.Claim{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name}
	if err != nil {
		r.options.Events.Event(event.ClaimReference(key), corev1.EventTypeWarning, v1alpha1.ReasonPrepareFailed, err.Error())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastPrepare = time.Now()
	// This forgets what was written: a claim that was allocated anew has lost its status.
	r.claims[key] = &trackedClaim{preparedAt: r.lastPrepare, prepareErr: err}
	if r.queue != nil {
		r.queue.Add(key)
	}
}

// Device is a prepared device whose identity is known.
type Device struct {
	Record   journal.Record
	Identity v1alpha1.Identity
}

// Devices returns the devices whose identity has been written to their claims.
func (r *Reporter) Devices() (devices []Device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, claim := range r.claims {
		for _, status := range claim.written {
			if status.identity != nil {
				devices = append(devices, Device{Record: status.record, Identity: *status.identity})
			}
		}
	}
	return devices
}

// Run reports until ctx ends. It may be called again after that.
func (r *Reporter) Run(ctx context.Context) {
	interval := r.options.Interval
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[journal.Claim](interval, maxRetryIntervals*interval)
	queue := workqueue.NewTypedRateLimitingQueue(backoff)
	r.setQueue(queue)
	defer r.setQueue(nil)

	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { r.work(ctx, queue) })
	}
	var errorLog loop.ErrorLog
	loop.Every(ctx, interval, func(ctx context.Context) {
		errorLog.Report(ctx, "Cannot report the status of claims", r.queueChanged(queue))
	})
	queue.ShutDown()
	wg.Wait()
}

// setQueue replaces the queue, and gives a new one the claims that are tracked already.
func (r *Reporter) setQueue(queue claimQueue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = queue
	if queue != nil {
		for key := range r.claims {
			queue.Add(key)
		}
	}
}

// queueChanged queues each claim whose desired status has changed, and each that is
// no longer prepared. On an idle node it queues nothing.
func (r *Reporter) queueChanged(queue claimQueue) error {
	desired, err := r.desiredStatuses()
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range desired {
		if r.claims[key] == nil {
			r.claims[key] = &trackedClaim{}
		}
	}
	for key, claim := range r.claims {
		released := desired[key] == nil && claim.prepareErr == nil
		if released || !reflect.DeepEqual(desired[key], claim.queued) {
			claim.queued = desired[key]
			queue.Add(key)
		}
	}
	return nil
}

// work takes claims from the queue until it is shut down.
func (r *Reporter) work(ctx context.Context, queue claimQueue) {
	for {
		key, shutDown := queue.Get()
		if shutDown {
			return
		}
		r.process(ctx, queue, key)
		queue.Done(key)
	}
}

func (r *Reporter) process(ctx context.Context, queue claimQueue, key journal.Claim) {
	if delay := r.burstDelay(key); delay > 0 {
		queue.AddAfter(key, delay)
		return
	}
	err := r.syncClaim(ctx, key)
	if err == nil {
		queue.Forget(key)
		return
	}
	if queue.NumRequeues(key) == 0 && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot report the status of a claim yet", "claim", key.String())
	}
	queue.AddRateLimited(key)
}

// burstDelay returns how much longer a claim must wait for a burst of Prepares to end.
func (r *Reporter) burstDelay(key journal.Claim) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	claim := r.claims[key]
	if claim == nil {
		return 0
	}
	return min(quietPeriod-time.Since(r.lastPrepare), maxDelay-time.Since(claim.preparedAt))
}

// syncClaim writes a claim's desired status, unless that is what was written last.
func (r *Reporter) syncClaim(ctx context.Context, key journal.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, loop.RoundTimeout)
	defer cancel()
	claim, before := r.lookUp(key)
	if claim == nil {
		return nil
	}
	desired, err := r.desiredStatus(key, before.prepareErr)
	if err != nil {
		return err
	}
	if desired == nil {
		r.forget(key, claim)
		return nil
	}
	// A device that cannot be identified is still reported, and tried again later.
	identifyErr := r.addIdentities(ctx, desired, before.written)
	if reflect.DeepEqual(desired, before.written) {
		return identifyErr
	}
	writeErr := r.write(ctx, key, desired, before.preparedAt)
	if writeErr == nil {
		r.mu.Lock()
		claim.written, claim.prepareErr = desired, nil
		// What was written need not be what was queued, so the next interval must compare again.
		claim.queued = nil
		r.mu.Unlock()
	}
	return cmp.Or(writeErr, identifyErr)
}

// lookUp returns a tracked claim, or nil, and a copy that may be read without the mutex.
func (r *Reporter) lookUp(key journal.Claim) (*trackedClaim, trackedClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if claim := r.claims[key]; claim != nil {
		return claim, *claim
	}
	return nil, trackedClaim{}
}

// forget stops tracking a claim, unless it has been prepared again meanwhile.
func (r *Reporter) forget(key journal.Claim, claim *trackedClaim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claims[key] == claim {
		delete(r.claims, key)
	}
}
