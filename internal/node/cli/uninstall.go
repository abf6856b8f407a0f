package cli

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/loop"
)

// serveUntilCleanedUp cleans up the node. For as long as that cannot finish, as
// while claims are prepared or an agent blocks a switch of mode, it serves the
// node as usual, and tries again once there is nothing left to look after.
func (r *runFlags) serveUntilCleanedUp(ctx context.Context, client kubernetes.Interface) error {
	nextPause := loop.Backoff(4 * r.interval)
	for ctx.Err() == nil {
		err := r.cleanup(ctx)
		if err == nil {
			klog.FromContext(ctx).Info(cleanedUp)
			return nil
		}
		klog.FromContext(ctx).Error(err, "Cannot clean up yet; serving the node meanwhile")
		err = r.serve(ctx, client, func(ctx context.Context, drivers []*driver.Driver) error {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			pause := nextPause()
			go func() {
				defer stop()
				r.awaitRelease(ctx, drivers, pause)
			}()
			return driver.RunAll(ctx, drivers)
		})
		if err != nil {
			return err
		}
	}
	return errors.New("interrupted before the node could be cleaned up")
}

// awaitRelease returns after the pause, once no driver has a device, or when ctx ends.
func (r *runFlags) awaitRelease(ctx context.Context, drivers []*driver.Driver, pause time.Duration) {
	var reported string
	for {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		pause = r.interval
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
