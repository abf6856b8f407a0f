package driver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/health"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
	"github.com/kerf-dra/kerf/internal/util/lock"
)

const (
	// roundTimeout bounds one round of any loop.
	roundTimeout = 45 * time.Second
	// firstLook is how long the start waits for a slow card, or the API server.
	firstLook = 3 * time.Second
	// firstDiscovery is how long the kubelet is kept waiting for a discovery
	// while the cards of the last run are known.
	firstDiscovery = time.Second
)

// leader is the work that only one process on a node may do. Each loop is on
// its own, and so is each card, so that none waits for another.
type leader struct {
	*Driver
	monitor   *health.Monitor
	collector *recovery.Collector
	retirer   *retirer
	log       problemLog

	sweeping  lock.Local
	discovery discoverySchedule
	// following has a way to end the watch of each named claim.
	following map[types.UID]context.CancelFunc
	// reviewing keeps an older list of leftovers from replacing a newer.
	reviewing sync.Mutex
	wg        sync.WaitGroup
}

func newLeader(d *Driver) *leader {
	return &leader{
		Driver:    d,
		monitor:   health.NewMonitor(d.Backend, d.Host),
		collector: recovery.NewCollector(d.claims, d.catalog, d.Client.ResourceV1(), d.GracePeriod),
		retirer:   &retirer{Driver: d},
		discovery: discoverySchedule{interval: d.Interval},
		following: map[types.UID]context.CancelFunc{},
	}
}

func (l *leader) run(ctx context.Context, ready func()) {
	defer l.leading.Store(false)
	defer l.wg.Wait()
	// A card that hangs holds up discovery, and must not keep the kubelet from
	// the cards that are known already.
	var impatient <-chan time.Time
	if len(l.catalog.Snapshot().Cards) > 0 {
		impatient = time.After(firstDiscovery)
	}
	discovered := make(chan struct{})
	l.wg.Go(func() {
		defer close(discovered)
		within(ctx, roundTimeout, l.discover)
	})
	select {
	case <-discovered:
	case <-impatient:
	}
	// Adoption comes before anything is served or swept, or the partitions
	// of a lost journal would look like someone else's.
	within(ctx, firstLook, l.audit)
	ready()
	// Slices come after a first look, so that a restart does not lift taints.
	swept := l.sweep(ctx)
	<-discovered
	select {
	case <-swept:
	case <-time.After(firstLook):
	}
	l.leading.Store(true)
	l.board.touch()
	l.wg.Go(func() { newPublisher(l.Driver).run(ctx) })

	for _, loop := range []func(context.Context){l.discover, l.audit, l.retire} {
		l.wg.Go(func() { l.every(ctx, func() { within(ctx, roundTimeout, loop) }) })
	}
	l.wg.Go(func() { l.every(ctx, func() { l.followNamedClaims(ctx) }) })
	l.every(ctx, func() { l.sweep(ctx) })
}

func within(ctx context.Context, timeout time.Duration, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	do(ctx)
}

func (l *leader) every(ctx context.Context, do func()) {
	_ = wait.PollUntilContextCancel(ctx, l.Interval, false, func(context.Context) (bool, error) { // ends only with ctx
		do()
		return false, nil
	})
}

// discover looks for cards that have come, gone or changed: at once if the
// configuration has changed; if the vendor's driver has come back, since it may
// be another now; or if a card has, since a worker that started meanwhile would
// never find it.
func (l *leader) discover(ctx context.Context) {
	began, before, config := time.Now(), l.catalog.Snapshot(), l.Config()
	changed := config != l.discovery.config || l.board.movedSince(l.discovery.last)
	if !changed && !l.discovery.due(began) {
		return
	}
	err := l.catalog.Refresh(ctx, l.Backend, *config)
	l.log.report(ctx, "Cannot discover the cards", err)
	after := l.catalog.Snapshot()
	found, _ := l.board.read()
	unsettled := slices.ContainsFunc(after.Cards, func(card device.Card) bool {
		// On some drivers a card shows its partitions only once it is in its pinned mode.
		awaitsMode := len(card.Devices) == 0 && card.PinnedMode != device.NoMode
		return awaitsMode || found.conditions[card.ID].absent()
	})
	allWell := err == nil && len(after.Cards) > 0 && len(after.Problems) == after.Misconfigured && !unsettled
	l.discovery.note(began, config, changed, allWell)
	if after != before {
		logInventory(klog.FromContext(ctx), after.Inventory)
		for _, problem := range after.Problems {
			if !slices.Contains(before.Problems, problem) {
				l.Events.Event(NodeReference(l.NodeName), corev1.EventTypeWarning, "CardProblem", problem+" (a card that was published keeps its devices meanwhile)")
			}
		}
		l.board.touch()
	}
}

