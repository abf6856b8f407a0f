package daemon

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/internal/node/event"
)

// labelPoll is how often the start looks whether the node's labels have arrived.
const labelPoll = 50 * time.Millisecond

// configReloader keeps a config.Source up to date, and reports a file that cannot be used.
type configReloader struct {
	source   *config.Source
	events   record.EventRecorder
	nodeName string
	// reported is the last error that was reported, so that each is reported once.
	reported string
}

// start returns once there is a configuration, and from then on reloads it at each
// interval until ctx ends. It fails if the file is invalid and no earlier one is stored.
func (r *configReloader) start(ctx context.Context, interval time.Duration) error {
	err := wait.PollUntilContextCancel(ctx, labelPoll, true, func(ctx context.Context) (done bool, err error) {
		err = r.reload(ctx)
		switch {
		case r.source.Current() != nil:
			return true, nil
		case errors.Is(err, config.ErrNoLabels):
			return false, nil
		}
		return false, err
	})
	if err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = r.reload(ctx) }, interval) // reload reports its errors
	return nil
}

func (r *configReloader) reload(ctx context.Context) error {
	err := r.source.Reload(ctx)
	if err == nil {
		r.reported = ""
		return nil
	}
	keepsLastGood := !r.source.Valid() && r.source.Current() != nil
	if keepsLastGood && err.Error() != r.reported {
		r.reported = err.Error()
		klog.FromContext(ctx).Error(err, "Keeping the last good configuration")
		r.events.Eventf(event.NodeReference(r.nodeName), corev1.EventTypeWarning, "InvalidConfig",
			"Kerf keeps its last good configuration: %v", err)
	}
	return err
}
