package driver

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/inventory"
	"github.com/kerf-dra/kerf/internal/packing"
	kerfslices "github.com/kerf-dra/kerf/internal/slices"
)

const (
	// resyncDelay is how long slices that someone deleted stay missing. The
	// kubelet deletes them all whenever it starts.
	resyncDelay = 3 * time.Second
	probeRetry  = 2 * time.Second

	countersDropped = "The API server drops shared counters, so only whole chips are served. " +
		"Enable the DRAPartitionableDevices feature gate on the API server and the scheduler, then restart Kerf."
)

// publisher keeps the node's pool in the API server.
type publisher struct {
	*Driver
	wholeOnly atomic.Bool
	// shown is what the controller was last given.
	shown view
	// announced has the bans that there has been an event for.
	announced map[string]bool
	log       problemLog

	// node has the shown cards, and order is how they were last given.
	node   *packing.Node
	order  poolOrder
	ranked ranked
	turn   int
	stored cache.Store
}

// view is all that the slices depend on.
type view struct {
	catalog   *inventory.Snapshot
	taints    kerfslices.Taints
	wholeOnly bool
}

func newPublisher(d *Driver) *publisher { return &publisher{Driver: d} }

// look updates the view. It reports whether that changed, and returns a channel
// that closes when it may have again.
func (p *publisher) look(ctx context.Context) (changed bool, stale <-chan struct{}) {
	found, stale := p.board.read()
	catalog := p.catalog.Snapshot()
	bans := p.bans(catalog, found)
	p.announce(ctx, bans)
	next := view{catalog: catalog, taints: taints(bans), wholeOnly: p.wholeOnly.Load()}
	changed = next.catalog != p.shown.catalog || next.wholeOnly != p.shown.wholeOnly || !reflect.DeepEqual(next.taints, p.shown.taints)
	if next.catalog != p.shown.catalog {
		p.node = packing.New(catalog.Cards)
	}
	p.shown = next
	return changed, stale
}

// announce tells of each ban when it begins and when it ends.
func (p *publisher) announce(ctx context.Context, bans []ban) {
	event := func(kind, reason, message string) {
		klog.FromContext(ctx).Info(message)
		p.Events.Event(NodeReference(p.NodeName), kind, reason, message)
	}
	standing := map[string]bool{}
	for _, b := range bans {
		if b.taint.Value == unchecked {
			continue
		}
		what := fmt.Sprintf("%s (%s=%s)", b.subject, b.taint.Key, b.taint.Value)
		if standing[what] = true; p.announced[what] {
			continue
		}
		reason := "DevicesWithheld"
		if b.unhealthy() {
			reason = "ChipUnhealthy"
		}
		event(corev1.EventTypeWarning, reason, fmt.Sprintf("Tainted %d devices of %s: %s", len(b.devices), what, b.message))
	}
	for what := range p.announced {
		if !standing[what] {
			event(corev1.EventTypeNormal, "TaintLifted", "Lifted the taint of "+what)
		}
	}
	p.announced = standing
}

func (p *publisher) resources() *resourceslice.DriverResources {
	build := kerfslices.Partitionable
	if p.shown.wholeOnly {
		build = kerfslices.Whole
	}
	pool := build(p.shown.catalog.Cards, p.shown.taints)
	if p.arrange(pool); len(pool) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{p.NodeName: {Slices: pool}}}
}

// run publishes until ctx ends.
func (p *publisher) run(ctx context.Context) {
	var err error
	if p.stored, err = p.watchStored(ctx); err != nil {
		return
	}
	var controller *resourceslice.Controller
	err = wait.PollUntilContextCancel(ctx, probeRetry, true, func(ctx context.Context) (started bool, err error) {
		if controller, err = p.start(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot publish ResourceSlices yet")
		}
		return err == nil, nil
	})
	if err != nil {
		return
	}
	defer controller.Stop()
	reorder := time.NewTicker(p.ReorderInterval)
	defer reorder.Stop()
	for {
		changed, stale := p.look(ctx)
		if changed {
			controller.Update(p.resources())
			reorder.Reset(p.ReorderInterval)
		}
		select {
		case <-stale:
		case <-reorder.C:
			changed, err := p.reorder()
			if p.log.report(ctx, "Cannot reorder the devices", err); changed {
				controller.Update(p.resources())
			}
		case <-ctx.Done():
			return
		}
	}
}

func (p *publisher) start(ctx context.Context) (*resourceslice.Controller, error) {
	if err := p.probe(ctx); err != nil {
		return nil, err
	}
	p.look(ctx)
	p.order = p.storedOrder() // so that a restart rewrites nothing
	return resourceslice.StartController(ctx, resourceslice.Options{
		DriverName:   p.Vendor.Driver,
		KubeClient:   p.Client,
		Owner:        &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.NodeName},
		Resources:    p.resources(),
		SyncDelay:    new(resyncDelay),
		ErrorHandler: p.handleError,
	})
}

// probe finds out, without storing anything, whether the API server keeps
// counters. One that does not would store the partitions as if none overlapped.
func (p *publisher) probe(ctx context.Context) error {
	slice := kerfslices.Probe(p.Vendor.Driver, p.NodeName)
	stored, err := p.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && len(stored.Spec.Devices[0].ConsumesCounters) == 0 {
		p.serveWholeOnly(ctx)
	}
	return err
}

func (p *publisher) handleError(ctx context.Context, err error, msg string) {
	klog.FromContext(ctx).Error(err, msg)
	// The gate was switched off after the probe.
	if dropped, ok := errors.AsType[*resourceslice.DroppedFieldsError](err); ok && slices.Contains(dropped.DisabledFeatures(), "DRAPartitionableDevices") {
		p.serveWholeOnly(ctx)
	}
}

func (p *publisher) serveWholeOnly(ctx context.Context) {
	if p.wholeOnly.Swap(true) {
		return
	}
	p.board.touch()
	klog.FromContext(ctx).Info(countersDropped)
	p.Events.Event(NodeReference(p.NodeName), corev1.EventTypeWarning, "PartitionableDevicesDisabled", countersDropped)
}

// NodeReference is for events. It has the name as its UID, as the kubelet's own events do, so
// that `kubectl describe node` shows the event.
func NodeReference(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}
