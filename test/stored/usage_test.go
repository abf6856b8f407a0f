package stored

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// decodeWhole fails if writing the object again would lose a field.
func decodeWhole[T any](t *testing.T, name string) (object T) {
	stored := read(t, "testdata/usage-format-1", name)
	require.NoError(t, json.Unmarshal([]byte(stored), &object))
	require.JSONEq(t, stored, marshal(t, object))
	return object
}

func TestUsage(t *testing.T) {
	record, report := decodeWhole[v1alpha1.UsageRecord](t, "record.json"), decodeWhole[v1alpha1.UsageReport](t, "report.json")
	require.NoError(t, usage.CheckFormat(record.Kind, record.Name, record.Format))
	require.NoError(t, usage.CheckFormat(report.Kind, report.Name, report.Format))
	for _, days := range [][]v1alpha1.UsageDay{{record.Day}, report.Days} {
		summary := (&usage.History{Days: days}).Summarize(usage.Grouping{By: []usage.Dimension{"label:team"}}, time.Time{})
		require.Equal(t, 0.5, summary.UnobservedHours)
		team := func(name string) map[usage.Dimension]string { return map[usage.Dimension]string{"label:team": name} }
		require.Equal(t, []usage.Item{
			{Group: team(usage.Other), Hours: usage.Hours{Device: 1, Chip: 1, MemoryGiB: 80}},
			{Group: team("red"), Hours: usage.Hours{Device: 2, Chip: 0.25, MemoryGiB: 20, UnobservedDevice: 0.5}},
		}, summary.Items)
	}
}
