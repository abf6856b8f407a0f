package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
)

// pausePoll leaves most of the seconds that an upgrade takes to get from its
// label to the unload. It only reads memory and a file's presence.
const pausePoll = 250 * time.Millisecond

// alternatives are label selectors of which any one may match. A single selector
// cannot say "or" across labels.
type alternatives []labels.Selector

// parseAlternatives reads selectors that are separated by semicolons.
func parseAlternatives(text string) (selectors alternatives, err error) {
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

func (a alternatives) match(nodeLabels labels.Set) bool {
	return slices.ContainsFunc(a, func(selector labels.Selector) bool { return selector.Matches(nodeLabels) })
}

// followPause pauses a vendor while the node's labels match its selector, by
// which a program that upgrades drivers asks their clients to leave.
func (r *runFlags) followPause(ctx context.Context, vendor device.Vendor, nodeLabels func() (map[string]string, bool)) error {
	host := r.host(vendor)
	selectors, err := parseAlternatives(*r.pauseSelectors[vendor.Name])
	if err != nil {
		return fmt.Errorf("--%s-pause-selector: %w; write it as for `kubectl get nodes -l`", vendor.Name, err)
	}
	if len(selectors) == 0 {
		return worker.SetPausedByLabel(host, false)
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if current, known := nodeLabels(); known {
			if err := worker.SetPausedByLabel(host, selectors.match(current)); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot follow the pause selector", "vendor", vendor.Name)
			}
		}
	}, pausePoll)
	return nil
}
