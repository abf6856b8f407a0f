package usage

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// copiesPerSecond and copiesInBurst pace the writes of all namespaces' reports together.
const copiesPerSecond, copiesInBurst = 1, 20

// reportDayBounds keep a month's report under 400 KiB.
var reportDayBounds = usage.Bounds{WithPodLabels: 4 << 10, Most: 12 << 10}

// copier keeps each namespace's UsageReports up to date, and deletes what has expired. Accounting never waits for it.
type copier struct {
	api    client.Client
	cache  client.Reader
	pace   flowcontrol.RateLimiter
	latest atomic.Pointer[v1alpha1.UsageDay]

	// today is the start of the current day, and caughtUp says that all earlier days have been copied.
	today    time.Time
	caughtUp bool
	// copied has what the reports say, as far as this copier has written or read them today.
	copied map[reportDay]copiedTotals
}

type reportDay struct {
	namespace types.UID
	date      string
}

type copiedTotals struct {
	total            v1alpha1.UsageAmounts
	unobservedMillis int64
}

func newCopier(api client.Client, cache client.Reader) *copier {
	pace := flowcontrol.NewTokenBucketRateLimiter(copiesPerSecond, copiesInBurst)
	return &copier{api: api, cache: cache, pace: pace, copied: map[reportDay]copiedTotals{}}
}

// offer replaces the day that waits to be copied.
func (c *copier) offer(day *v1alpha1.UsageDay) { c.latest.Store(day) }

func (c *copier) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// What fails is tried again when the totals are next stored.
		if day := c.latest.Swap(nil); day != nil {
			if err := c.sync(ctx, day); err != nil && ctx.Err() == nil {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot bring the namespaces' UsageReports up to date")
			}
		}
	}, storeInterval/5)
}

// sync copies the current day, and once a day deals with the earlier ones.
func (c *copier) sync(ctx context.Context, current *v1alpha1.UsageDay) error {
	var pruneErr, finishedErr error
	if today := usage.StartOfDay(current.From.Time); !today.Equal(c.today) {
		c.today, c.caughtUp = today, false
		clear(c.copied)
		pruneErr = prune(ctx, c.api, today)
	}
	currentErr := c.copyDay(ctx, current)
	if !c.caughtUp {
		finishedErr = c.copyFinishedDays(ctx)
		c.caughtUp = finishedErr == nil
	}
	return errors.Join(pruneErr, currentErr, finishedErr)
}

// copyFinishedDays copies the records that are not marked as copied, so that no restart leaves a report without a day's end.
func (c *copier) copyFinishedDays(ctx context.Context) error {
	uncopied, err := listMetadata(ctx, c.api, "UsageRecordList", v1alpha1.LabelUsageMonth+",!"+v1alpha1.LabelUsageCopied)
	if err != nil {
		return err
	}
	var errs []error
	for _, item := range uncopied {
		errs = append(errs, c.copyRecord(ctx, item.Name))
	}
	return errors.Join(errs...)
}

func (c *copier) copyRecord(ctx context.Context, name string) error {
	var record v1alpha1.UsageRecord
	if err := c.api.Get(ctx, client.ObjectKey{Name: name}, &record); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := usage.CheckFormat("UsageRecord", name, record.Format); err != nil {
		return err
	}
	// Only yesterday is tried again. Otherwise a namespace that refuses its reports would pile up work for the others to wait for.
	err := c.copyDay(ctx, &record.Day)
	if err != nil && !record.Day.Until.Time.Before(c.today) {
		return err
	}
	mark := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "true"}}}`, v1alpha1.LabelUsageCopied)
	return errors.Join(err, c.api.Patch(ctx, &record, client.RawPatch(types.MergePatchType, mark)))
}

// copyDay copies the totals that have changed. One namespace's failure does not hold up the others.
func (c *copier) copyDay(ctx context.Context, day *v1alpha1.UsageDay) error {
	var first error
	for _, namespace := range day.Namespaces {
		key, totals := reportDay{namespace.UID, usage.Date(day.From.Time)}, copiedTotals{usage.Total(namespace), day.UnobservedMillis}
		if c.copied[key] == totals {
			continue
		}
		if err := c.copyNamespace(ctx, *day, namespace); err == nil {
			c.copied[key] = totals
		} else if first == nil {
			first = fmt.Errorf("copy the usage of the namespace %s: %w", namespace.Name, err)
		}
	}
	return first
}

func (c *copier) copyNamespace(ctx context.Context, day v1alpha1.UsageDay, totals v1alpha1.NamespaceUsage) error {
	var namespace corev1.Namespace
	if err := c.cache.Get(ctx, client.ObjectKey{Name: totals.Name}, &namespace); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A namespace of the same name and another UID may be another team's.
	if namespace.UID != totals.UID || namespace.DeletionTimestamp != nil {
		return nil
	}
	month := usage.Month(day.From.Time)
	report := &v1alpha1.UsageReport{ObjectMeta: metav1.ObjectMeta{Namespace: totals.Name, Name: month}}
	if err := c.api.Get(ctx, client.ObjectKeyFromObject(report), report); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := usage.CheckFormat("UsageReport", month, report.Format); err != nil {
		return err
	}
	day.Namespaces = []v1alpha1.NamespaceUsage{totals}
	usage.Fold(&day, reportDayBounds)
	var changed bool
	if report.Days, changed = usage.Put(report.Days, *day.DeepCopy()); !changed {
		return nil
	}
	report.Format = v1alpha1.UsageFormat
	metav1.SetMetaDataLabel(&report.ObjectMeta, v1alpha1.LabelUsageMonth, month)
	var err error
	if report.ResourceVersion == "" {
		err = c.api.Create(ctx, report)
	} else {
		err = c.api.Update(ctx, report)
	}
	// Waiting after the write keeps it close to the check of the namespace's UID.
	return errors.Join(err, c.pace.Wait(ctx))
}
