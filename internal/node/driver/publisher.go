package driver

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/publish"
)

const (
	// restoreDelay is how long slices that someone deleted stay missing. The
	// kubelet deletes them all whenever it starts.
	restoreDelay = 3 * time.Second
	// apiRetry is the first wait after the API server has failed to answer.
	apiRetry = time.Second
)

// gate is a feature of the API server without which it drops part of each slice.
type gate struct {
	name, reason, consequence string
	off                       atomic.Bool
}

// publisher keeps the node's pool in the API server.
type publisher struct {
	*Driver
	keeper           *publish.Keeper
	counters, taints gate
	// shown is what the keeper was last given.
	shown     view
	announcer announcer
	log       problemLog

	// cordonsDue is the earliest time to read the cordons again for the same devices.
	cordonsDue    time.Time
	cordonsUnread bool

	// node has the shown cards, and order is how they were last given.
	node   *packing.Node
	order  poolOrder
	ranked ranked
	turn   int
}

// view is all that the slices depend on.
type view struct {
	catalog   *inventory.Snapshot
	taints    publish.Taints
	wholeOnly bool
	// omitted is nil unless the API server drops taints.
	omitted sets.Set[string]
}

func newPublisher(d *Driver) *publisher {
	return &publisher{
		Driver:    d,
		announcer: announcer{events: d.Events, node: d.NodeName},
		counters: gate{name: "DRAPartitionableDevices", reason: "PartitionableDevicesDisabled",
			consequence: "The API server drops shared counters, so only whole chips are served."},
		taints: gate{name: "DRADeviceTaints", reason: "DeviceTaintsDisabled",
			consequence: "The API server drops device taints, so Kerf leaves devices out of its slices instead, and cordons have no effect."},
	}
}

// look updates the view. It reports whether that changed, and returns a channel
// that closes when it may have again.
func (p *publisher) look(ctx context.Context) (changed bool, stale <-chan struct{}) {
	found, stale := p.board.read()
	catalog := p.catalog.Snapshot()
	found.cordonGaps = p.findCordonGaps(ctx, catalog, found)
	bans := p.bans(catalog, found)
	p.announcer.announce(ctx, bans, time.Now())
	next := view{catalog: catalog, taints: taints(bans), wholeOnly: p.counters.off.Load()}
	if p.taints.off.Load() {
		p.omitting.Store(true)
		next.omitted = publish.Omissions(catalog.Cards, next.taints, p.allocated(ctx, found))
	}
	changed = next.catalog != p.shown.catalog || next.wholeOnly != p.shown.wholeOnly ||
		!reflect.DeepEqual(next.taints, p.shown.taints) || !reflect.DeepEqual(next.omitted, p.shown.omitted)
	if next.catalog != p.shown.catalog {
		p.node = packing.New(catalog.Cards)
	}
	p.shown = next
	return changed, stale
}

// allocated returns the devices that the node knows the scheduler to count as taken.
func (p *publisher) allocated(ctx context.Context, found findings) sets.Set[string] {
	taken, err := p.claims.CounterConsumers()
	p.log.report(ctx, "Cannot tell which devices claims have", err)
	for _, leftover := range found.leftovers {
		taken.Delete(leftover.Partition.DeviceName)
	}
	return taken
}

func (p *publisher) pool() []resourceslice.Slice {
	build := publish.Partitionable
	if p.shown.wholeOnly {
		build = publish.Whole
	}
	var pool []resourceslice.Slice
	if p.shown.omitted == nil {
		pool = build(p.shown.catalog.Cards, p.shown.taints)
	} else {
		pool = publish.Omit(build(p.shown.catalog.Cards, nil), p.shown.omitted)
	}
	p.arrange(pool)
	return pool
}

// run publishes until ctx ends.
func (p *publisher) run(ctx context.Context) {
	var err error
	p.keeper, err = publish.NewKeeper(ctx, publish.KeeperOptions{
		Client: p.Client, Driver: p.Vendor.Driver, Node: p.NodeName,
		RestoreDelay: restoreDelay, RetryInterval: apiRetry, OnError: p.handleError,
	})
	if err != nil || p.probeGates(ctx) != nil {
		return // both fail only when ctx ends
	}
	p.look(ctx)
	p.order = p.keeper.Stored() // so that a restart rewrites nothing
	first := p.pool()
	var keeping sync.WaitGroup
	defer keeping.Wait()
	keeping.Go(func() { p.keeper.Run(ctx, first) })

	reorder := time.NewTicker(p.ReorderInterval)
	defer reorder.Stop()
	for {
		changed, stale := p.look(ctx)
		if changed {
			p.keeper.Update(p.pool())
			reorder.Reset(p.ReorderInterval)
		}
		select {
		case <-stale:
		case <-reorder.C:
			changed, err := p.reorder()
			if p.log.report(ctx, "Cannot reorder the devices", err); changed {
				p.keeper.Update(p.pool())
			}
		case <-ctx.Done():
			return
		}
	}
}

// probeGates finds out, without storing anything, whether the API server keeps
// counters and taints. One that does not would store the partitions as if none
// overlapped, and a faulty chip as if it were sound.
func (p *publisher) probeGates(ctx context.Context) error {
	backoff := wait.Backoff{Duration: apiRetry, Factor: 2, Steps: 4}
	return backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) {
		slice := publish.Probe(p.Vendor.Driver, p.NodeName)
		stored, err := p.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if p.log.report(ctx, "Cannot publish ResourceSlices yet", err); err != nil {
			return false, nil
		}
		if len(stored.Spec.Devices[0].ConsumesCounters) == 0 {
			p.doWithout(ctx, &p.counters)
		}
		if len(stored.Spec.Devices[0].Taints) == 0 {
			p.doWithout(ctx, &p.taints)
		}
		return true, nil
	})
}

func (p *publisher) handleError(ctx context.Context, err error, msg string) {
	klog.FromContext(ctx).Error(err, msg)
	// A gate was switched off after the probe.
	if dropped, ok := errors.AsType[*resourceslice.DroppedFieldsError](err); ok {
		for _, g := range []*gate{&p.counters, &p.taints} {
			if slices.Contains(dropped.DisabledFeatures(), g.name) {
				p.doWithout(ctx, g)
			}
		}
	}
}

func (p *publisher) doWithout(ctx context.Context, g *gate) {
	if g.off.Swap(true) {
		return
	}
	p.board.touch()
	message := g.consequence + " Enable the " + g.name + " feature gate on the API server and the scheduler, then restart Kerf."
	klog.FromContext(ctx).Info(message)
	p.Events.Event(NodeReference(p.NodeName), corev1.EventTypeWarning, g.reason, message)
}
