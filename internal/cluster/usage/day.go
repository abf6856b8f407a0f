// Package usage reads, adds up and groups the daily totals of what namespaces have held of Kerf's devices.
// The controller's job of the same name writes them, with the arithmetic and the bounds that are defined here.
package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Day is the length of every day in UTC.
const Day = 24 * time.Hour

const monthLayout = "2006-01"

// The values that stand in for a namespace, a model, a size or a label. No label's value can have parentheses.
const (
	// Unknown is the model and the size of a device that no slice described.
	Unknown = "(unknown)"
	// Other replaces the detail that was folded away.
	Other = "(other)"
)

// StartOfDay returns the last midnight in UTC.
func StartOfDay(t time.Time) time.Time { return t.UTC().Truncate(Day) }

// Date returns the day in UTC, as in 2026-12-31.
func Date(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Month returns the month in UTC, as in 2026-12.
func Month(t time.Time) string { return t.UTC().Format(monthLayout) }

// CheckFormat fails if an object is of a later release's format.
func CheckFormat(kind, name string, format int32) error {
	if format > v1alpha1.UsageFormat {
		return fmt.Errorf("the %s %s has format %d, and this program knows only format %d; upgrade it",
			kind, name, format, v1alpha1.UsageFormat)
	}
	return nil
}

// Add adds namespaces' rows to the totals of a day.
func Add(day *v1alpha1.UsageDay, more []v1alpha1.NamespaceUsage) {
	all := slices.Concat(day.Namespaces, more)
	slices.SortFunc(all, func(a, b v1alpha1.NamespaceUsage) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	day.Namespaces = nil
	for _, namespace := range all {
		last := len(day.Namespaces) - 1
		if last >= 0 && day.Namespaces[last].Name == namespace.Name && day.Namespaces[last].UID == namespace.UID {
			day.Namespaces[last].Rows = append(day.Namespaces[last].Rows, namespace.Rows...)
			continue
		}
		namespace.Rows = slices.Clone(namespace.Rows)
		day.Namespaces = append(day.Namespaces, namespace)
	}
	for i := range day.Namespaces {
		day.Namespaces[i].Rows = mergeRows(day.Namespaces[i].Rows)
	}
}

// Put adds a day to days that are in order, or replaces an earlier version of it. It reports whether it has done either.
func Put(days []v1alpha1.UsageDay, day v1alpha1.UsageDay) (_ []v1alpha1.UsageDay, changed bool) {
	i, found := slices.BinarySearchFunc(days, day, func(a, b v1alpha1.UsageDay) int {
		return StartOfDay(a.From.Time).Compare(StartOfDay(b.From.Time))
	})
	switch {
	case !found:
		return slices.Insert(days, i, day), true
	case days[i].Until.Before(&day.Until):
		days[i] = day
		return days, true
	}
	return days, false
}

// mergeRows adds up the rows that differ only in their amounts, and puts the largest first.
func mergeRows(rows []v1alpha1.UsageRow) (merged []v1alpha1.UsageRow) {
	type identity struct {
		model, size, labels string
		folded              bool
	}
	positions := map[identity]int{}
	for _, row := range rows {
		id := identity{row.Model, row.Size, labels.Set(row.Labels).String(), row.Folded}
		if i, found := positions[id]; found {
			merged[i].UsageAmounts = sum(merged[i].UsageAmounts, row.UsageAmounts)
		} else {
			positions[id], merged = len(merged), append(merged, row)
		}
	}
	slices.SortStableFunc(merged, func(a, b v1alpha1.UsageRow) int { return cmp.Compare(b.MemoryMiBSeconds, a.MemoryMiBSeconds) })
	return merged
}

func sum(a, b v1alpha1.UsageAmounts) v1alpha1.UsageAmounts {
	a.DeviceMillis += b.DeviceMillis
	a.ChipMillis += b.ChipMillis
	a.MemoryMiBSeconds += b.MemoryMiBSeconds
	a.UnobservedDeviceMillis += b.UnobservedDeviceMillis
	return a
}

// Total adds up a namespace's rows.
func Total(namespace v1alpha1.NamespaceUsage) (total v1alpha1.UsageAmounts) {
	for _, row := range namespace.Rows {
		total = sum(total, row.UsageAmounts)
	}
	return total
}
