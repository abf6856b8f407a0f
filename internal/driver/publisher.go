package driver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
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
	Options
	changed chan struct{}

	mu        sync.Mutex
	cards     []device.Card
	wholeOnly bool
}

func newPublisher(options Options) *publisher {
	return &publisher{Options: options, changed: make(chan struct{}, 1)}
}

func (p *publisher) set(cards []device.Card) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cards = cards
	p.wake()
}

func (p *publisher) wake() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *publisher) resources() *resourceslice.DriverResources {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cards) == 0 {
		return &resourceslice.DriverResources{}
	}
	build := kerfslices.Partitionable
	if p.wholeOnly {
		build = kerfslices.Whole
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{p.NodeName: {Slices: build(p.cards)}}}
}

// run publishes until ctx ends.
func (p *publisher) run(ctx context.Context) {
	var controller *resourceslice.Controller
	err := wait.PollUntilContextCancel(ctx, probeRetry, true, func(ctx context.Context) (started bool, err error) {
		if controller, err = p.start(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot publish ResourceSlices yet")
		}
		return err == nil, nil
	})
	if err != nil {
		return
	}
	defer controller.Stop()
	for {
		select {
		case <-p.changed:
			controller.Update(p.resources())
		case <-ctx.Done():
			return
		}
	}
}

func (p *publisher) start(ctx context.Context) (*resourceslice.Controller, error) {
	if err := p.probe(ctx); err != nil {
		return nil, err
	}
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
	chip := device.Chip{Name: "probe", Counters: device.Counters{device.Memory: 1}}
	pool := kerfslices.Partitionable([]device.Card{{Chips: []device.Chip{chip}}})
	slice := kerfslices.Objects(p.Vendor.Driver, p.NodeName, pool)[0]
	slice.ObjectMeta = metav1.ObjectMeta{GenerateName: "kerf-probe-"}
	stored, err := p.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && len(stored.Spec.SharedCounters) == 0 {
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wholeOnly {
		return
	}
	p.wholeOnly = true
	p.wake()
	klog.FromContext(ctx).Info(countersDropped)
	p.Events.Event(nodeReference(p.NodeName), corev1.EventTypeWarning, "PartitionableDevicesDisabled", countersDropped)
}

// nodeReference has the name as its UID, as the kubelet's own events do, so
// that `kubectl describe node` shows the event.
func nodeReference(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}
