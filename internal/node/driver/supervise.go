package driver

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/event"
	"github.com/kerf-dra/kerf/internal/node/loop"
)

// RunAll runs the drivers of all vendors until ctx ends. A driver that fails is
// started again, with back-off, for as long as another has hardware to serve.
// Otherwise RunAll returns the failure.
func RunAll(ctx context.Context, drivers []*Driver) error {
	vendors := make([]*supervised, len(drivers))
	for i, d := range drivers {
		vendors[i] = &supervised{run: d.Run, present: d.vendorPresent, delay: loop.Backoff(d.options.Interval), report: d.reportFailure}
	}
	return supervise(ctx, vendors)
}

func (d *Driver) reportFailure(ctx context.Context, err error) {
	klog.FromContext(ctx).Error(err, "Cannot serve a vendor; the others are served meanwhile", "driver", d.options.Vendor.Driver)
	d.options.Events.Eventf(event.NodeReference(d.options.NodeName), corev1.EventTypeWarning, "DriverFailed",
		"Kerf cannot serve %s, and keeps trying: %v", d.options.Vendor.Driver, err)
}

// supervised is one vendor's driver, as supervise needs it.
type supervised struct {
	run     func(context.Context) error
	present func() bool
	delay   func() time.Duration
	report  func(context.Context, error)
	// down is set between a failure and the next start.
	down atomic.Bool
}

func (s *supervised) serving() bool { return !s.down.Load() && s.present() }

func supervise(ctx context.Context, vendors []*supervised) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, vendor := range vendors {
		group.Go(func() error {
			for {
				err := vendor.run(ctx)
				vendor.down.Store(true)
				if err == nil || !slices.ContainsFunc(vendors, (*supervised).serving) {
					return err
				}
				vendor.report(ctx, err)
				select {
				case <-time.After(vendor.delay()):
					vendor.down.Store(false)
				case <-ctx.Done():
					return nil
				}
			}
		})
	}
	return group.Wait()
}
