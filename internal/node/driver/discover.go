package driver

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/event"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

// discover looks for cards that have come, gone or changed, if that is due. It is due
// at once when the configuration changes, or when a card or the vendor's driver goes
// or returns. A driver may return in another version, and a worker that started while
// a card was away would never find that card.
func (l *leader) discover(ctx context.Context) {
	began, config := time.Now(), l.options.Config()
	triggered := config != l.discovery.config || l.state.Snapshot().PresenceChangedAt.After(l.discovery.last)
	if !triggered && !l.discovery.due(began) {
		return
	}
	before := l.catalog.Snapshot()
	err := l.catalog.Refresh(ctx, l.options.Backend, *config)
	l.errorLog.Report(ctx, "Cannot discover the cards", err)
	after := l.catalog.Snapshot()
	l.discovery.record(began, config, triggered, err == nil && l.isComplete(after))
	if after == before {
		return
	}
	for _, problem := range after.Problems {
		if !slices.Contains(before.Problems, problem) {
			l.options.Events.Event(event.NodeReference(l.options.NodeName), corev1.EventTypeWarning, "CardProblem",
				problem+" (a card that was published keeps its devices meanwhile)")
		}
	}
	l.catalogChanged(ctx)
}

// isComplete reports whether there is no reason to expect more from another discovery.
func (l *leader) isComplete(catalog *inventory.Snapshot) bool {
	state := l.state.Snapshot()
	incomplete := func(card device.Card) bool {
		// On some drivers a card shows its partitions only once it is in its pinned mode.
		awaitsMode := len(card.Devices) == 0 && card.PinnedMode != device.NoMode
		return awaitsMode || state.Cards[card.ID].Absent()
	}
	hardwareProblems := len(catalog.Problems) - catalog.Misconfigured
	return len(catalog.Cards) > 0 && hardwareProblems == 0 && !slices.ContainsFunc(catalog.Cards, incomplete)
}

// retireDevices commits the changes to the catalog that have become safe.
func (l *leader) retireDevices(ctx context.Context) {
	committed, err := l.retirer.Sync(ctx)
	l.errorLog.Report(ctx, "Cannot retire devices", err)
	if committed {
		l.catalogChanged(ctx)
	}
}

// catalogChanged logs the cards, and wakes the publisher.
func (l *leader) catalogChanged(ctx context.Context) {
	logger, catalog := klog.FromContext(ctx), l.catalog.Snapshot()
	for _, card := range catalog.Cards {
		logger.Info("Serving", "chip", card.ChipNames(), "model", card.Chips[0].Model, "devices", len(card.Devices), "notes", card.Notes)
	}
	for _, problem := range catalog.Problems {
		logger.Error(nil, "Cannot serve a card", "problem", problem)
	}
	l.state.Notify()
}

// discoveryIntervals is how many intervals lie between two complete discoveries, and
// at most between any two.
const discoveryIntervals = 12

// discoverySchedule spaces out discoveries, because each starts a process. After an
// incomplete one the next comes soon, and then ever later while the problem lasts.
type discoverySchedule struct {
	interval time.Duration
	// last is when the last discovery began, and config is the configuration that it used.
	last       time.Time
	config     *v1alpha1.Config
	incomplete bool
	// delay is the time from the last discovery to the next.
	delay time.Duration
}

func (s *discoverySchedule) due(now time.Time) bool { return now.Sub(s.last) >= s.delay }

// record notes a discovery. One that a change has triggered starts the back-off anew.
func (s *discoverySchedule) record(began time.Time, config *v1alpha1.Config, triggered, complete bool) {
	longest := discoveryIntervals * s.interval
	switch {
	case complete:
		s.delay = longest
	case triggered || !s.incomplete:
		s.delay = s.interval / 2 // a whole interval could miss the next round by a moment
	default:
		s.delay = min(2*s.delay, longest)
	}
	s.last, s.config, s.incomplete = began, config, !complete
}
