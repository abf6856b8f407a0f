package usage

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

const (
	// storeInterval is the least time between two writes of the current record, however many claims come and go.
	storeInterval = 5 * time.Second
	// steadyInterval is the time between them while the same claims stay allocated.
	steadyInterval = time.Minute
)

// dayBounds leave room for the checkpoint within etcd's default limit for an object, which is 1.5 MiB.
var dayBounds = usage.Bounds{WithPodLabels: 256 << 10, Most: 768 << 10}

// load returns the current record, or nil if accounting has yet to begin.
func (j *job) load(ctx context.Context) (*v1alpha1.UsageRecord, error) {
	var record v1alpha1.UsageRecord
	if err := j.api.Get(ctx, client.ObjectKey{Name: v1alpha1.CurrentUsageRecord}, &record); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the current UsageRecord: %w; Kerf's chart installs that type and the rights to it", err)
	}
	return &record, usage.CheckFormat("UsageRecord", record.Name, record.Format)
}

// storeIfDue is called once in each storeInterval.
func (l *ledger) storeIfDue(ctx context.Context, now time.Time) error {
	defer func() { l.podsVersion = l.history.podsVersion() }()
	l.steppedBack += max(l.lastTick.Sub(now), 0)
	l.lastTick = now
	age := now.Sub(l.record.Day.Until.Time)
	if l.changed || len(l.held) > 0 && age >= steadyInterval || age >= usage.Heartbeat {
		return l.store(ctx, now)
	}
	return nil
}

// store brings the stored totals up to a time, one day after another.
//
// Each write of the current record names the version that it replaces. So after a lost answer, or beside a second leader,
// a write fails rather than count anything twice. After any error the ledger must be dropped.
func (l *ledger) store(ctx context.Context, until time.Time) error {
	var known lookup
	for _, h := range l.held {
		if err := l.describeAgain(ctx, h, &known); err != nil {
			return err
		}
	}
	for l.record.Day.Until.Time.Before(until) {
		day := &l.record.Day
		from := day.Until.UTC()
		if usage.Date(from) != usage.Date(day.From.Time) {
			if err := l.archive(ctx); err != nil {
				return err
			}
			*day = v1alpha1.UsageDay{From: metav1.NewMicroTime(from), LabelKeys: l.charges.labelKeys}
		}
		// A write that stops at midnight keeps the old checkpoint, since replaying from there again charges nothing before midnight.
		step := usage.Period{Start: from, End: usage.StartOfDay(from).Add(usage.Day)}
		if !step.End.Before(until) {
			step.End, l.record.Checkpoint = until, l.checkpoint()
		}
		if err := l.storeStep(ctx, step); err != nil {
			return err
		}
	}
	l.ended, l.changed = nil, false
	return nil
}

// storeStep adds a part of the current day to its totals.
func (l *ledger) storeStep(ctx context.Context, step usage.Period) error {
	added := l.tally(step)
	unobserved := step.Overlap(l.unobserved.Start, l.unobserved.End) + l.steppedBack
	day := &l.record.Day
	day.Until = metav1.NewMicroTime(step.End)
	day.UnobservedMillis += unobserved.Milliseconds()
	day.LabelKeys = slices.DeleteFunc(slices.Clone(day.LabelKeys), func(key string) bool { return !slices.Contains(l.charges.labelKeys, key) })
	usage.Add(day, added)
	usage.Fold(day, dayBounds)
	if err := l.write(ctx); err != nil {
		return err
	}
	l.steppedBack = 0
	count(added, unobserved)
	l.onStored(day.DeepCopy())
	return nil
}

// write creates or replaces the current record.
func (l *ledger) write(ctx context.Context) (err error) {
	// The client decodes the answer into the object that it is given, whose labels the holdings share.
	sent := l.record.DeepCopy()
	if sent.ResourceVersion == "" {
		err = l.api.Create(ctx, sent)
	} else {
		err = l.api.Update(ctx, sent)
	}
	if err != nil {
		return fmt.Errorf("store the current UsageRecord: %w", err)
	}
	l.record.ResourceVersion = sent.ResourceVersion
	accountedUntil.WithLabelValues().Set(float64(sent.Day.Until.Unix()))
	return nil
}

// archive gives the current day, which has been stored up to its end, a record of its own. Whoever has made that record
// before has made it from the same totals.
func (l *ledger) archive(ctx context.Context) error {
	from := l.record.Day.From.Time
	err := l.api.Create(ctx, &v1alpha1.UsageRecord{
		ObjectMeta: metav1.ObjectMeta{Name: usage.Date(from), Labels: map[string]string{v1alpha1.LabelUsageMonth: usage.Month(from)}},
		Format:     v1alpha1.UsageFormat,
		Day:        *l.record.Day.DeepCopy(),
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("store the UsageRecord %s: %w", usage.Date(from), err)
	}
	dropSeriesExcept(l.record.Day.Namespaces)
	return nil
}
