package usage

import (
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// mostFreeSetup is how much of the time between a claim's allocation and its preparation is not charged. It is bounded
// because a pod that never starts keeps its devices from others all the same.
const mostFreeSetup = 30 * time.Second

// ledger is the stored record, and what has happened since it was stored.
type ledger struct {
	*job
	record *v1alpha1.UsageRecord
	salt   salt

	// held has the claims that are allocated, and ended has what no longer is.
	held  map[claimID]*holding
	ended []span
	// unobserved is a gap whose events could not be replayed.
	unobserved usage.Period
	// steppedBack is the time that the clock repeats. Nothing is charged in it.
	steppedBack time.Duration

	// claimsVersion is that of the last event that held and ended reflect.
	claimsVersion string
	// podsVersion is from the tick before, so that a replay includes the end of a pod whose claim was yet to be deallocated.
	podsVersion string
	// changed says that an allocation has begun or ended since the record was stored.
	changed  bool
	lastTick time.Time
}

// holding is an allocation that lasts.
type holding struct {
	charge *v1alpha1.UsageCharge
	since  time.Time
	// settingUp says that since is the time of the allocation, because the node has not reported the claim as prepared.
	settingUp bool
	// undescribed is the claim, while the cache lacks its namespace, its pod or the slice of one of its devices.
	undescribed *claimState
}

// span is a time for which a claim was allocated. If it is doubtful, the claim may have been allocated for any part of it.
type span struct {
	charge      *v1alpha1.UsageCharge
	from, until time.Time
	doubtful    bool
}

// observe takes in an event as it happens.
func (l *ledger) observe(ctx context.Context, event claimEvent) error {
	if event.err != nil {
		return event.err
	}
	l.claimsVersion = event.version
	claim := event.claim
	if claim == nil {
		return nil
	}
	switch h := l.held[l.idOf(claim)]; {
	case h == nil && claim.allocated():
		l.changed = true
		_, err := l.begin(ctx, claim, event.at, &lookup{})
		return err
	case h != nil && !claim.allocated():
		if err := l.describeAgain(ctx, h, &lookup{}); err != nil {
			return err
		}
		l.changed = true
		l.ended = append(l.ended, span{charge: h.charge, from: h.since, until: event.at})
		delete(l.held, l.idOf(claim))
	case h != nil:
		// Stored totals never fall, so as much as they have of the setup is left out of the time that follows them.
		if setup := h.endSetup(claim, event.at); setup > 0 {
			h.since = slices.MaxFunc([]time.Time{h.since, l.record.Day.Until.Time}, time.Time.Compare).Add(setup)
		}
	}
	return nil
}

// begin adds a holding. A claim that is prepared when it is first seen has no setup ahead of it.
func (l *ledger) begin(ctx context.Context, claim *claimState, since time.Time, known *lookup) (*holding, error) {
	h := &holding{charge: &v1alpha1.UsageCharge{}, since: since, settingUp: claim.preparedAt.IsZero()}
	l.held[l.idOf(claim)] = h
	return h, l.describe(ctx, h, claim, known)
}

// describe sets a holding's charge.
func (l *ledger) describe(ctx context.Context, h *holding, claim *claimState, known *lookup) error {
	charge, complete, err := l.charges.chargeOf(ctx, claim, h.charge, known)
	if err != nil {
		return err
	}
	h.charge, h.undescribed = charge, nil
	if !complete {
		h.undescribed = claim
	}
	startSeries(charge)
	return nil
}

// describeAgain looks for what the cache has lacked of a holding so far.
func (l *ledger) describeAgain(ctx context.Context, h *holding, known *lookup) error {
	if h.undescribed == nil {
		return nil
	}
	return l.describe(ctx, h, h.undescribed, known)
}

// endSetup returns the free time between allocation and preparation, for the first version of the claim that tells. Otherwise it is 0.
func (h *holding) endSetup(claim *claimState, seen time.Time) time.Duration {
	if !h.settingUp || claim.preparedAt.IsZero() {
		return 0
	}
	h.settingUp = false
	// The node has given a whole second. The estimate is the middle of what the allocation and the news leave of that second.
	latest := min(seen.Sub(h.since), mostFreeSetup)
	within := func(t time.Time) time.Duration { return max(min(t.Sub(h.since), latest), 0) }
	return (within(claim.preparedAt) + within(claim.preparedAt.Add(time.Second))) / 2
}

// tally returns what was held within a period.
func (l *ledger) tally(period usage.Period) []v1alpha1.NamespaceUsage {
	type rowKey struct {
		namespace           string
		uid                 types.UID
		model, size, labels string
	}
	// The sums are rounded only once, since a second of a small share is less than any unit.
	type exactRow struct {
		labels                              map[string]string
		devices, chips, memoryMiB, doubtful float64
	}
	rows := map[rowKey]exactRow{}
	add := func(s span) {
		seconds := period.Overlap(s.from, s.until).Seconds()
		if seconds == 0 {
			return
		}
		for _, d := range s.charge.Devices {
			key := rowKey{s.charge.Namespace, s.charge.NamespaceUID, d.Model, d.Size, labels.Set(s.charge.Labels).String()}
			row := rows[key]
			row.labels = s.charge.Labels
			if s.doubtful {
				row.doubtful += seconds * float64(d.Count)
			} else {
				row.devices += seconds * float64(d.Count)
				row.chips += seconds * float64(d.MicroChips) / 1e6
				row.memoryMiB += seconds * float64(d.MemoryBytes) / (1 << 20)
			}
			rows[key] = row
		}
	}
	for _, s := range l.ended {
		add(s)
	}
	for _, h := range l.held {
		add(span{charge: h.charge, from: h.since, until: period.End})
	}

	millis := func(seconds float64) int64 { return int64(math.Round(1000 * seconds)) }
	var tallied []v1alpha1.NamespaceUsage
	for key, row := range rows {
		tallied = append(tallied, v1alpha1.NamespaceUsage{Name: key.namespace, UID: key.uid, Rows: []v1alpha1.UsageRow{{
			Model: key.model, Size: key.size, Labels: row.labels,
			UsageAmounts: v1alpha1.UsageAmounts{
				DeviceMillis: millis(row.devices), ChipMillis: millis(row.chips),
				MemoryMiBSeconds: int64(math.Round(row.memoryMiB)), UnobservedDeviceMillis: millis(row.doubtful),
			},
		}}})
	}
	return tallied
}