// audit compares the journal with what the kubelet and the API server know.
func (l *leader) audit(ctx context.Context) {
	l.log.report(ctx, "Cannot adopt from the CDI files", l.claims.AdoptFromCDIFiles(ctx))
	usage, err := kubelet.AskUsage(ctx, l.KubeletDir)
	if l.log.report(ctx, "Cannot ask the kubelet", err); err != nil {
		l.collector.ResetGracePeriods()
		return
	}
	l.board.setUsage(usage)
	l.log.report(ctx, "Cannot adopt from the kubelet", recovery.AdoptRunning(ctx, l.claims, l.Client.ResourceV1(), usage))
	l.log.report(ctx, "Cannot collect claims", l.collector.Collect(ctx, usage))
	l.reviewLeftovers(ctx)
}

func (l *leader) reviewLeftovers(ctx context.Context) {
	l.reviewing.Lock()
	defer l.reviewing.Unlock()
	leftovers, err := l.collector.Leftovers()
	if l.log.report(ctx, "Cannot tell which devices are left over", err); err == nil {
		l.board.setLeftovers(leftovers)
	}
}

func (l *leader) retire(ctx context.Context) {
	l.log.report(ctx, "Cannot retire devices", l.retirer.round(ctx))
}

// sweep starts a look at each card that is not being looked at already. The
// channel closes when all have ended.
func (l *leader) sweep(ctx context.Context) <-chan struct{} {
	var looks sync.WaitGroup
	cards := l.catalog.Snapshot().Cards
	for i, card := range cards {
		if unlock, ok := l.sweeping.TryLock(card.ID); ok {
			looks.Go(func() {
				defer unlock()
				// Staggered, so that one worker can serve all the cards.
				if !l.Vendor.ThreadSafe && l.board.knows(card.ID) {
					time.Sleep(l.Interval * time.Duration(i) / time.Duration(2*len(cards)))
				}
				within(ctx, roundTimeout, func(ctx context.Context) { l.look(ctx, card) })
			})
		}
	}
	done := make(chan struct{})
	l.wg.Go(func() {
		looks.Wait()
		close(done)
	})
	return done
}

func (l *leader) look(ctx context.Context, card device.Card) {
	reconcile := l.claims.Reconcile
	if l.mayBeShared(card) {
		reconcile = l.claims.ReconcileRecords
	}
	var c condition
	// One failed call is no reason to taint a card.
	for range 2 {
		c = condition{}
		var health device.Health
		health, c.checkErr = l.monitor.Check(ctx, card, *l.Config())
		c.faults, c.linkFaults = health.Faults, health.LinkFaults
		l.noteIncidents(ctx, health.Incidents)
		if c.checkErr == nil {
			c.State, c.reconcileErr = reconcile(ctx, card)
		}
		if err := c.err(); err == nil || device.KindOf(err) != device.Transient {
			break
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if errors.Is(c.reconcileErr, journal.ErrNewerAlive) {
		c.State, c.reconcileErr = l.board.condition(card.ID).State, nil
	}
	l.board.setCondition(card.ID, c)
}

// mayBeShared reports whether a device plugin serves the card, or might. A switch
// of mode or a trial would take the chip from that plugin's pods.
func (l *leader) mayBeShared(card device.Card) bool {
	found, _ := l.board.read()
	for chip := range found.usage.PluginChips(l.Vendor, l.catalog.Snapshot().Cards) {
		if card.HasChip(chip) {
			return true
		}
	}
	return !found.usageKnown
}
