package usage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// History is the stored days of a period.
type History struct {
	Period Period
	// Days are in order.
	Days []v1alpha1.UsageDay
	// AccountedUntil is when the controller last stored its totals. A namespace's copy does not tell, and has zero.
	AccountedUntil time.Time
}

// The resources that have the totals.
const (
	records = "usagerecords"
	reports = "usagereports"
)

var errNotKept = errors.New("the cluster keeps no usage; " +
	"check that Kerf's chart is up to date, that controller.usage.enabled is not false, and that kerf-controller runs")

// Read returns a period's totals of one namespace, or of all if the namespace is "". It reads the cluster's records,
// or the namespace's own copy if the user may not read those. Any REST client of the API server will do.
func Read(ctx context.Context, client rest.Interface, namespace string, period Period) (*History, error) {
	history, err := readRecords(ctx, client, period)
	if apierrors.IsForbidden(err) {
		if namespace == "" {
			return nil, fmt.Errorf("you may not read %s.kerf.dev, which have the usage of all namespaces; "+
				"name a namespace of your own with -n, or ask for Kerf's viewer role", records)
		}
		history, err = readReports(ctx, client, namespace, period)
	}
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not list %s.kerf.dev in the namespace %s; ask for the role view there", reports, namespace)
	case apierrors.IsNotFound(err):
		return nil, errNotKept
	case err != nil:
		return nil, err
	}
	history.Days = slices.DeleteFunc(history.Days, func(day v1alpha1.UsageDay) bool { return !period.Contains(day.From.Time) })
	slices.SortFunc(history.Days, func(a, b v1alpha1.UsageDay) int { return a.From.Compare(b.From.Time) })
	if namespace != "" {
		for i, day := range history.Days {
			history.Days[i].Namespaces = slices.DeleteFunc(day.Namespaces, func(n v1alpha1.NamespaceUsage) bool { return n.Name != namespace })
		}
	}
	return history, nil
}

// readRecords reads the current record first. Each earlier day has its own record by then, so midnight cannot hide a day.
func readRecords(ctx context.Context, client rest.Interface, period Period) (*History, error) {
	current, err := decode[v1alpha1.UsageRecord](ctx, get(client).Resource(records).Name(v1alpha1.CurrentUsageRecord))
	if err != nil {
		return nil, err
	}
	if err := CheckFormat("UsageRecord", current.Name, current.Format); err != nil {
		return nil, err
	}
	days := map[string]v1alpha1.UsageDay{Date(current.Day.From.Time): current.Day}
	finished, err := decode[v1alpha1.UsageRecordList](ctx, get(client).Resource(records).Param("labelSelector", monthSelector(period)))
	if err != nil {
		return nil, err
	}
	for _, record := range finished.Items {
		if err := CheckFormat("UsageRecord", record.Name, record.Format); err != nil {
			return nil, err
		}
		days[Date(record.Day.From.Time)] = record.Day
	}
	history := &History{Period: period, AccountedUntil: current.Day.Until.UTC()}
	for _, day := range days {
		history.Days = append(history.Days, day)
	}
	return history, nil
}

func readReports(ctx context.Context, client rest.Interface, namespace string, period Period) (*History, error) {
	request := get(client).Namespace(namespace).Resource(reports).Param("labelSelector", monthSelector(period))
	list, err := decode[v1alpha1.UsageReportList](ctx, request)
	if err != nil {
		return nil, err
	}
	history := &History{Period: period}
	for _, report := range list.Items {
		if err := CheckFormat("UsageReport", report.Name, report.Format); err != nil {
			return nil, err
		}
		history.Days = append(history.Days, report.Days...)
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

func get(client rest.Interface) *rest.Request {
	return client.Get().AbsPath("/apis", v1alpha1.GroupVersion.String()).SetHeader("Accept", "application/json")
}

func decode[T any](ctx context.Context, request *rest.Request) (object T, err error) {
	data, err := request.DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, err
}
