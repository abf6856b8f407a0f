package publish

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/event"
)

// featureGate is a feature of the API server without which it drops part of each slice.
type featureGate struct {
	name string
	// eventReason and consequence are for the event that says that the gate is off.
	eventReason, consequence string
	off                      atomic.Bool
}

func newCountersGate() *featureGate {
	return &featureGate{
		name: "DRAPartitionableDevices", eventReason: "PartitionableDevicesDisabled",
		consequence: "The API server drops shared counters, so only whole chips are served.",
	}
}

func newTaintsGate() *featureGate {
	return &featureGate{
		name: "DRADeviceTaints", eventReason: "DeviceTaintsDisabled",
		consequence: "The API server drops device taints, so Kerf leaves devices out of its slices instead, and cordons have no effect.",
	}
}

func newSharesGate() *featureGate {
	return &featureGate{
		name: "DRAConsumableCapacity", eventReason: "ConsumableCapacityDisabled",
		consequence: "The API server drops consumable capacity, so no shares are served.",
	}
}

// probeGates finds out by a dry run which features the API server has, and reports whether
// it got an answer. Without them, the API server would store the partitions as if none
// overlapped, a faulty chip as if it were healthy, and a twin as if it were exclusive.
func (p *publisher) probeGates(ctx context.Context) (answered bool) {
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	stored, err := p.Client.ResourceV1().ResourceSlices().Create(ctx, Probe(p.Vendor.Driver, p.NodeName), dryRun)
	p.errorLog.Report(ctx, "Cannot publish ResourceSlices yet", err)
	if err != nil {
		return false
	}
	probe := stored.Spec.Devices[0]
	if len(probe.ConsumesCounters) == 0 {
		p.markGateOff(ctx, p.countersGate)
	}
	if len(probe.Taints) == 0 {
		p.markGateOff(ctx, p.taintsGate)
	}
	if probe.AllowMultipleAllocations == nil && len(twinNames(p.Catalog().Cards)) > 0 {
		p.markGateOff(ctx, p.sharesGate)
	}
	return true
}

// handleKeeperError logs an error, and notices a gate that was switched off after the probe.
func (p *publisher) handleKeeperError(ctx context.Context, err error, msg string) {
	klog.FromContext(ctx).Error(err, msg)
	dropped, ok := errors.AsType[*resourceslice.DroppedFieldsError](err)
	if !ok {
		return
	}
	for _, gate := range []*featureGate{p.countersGate, p.taintsGate, p.sharesGate} {
		if slices.Contains(dropped.DisabledFeatures(), gate.name) {
			p.markGateOff(ctx, gate)
		}
	}
}

// markGateOff makes the publisher do without a gate from now on, and says so once.
func (p *publisher) markGateOff(ctx context.Context, gate *featureGate) {
	if alreadyOff := gate.off.Swap(true); alreadyOff {
		return
	}
	p.State.Notify()
	message := gate.consequence + " Enable the " + gate.name + " feature gate on the API server and the scheduler, then restart Kerf."
	klog.FromContext(ctx).Info(message)
	p.Events.Event(event.NodeReference(p.NodeName), corev1.EventTypeWarning, gate.eventReason, message)
}
