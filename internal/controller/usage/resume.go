package usage

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

const (
	// halfSecond is added to the objects' timestamps, which are rounded down to seconds, so that their errors cancel out.
	halfSecond = time.Second / 2
	// statusLag is how far a pod's start and end may be from its claim's allocation and deallocation.
	statusLag = 5 * time.Second
)

// gap is the time between the stored totals and the listing from which the job goes on.
type gap struct {
	usage.Period
	*ledger
	pods *pastPods
	// replayed says that every event of the gap is known.
	replayed bool
}

// resume returns a ledger that has been stored up to the time of a listing. Without a record, accounting begins then.
func (j *job) resume(ctx context.Context, record *v1alpha1.UsageRecord, present listing) (*ledger, error) {
	l := &ledger{
		job: j, record: record, salt: salt(rand.Text()), held: map[claimID]*holding{},
		claimsVersion: present.version, podsVersion: j.history.podsVersion(),
	}
	// In this order, each pool's slices are read once.
	slices.SortFunc(present.claims, func(a, b claimState) int { return cmp.Compare(a.results[0].Pool, b.results[0].Pool) })
	if record == nil {
		return l, l.start(ctx, present)
	}
	l.lastTick = record.Day.Until.Time
	g := &gap{Period: usage.Period{Start: record.Day.Until.Time, End: present.at}, ledger: l}
	if err := g.replay(ctx, cmp.Or(record.Checkpoint, &v1alpha1.UsageCheckpoint{}), present); err != nil {
		return nil, fmt.Errorf("replay the events since the stored totals: %w", err)
	}
	if err := g.reconcile(ctx, present); err != nil {
		return nil, err
	}
	return l, l.store(ctx, present.at)
}

// start stores the first record.
func (l *ledger) start(ctx context.Context, present listing) error {
	var known lookup
	for _, claim := range present.claims {
		if _, err := l.begin(ctx, &claim, present.at, &known); err != nil {
			return err
		}
	}
	at := metav1.NewMicroTime(present.at)
	l.record = &v1alpha1.UsageRecord{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.CurrentUsageRecord},
		Format:     v1alpha1.UsageFormat,
		Day:        v1alpha1.UsageDay{From: at, Until: at, LabelKeys: l.charges.labelKeys},
		Checkpoint: l.checkpoint(),
	}
	return l.write(ctx)
}

// replay takes in the gap's events, if the API server still has them. Events carry no time, so that comes from the objects.
func (g *gap) replay(ctx context.Context, checkpoint *v1alpha1.UsageCheckpoint, present listing) error {
	g.restore(checkpoint)
	var claims []*claimState
	hasClaims, err := g.history.replayClaims(ctx, checkpoint.ClaimsVersion, present.version,
		func(claim *resourceapi.ResourceClaim, deleted bool) {
			claims = append(claims, g.charges.stateOf(claim, deleted))
		})
	if err != nil {
		return err
	}
	if g.pods, err = g.readPastPods(ctx, checkpoint.PodsVersion); err != nil {
		return err
	}
	// Pods only tell the times of the claims' events, so without such events they are not missed.
	g.replayed = hasClaims && (len(claims) == 0 || g.pods.complete && !checkpoint.Partial)
	if !g.replayed {
		g.unobserved = g.Period
	}

	// An allocation has ended before the claim's next one, so the ends are worked out when that is known.
	over := map[claimID]bool{}
	for _, claim := range claims {
		id := g.idOf(claim)
		if !claim.allocated() {
			over[id] = g.held[id] != nil
			continue
		}
		if over[id] {
			g.endBefore(id, cmp.Or(claim.allocatedAt, g.End))
			delete(over, id)
		}
		if h := g.held[id]; h != nil {
			h.since = h.since.Add(h.endSetup(claim, g.End))
		} else if err := g.beginInGap(ctx, claim); err != nil {
			return err
		}
	}
	for id, isOver := range over {
		if isOver {
			g.endBefore(id, g.End)
		}
	}
	return nil
}

// reconcile makes the ledger agree with the claims that are allocated now.
func (g *gap) reconcile(ctx context.Context, present listing) error {
	listed := map[claimID]bool{}
	for _, claim := range present.claims {
		id := g.idOf(&claim)
		listed[id] = true
		began := cmp.Or(claim.allocatedAt, claim.created)
		if h := g.held[id]; h != nil && began.After(h.since) && began.After(g.Start) {
			g.endBefore(id, began)
		}
		var err error
		if h := g.held[id]; h != nil {
			// The labels may have changed. So may the devices, if a new allocation has no timestamp.
			err = g.describe(ctx, h, &claim, &g.pods.lookup)
		} else {
			err = g.beginInGap(ctx, &claim)
		}
		if err != nil {
			return err
		}
	}
	for id := range g.held {
		if !listed[id] {
			g.endBefore(id, g.End)
		}
	}
	return nil
}

// beginInGap begins a holding at the time that its allocation states. Without one, the time until the gap's end is doubtful.
func (g *gap) beginInGap(ctx context.Context, claim *claimState) error {
	since := g.End
	if !claim.allocatedAt.IsZero() {
		since = claim.allocatedAt.Add(halfSecond)
	}
	h, err := g.begin(ctx, claim, since, &g.pods.lookup)
	if err != nil {
		return err
	}
	if claim.allocatedAt.IsZero() {
		g.ended = append(g.ended, span{charge: h.charge, from: claim.created, until: g.End, doubtful: true})
	}
	// Unlike a holding that begins as it happens, this one begins before the setup, even if the claim is prepared by now.
	h.settingUp = true
	h.since = since.Add(h.endSetup(claim, g.End))
	return nil
}

// endBefore ends a holding when its pods ended, which was no later than a given time. If no pod tells, all that time is doubtful.
func (g *gap) endBefore(id claimID, latest time.Time) {
	h := g.held[id]
	delete(g.held, id)
	var ends []time.Time
	for _, run := range g.pods.runs[id] {
		// Without the events, a pod that started later may have had another allocation of the claim.
		belongs := g.replayed || run.Start.Before(h.since.Add(statusLag))
		if belongs && run.End.After(h.since.Add(-statusLag)) && !run.End.After(latest) {
			ends = append(ends, run.End.Add(halfSecond))
		}
	}
	s := span{charge: h.charge, from: h.since, until: latest, doubtful: len(ends) == 0}
	if !s.doubtful {
		s.until = slices.MaxFunc(ends, time.Time.Compare)
	}
	g.ended = append(g.ended, s)
}
