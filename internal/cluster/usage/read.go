package usage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/kerfapi"
)

// History is the stored days of a period.
type History struct {
	Period Period
	// Days are in order.
	Days []v1alpha1.UsageDay
	// AccountedUntil is when the controller last stored its totals. A namespace's copy does not tell, and has zero.
	AccountedUntil time.Time
	// KeptSince is when the cluster's oldest record begins. It is set only if Days is empty, and never from a namespace's copy.
	KeptSince time.Time
	// Crowded says that a day had no room for all namespaces, so that Other has a part of some namespaces' usage.
	Crowded bool
}

// Query says what to read.
type Query struct {
	Period Period
	// Namespace is "" for all.
	Namespace string
	// By has the dimensions that are needed. Other labels are dropped, since they take most of the memory.
	By []Dimension
}

// pageSize is how many records are read at once. Each can have 768 KiB.
const pageSize = 10

// The resources that have the totals.
const (
	records = "usagerecords"
	reports = "usagereports"
)

var errNotKept = errors.New("the cluster keeps no usage; " +
	"check that Kerf's chart is up to date, that controller.usage.enabled is not false, and that kerf-controller runs")

// Read returns the totals of a query. It reads the cluster's records, or the namespace's own copy if the user may not
// read those. Any REST client of the API server will do.
func Read(ctx context.Context, client rest.Interface, q Query) (*History, error) {
	history, err := readRecords(ctx, client, q)
	if apierrors.IsForbidden(err) {
		if q.Namespace == "" {
			return nil, fmt.Errorf("you may not read %s.kerf.dev, which have the usage of all namespaces; "+
				"name a namespace of your own with -n, or ask for Kerf's viewer role", records)
		}
		history, err = readReports(ctx, client, q)
	}
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not list %s.kerf.dev in the namespace %s; ask for the role view there", reports, q.Namespace)
	case apierrors.IsNotFound(err):
		return nil, errNotKept
	case err != nil:
		return nil, err
	}
	return history, nil
}

// add keeps what a query needs of a day. It replaces an earlier version of the day.
func (h *History) add(day v1alpha1.UsageDay, q Query) {
	if !q.Period.Contains(day.From.Time) {
		return
	}
	var wanted []v1alpha1.NamespaceUsage
	for _, namespace := range day.Namespaces {
		h.Crowded = h.Crowded || namespace.Name == Other
		if q.Namespace != "" && namespace.Name != q.Namespace {
			continue
		}
		for i := range namespace.Rows {
			namespace.Rows[i].Labels = labelsAmong(namespace.Rows[i].Labels, q.By)
		}
		wanted = append(wanted, namespace)
	}
	day.Namespaces = nil
	Add(&day, wanted)
	h.Days, _ = Put(h.Days, day)
}

func labelsAmong(labels map[string]string, by []Dimension) (among map[string]string) {
	for _, dimension := range by {
		if key, isLabel := dimension.LabelKey(); isLabel && labels[key] != "" {
			if among == nil {
				among = map[string]string{}
			}
			among[key] = labels[key]
		}
	}
	return among
}

// readRecords reads the current record first. Each earlier day has its own record by then, so midnight cannot hide a day.
func readRecords(ctx context.Context, client rest.Interface, q Query) (*History, error) {
	current, err := kerfapi.Read[v1alpha1.UsageRecord](ctx, kerfapi.Get(client, records).Name(v1alpha1.CurrentUsageRecord))
	if err != nil {
		return nil, err
	}
	if err := CheckFormat("UsageRecord", current.Name, current.Format); err != nil {
		return nil, err
	}
	history := &History{Period: q.Period, AccountedUntil: current.Day.Until.UTC()}
	history.add(current.Day, q)
	for options := (metav1.ListOptions{LabelSelector: monthSelector(q.Period), Limit: pageSize}); ; {
		page, err := kerfapi.Read[v1alpha1.UsageRecordList](ctx, list(client, records, options))
		if err != nil {
			return nil, err
		}
		for _, record := range page.Items {
			if err := CheckFormat("UsageRecord", record.Name, record.Format); err != nil {
				return nil, err
			}
			history.add(record.Day, q)
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	if len(history.Days) == 0 {
		history.KeptSince, err = startOfOldest(ctx, client, current.Day)
		return history, err
	}
	// The records follow each other without a break, unless one has been deleted.
	for i := 1; i < len(history.Days); i++ {
		history.Days[i].UnobservedMillis += history.Days[i].From.Sub(history.Days[i-1].Until.Time).Milliseconds()
	}
	return history, nil
}

// startOfOldest returns when the oldest record begins. A finished day's record is named by its date, so the oldest is listed first.
func startOfOldest(ctx context.Context, client rest.Interface, current v1alpha1.UsageDay) (time.Time, error) {
	for options := (metav1.ListOptions{LabelSelector: v1alpha1.LabelUsageMonth, Limit: 1}); ; {
		page, err := kerfapi.Read[v1alpha1.UsageRecordList](ctx, list(client, records, options))
		switch {
		case err != nil:
			return time.Time{}, err
		case len(page.Items) > 0:
			return page.Items[0].Day.From.UTC(), nil
		case page.Continue == "":
			return current.From.UTC(), nil
		}
		options.Continue = page.Continue
	}
}

func readReports(ctx context.Context, client rest.Interface, q Query) (*History, error) {
	request := list(client, reports, metav1.ListOptions{LabelSelector: monthSelector(q.Period)}).Namespace(q.Namespace)
	months, err := kerfapi.Read[v1alpha1.UsageReportList](ctx, request)
	if err != nil {
		return nil, err
	}
	history := &History{Period: q.Period}
	for _, report := range months.Items {
		if err := CheckFormat("UsageReport", report.Name, report.Format); err != nil {
			return nil, err
		}
		for _, day := range report.Days {
			history.add(day, q)
		}
	}
	return history, nil
}

// monthSelector selects the objects of a period's months, or those of all months if the period is longer than what is kept.
func monthSelector(period Period) string {
	if period.End.Sub(period.Start) > v1alpha1.UsageRetentionDays*Day {
		return v1alpha1.LabelUsageMonth
	}
	var months []string
	for day := period.Start; day.Before(period.End); day = day.Add(Day) {
		months = append(months, Month(day))
	}
	return fmt.Sprintf("%s in (%s)", v1alpha1.LabelUsageMonth, strings.Join(slices.Compact(months), ","))
}

func list(client rest.Interface, resource string, options metav1.ListOptions) *rest.Request {
	return kerfapi.Get(client, resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}
