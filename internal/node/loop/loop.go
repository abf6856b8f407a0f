// Package loop has what the node driver's background loops share: their timing,
// how they watch objects, and how they log a problem that lasts.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// RoundTimeout bounds one round of any loop.
const RoundTimeout = 45 * time.Second

// Backoff returns the waits between the tries of something that keeps failing.
// They start at first, and double up to 16 times that.
func Backoff(first time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: first, Factor: 2, Steps: 4}.DelayFunc()
}

// UntilSuccess calls try, with Backoff between the calls, until try reports
// success. It returns an error only if ctx ends first.
func UntilSuccess(ctx context.Context, firstWait time.Duration, try func(context.Context) bool) error {
	return Backoff(firstWait).Until(ctx, true, true, func(ctx context.Context) (bool, error) { return try(ctx), nil })
}

// Every calls round at each interval until ctx ends. The first call comes after one interval.
func Every(ctx context.Context, interval time.Duration, round func(context.Context)) {
	_ = wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) { // the only error is ctx's
		round(ctx)
		return false, nil
	})
}

// ErrorLog logs a lasting error once, and not in every round. Its zero value is
// ready for use, by any number of goroutines.
type ErrorLog struct {
	// last has the text of the last error, by message.
	last sync.Map
}

// Report logs err, unless err is nil or was the last error reported with this
// message. Errors during shutdown are not logged.
func (l *ErrorLog) Report(ctx context.Context, message string, err error) {
	if err == nil {
		l.last.Delete(message)
		return
	}
	previous, _ := l.last.Swap(message, err.Error())
	if previous != err.Error() && !errors.Is(ctx.Err(), context.Canceled) {
		klog.FromContext(ctx).Error(err, message)
	}
}
