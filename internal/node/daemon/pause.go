package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/backend/worker"
)

// pausePoll is how often the node's labels are compared with the pause selectors. It
// is short, because an upgrade unloads the driver only seconds after it sets its label.
// Each round reads only memory and one file's presence.
const pausePoll = 250 * time.Millisecond

// Selectors are label selectors of which any one may match. A single selector
// cannot say "or" across labels.
type Selectors []labels.Selector

// ParseSelectors reads selectors that are separated by semicolons.
func ParseSelectors(text string) (selectors Selectors, err error) {
	for part := range strings.SplitSeq(text, ";") {
		selector, err := labels.Parse(part)
		if err != nil {
			return nil, err
		}
		if !selector.Empty() {
			selectors = append(selectors, selector)
		}
	}
	return selectors, nil
}

func (s Selectors) match(set labels.Set) bool {
	return slices.ContainsFunc(s, func(selector labels.Selector) bool { return selector.Matches(set) })
}

// followPauseSelectors keeps a vendor paused while the node's labels match its
// selectors. A program that upgrades a driver sets such labels to ask the driver's
// clients to leave.
func followPauseSelectors(ctx context.Context, vendor Vendor, currentLabels nodeLabels) error {
	host := vendor.Worker.Host
	if len(vendor.PauseWhen) == 0 {
		return worker.SetPausedByLabel(host, false)
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		current, known := currentLabels()
		if !known {
			return
		}
		if err := worker.SetPausedByLabel(host, vendor.PauseWhen.match(current)); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot follow the pause selector", "vendor", vendor.Worker.Vendor.Name)
		}
	}, pausePoll)
	return nil
}
