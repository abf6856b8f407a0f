package daemon

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/loop"
)

// RunUntilCleanedUp calls cleanUp until it succeeds. Cleaning up fails while claims are
// prepared, or while an agent blocks a switch of mode. So between the attempts the
// node is served as usual, until its drivers have no device left.
func RunUntilCleanedUp(ctx context.Context, options Options, cleanUp func(context.Context) error) error {
	interval := options.Driver.Interval
	nextDelay := loop.Backoff(4 * interval)
	for ctx.Err() == nil {
		err := cleanUp(ctx)
		if err == nil {
			return nil
		}
		klog.FromContext(ctx).Error(err, "Cannot clean up yet; serving the node meanwhile")
		delay := nextDelay()
		err = withDrivers(ctx, options, func(ctx context.Context, drivers []*driver.Driver) error {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			go func() {
				defer stop()
				awaitRelease(ctx, drivers, delay, interval)
			}()
			return driver.RunAll(ctx, drivers)
		})
		if err != nil {
			return err
		}
	}
	return errors.New("interrupted before the node could be cleaned up")
}

// awaitRelease returns once no driver has a device, or when ctx ends. It first looks
// after the delay, and then at each interval.
func awaitRelease(ctx context.Context, drivers []*driver.Driver, delay, interval time.Duration) {
	var reported string
	for ; ; delay = interval {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
		var err error
		for _, d := range drivers {
			err = errors.Join(err, d.CheckReleased(ctx))
		}
		if err == nil {
			return
		}
		if err.Error() != reported {
			reported = err.Error()
			klog.FromContext(ctx).Info("The node cannot be cleaned up yet", "reason", reported)
		}
	}
}
