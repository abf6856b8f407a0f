package driver

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/health"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/load"
	"github.com/kerf-dra/kerf/internal/node/loop"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/node/recovery"
	"github.com/kerf-dra/kerf/internal/node/retire"
	"github.com/kerf-dra/kerf/internal/node/status"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

const (
	// firstDiscoveryWait is how long the kubelet is kept waiting for discovery, if the
	// cards of the last run are known.
	firstDiscoveryWait = time.Second
	// firstSyncWait is how long the start waits for a slow card, or for the API server.
	firstSyncWait = 3 * time.Second
	// schedulerIntervals is how many intervals the scheduler gets to see a taint.
	schedulerIntervals = 3
	// relistIntervals is how many intervals lie between two cluster-wide listings.
	relistIntervals = 12
)

// leader does the work that only one process on a node may do. Each loop has its own
// goroutine, and so has each card, so that none waits for another.
type leader struct {
	options  Options
	catalog  *inventory.Catalog
	claims   *claims.Manager
	state    *nodestate.Cache
	reporter *status.Reporter
	sampler  *load.Sampler

	monitor    *health.Monitor
	collector  *recovery.Collector
	retirer    *retire.Retirer
	publishing publish.Options
	askKubelet func(context.Context) (kubelet.Usage, error)

	discovery discoverySchedule
	// syncingCards has a lock for each card ID, held during the card's sync.
	syncingCards lock.Local
	// claimWatches has the function that ends the watch of each named claim.
	claimWatches map[types.UID]context.CancelFunc
	// leftoversMu keeps an older list of leftovers from replacing a newer.
	leftoversMu sync.Mutex
	errorLog    loop.ErrorLog
	wg          sync.WaitGroup
}

func (d *Driver) newLeader() *leader {
	options := d.options
	return &leader{
		options:  options,
		catalog:  d.catalog,
		claims:   d.claims,
		state:    d.state,
		reporter: d.reporter,
		sampler:  d.sampler,

		monitor:   health.NewMonitor(options.Backend, options.Host),
		collector: recovery.NewCollector(d.claims, d.catalog, options.Client.ResourceV1(), options.GracePeriod),
		retirer: retire.New(retire.Options{
			Client:           options.Client,
			Driver:           options.Vendor.Driver,
			NodeName:         options.NodeName,
			Catalog:          d.catalog,
			Backend:          options.Backend,
			Config:           options.Config,
			AllocatedDevices: d.claims.AllocatedDevices,
			SchedulerDelay:   schedulerIntervals * options.Interval,
			RelistInterval:   relistIntervals * options.Interval,
		}),
		publishing: publish.Options{
			Client:           options.Client,
			Events:           options.Events,
			Vendor:           options.Vendor,
			NodeName:         options.NodeName,
			Config:           options.Config,
			Catalog:          d.catalog.Snapshot,
			State:            d.state,
			Cordons:          d.cordons,
			CounterConsumers: d.claims.CounterConsumers,
			ReorderInterval:  options.ReorderInterval,
			RelistInterval:   relistIntervals * options.Interval,
		},
		askKubelet: func(ctx context.Context) (kubelet.Usage, error) { return kubelet.AskUsage(ctx, options.KubeletDir) },

		discovery:    discoverySchedule{interval: options.Interval},
		claimWatches: map[types.UID]context.CancelFunc{},
	}
}

// runWhenElected waits for the node's leader lock, and then leads until ctx ends.
// During a rolling update two processes serve the kubelet, but two slice controllers
// would undo each other's writes.
//
// It calls readyToServe, perhaps twice, when this process knows enough to serve the kubelet.
func (l *leader) runWhenElected(ctx context.Context, readyToServe func()) {
	locks := leaderLocks(l.options.Host)
	unlock, elected, _ := locks.TryLock(leaderLockName) // the loop below reports an error that lasts
	if !elected {
		klog.FromContext(ctx).Info("Serving the kubelet only, until this process can take over the node")
		readyToServe()
	}
	for !elected {
		if ctx.Err() != nil {
			return
		}
		unlock, elected = l.awaitLock(ctx, locks)
		// Until this process leads, it knows the cards only from the leader's file.
		l.catalog.Reload()
	}
	defer unlock()
	l.run(ctx, readyToServe)
}

// awaitLock waits for the leader lock for one interval.
func (l *leader) awaitLock(ctx context.Context, locks *lock.Shared) (unlock func(), locked bool) {
	interval, cancel := context.WithTimeout(ctx, l.options.Interval)
	defer cancel()
	unlock, err := locks.Lock(interval, leaderLockName)
	if err != nil && interval.Err() == nil {
		l.errorLog.Report(ctx, "Cannot take the node's lock", err)
		<-interval.Done()
	}
	return unlock, err == nil
}

// run starts up, and then runs the loops until ctx ends.
func (l *leader) run(ctx context.Context, readyToServe func()) {
	defer l.state.SetLeading(false)
	defer l.wg.Wait()

	// 1. Discover the cards. One that hangs holds up discovery, and must not keep
	// the kubelet from the cards that are known already.
	var stopWaiting <-chan time.Time
	if len(l.catalog.Snapshot().Cards) > 0 {
		stopWaiting = time.After(firstDiscoveryWait)
	}
	discovered := make(chan struct{})
	l.wg.Go(func() {
		defer close(discovered)
		withTimeout(ctx, loop.RoundTimeout, l.discover)
	})
	select {
	case <-discovered:
	case <-stopWaiting:
	}

	// 2. Adopt, before serving the kubelet or syncing a card. Otherwise the partitions
	// of a lost journal would look like someone else's.
	withTimeout(ctx, firstSyncWait, l.syncClaims)
	readyToServe()

	// 3. Sync the cards before publishing them, so that a restart lifts no taint.
	synced := l.syncCards(ctx)
	<-discovered
	select {
	case <-synced:
	case <-time.After(firstSyncWait):
	}

	// 4. Publish, and keep everything in sync.
	l.state.SetLeading(true)
	l.wg.Go(func() { publish.Run(ctx, l.publishing) })
	if l.options.LoadInterval > 0 {
		l.wg.Go(func() { l.sampler.Run(ctx) })
	}
	for _, round := range []func(context.Context){l.discover, l.syncClaims, l.retireDevices} {
		l.startLoop(ctx, func(ctx context.Context) { withTimeout(ctx, loop.RoundTimeout, round) })
	}
	// These two start goroutines that outlive the round, so they get no timeout.
	l.startLoop(ctx, l.syncClaimWatches)
	l.startLoop(ctx, func(ctx context.Context) { l.syncCards(ctx) })
}

func (l *leader) startLoop(ctx context.Context, round func(context.Context)) {
	l.wg.Go(func() { loop.Every(ctx, l.options.Interval, round) })
}

func withTimeout(ctx context.Context, timeout time.Duration, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	do(ctx)
}
