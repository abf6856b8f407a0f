package claims

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	firstRetryPause = 20 * time.Millisecond
	maxRetryPause   = time.Second
)

// retry repeats attempt until it succeeds, is refused, or ctx ends. A failed Prepare
// delays its pod by a minute or more, so almost any error is worth another attempt.
func retry(ctx context.Context, attempt func() error) error {
	var cause error
	for pause := firstRetryPause; ; pause = min(2*pause, maxRetryPause) {
		err := attempt()
		if err == nil || device.KindOf(err) == device.Refused {
			return err
		}
		// If the deadline cut this attempt short, the error before it says more.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		klog.FromContext(ctx).V(2).Info("Attempt failed", "err", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return cause
		}
	}
}
