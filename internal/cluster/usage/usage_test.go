package usage

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func TestPeriods(t *testing.T) {
	// It is still the 28th in UTC.
	now := time.Date(2028, 2, 29, 1, 0, 0, 0, time.FixedZone("east", 9*3600))
	show := func(p Period, err error) string {
		if err != nil {
			return err.Error()
		}
		return p.String()
	}
	require.Equal(t, "2028-02-28", show(Since("1d", now)))
	require.Equal(t, "2028-01-30 to 2028-02-28", show(Since("30d", now)))
	require.Equal(t, "2028-02-27 to 2028-02-28", show(Since("17h", now)))
	require.Equal(t, "2028-02-01 to 2028-02-29", show(InMonth("2028-02", now)))
	require.Equal(t, "2027-12-31 to 2028-02-28", show(Between("2027-12-31", "", now)))
	require.Equal(t, "2027-12-31", show(Between("2027-12-31", "2027-12-31", now)))

	for _, bad := range []string{"", "30", "0d", "-1d", "-1h", "1.5d", "402d", "99999999999999999999d", "last week"} {
		require.Contains(t, show(Since(bad, now)), "write it like 30d", bad)
	}
	require.Contains(t, show(InMonth("2028-13", now)), "write it like 2028-02")
	require.Contains(t, show(InMonth("2028-03", now)), "has not begun")
	require.Contains(t, show(Between("2028-02-29", "", now)), "has not begun")
	require.Contains(t, show(Between("2027-02-29", "", now)), "is no date")
	require.Contains(t, show(Between("2028-01-02", "2028-01-01", now)), "swap")
}

// busyNamespace has a row for each app and size.
func busyNamespace(name string, apps int, sizes ...string) v1alpha1.NamespaceUsage {
	namespace := v1alpha1.NamespaceUsage{Name: name, UID: "11111111-2222-3333-4444-555555555555"}
	for app := range int64(apps) {
		for _, size := range sizes {
			namespace.Rows = append(namespace.Rows, v1alpha1.UsageRow{
				Model: "NVIDIA H100 80GB HBM3", Size: size, Labels: map[string]string{"team": name, "app": fmt.Sprint("app-", app)},
				UsageAmounts: v1alpha1.UsageAmounts{DeviceMillis: 8e7 + app, ChipMillis: 1e7, MemoryMiBSeconds: 8e8 + app, UnobservedDeviceMillis: app},
			})
		}
	}
	return namespace
}

func TestFold(t *testing.T) {
	bounds := Bounds{WithPodLabels: 256 << 10, Most: 768 << 10}
	for _, c := range []struct {
		namespaces           int
		sizes, labels, names bool
	}{
		{namespaces: 50, sizes: true, labels: true, names: true},
		{namespaces: 1000, sizes: true, labels: true, names: true},
		{namespaces: 2500, labels: true, names: true},
		{namespaces: 3400, names: true},
		{namespaces: 6000},
	} {
		var namespaces []v1alpha1.NamespaceUsage
		var want, got v1alpha1.UsageAmounts
		for i := range c.namespaces {
			namespaces = append(namespaces, busyNamespace(fmt.Sprintf("namespace-%04d", i), 1+i%2, "whole", "1g.10gb", "share"))
			want = sum(want, Total(namespaces[i]))
		}
		var day v1alpha1.UsageDay
		Add(&day, namespaces)
		Fold(&day, bounds)
		t.Logf("%d namespaces take %d KiB", c.namespaces, EncodedSize(&day)>>10)
		require.LessOrEqual(t, EncodedSize(&day), bounds.Most, c)
		require.Equal(t, c.names, day.Namespaces[0].Name != Other, c)
		named := map[string]v1alpha1.UsageAmounts{}
		for _, namespace := range day.Namespaces {
			got, named[namespace.Name] = sum(got, Total(namespace)), Total(namespace)
			for _, row := range namespace.Rows {
				require.Equal(t, c.sizes, row.Size != Other, c)
				require.Equal(t, c.labels, row.Labels["team"] == namespace.Name, c)
			}
		}
		require.Equal(t, want, got, c)
		for i, namespace := range namespaces {
			if isLarge := i%2 == 1; isLarge || c.names {
				require.Equal(t, Total(namespace), named[namespace.Name], c)
			}
		}
	}
}

func TestFoldSparesTheModest(t *testing.T) {
	day := v1alpha1.UsageDay{LabelKeys: []string{"app"}}
	Add(&day, []v1alpha1.NamespaceUsage{busyNamespace("modest", 5, "whole"), busyNamespace("sprawling", 2000, "whole", "share")})
	modest := day.Namespaces[0]
	Fold(&day, Bounds{WithPodLabels: 16 << 10, Most: 48 << 10})
	require.Equal(t, modest, day.Namespaces[0])

	history := History{Days: []v1alpha1.UsageDay{day}}
	summarize := func(by Dimension) []Item { return history.Summarize(Grouping{By: []Dimension{by}}, time.Time{}).Items }
	require.Len(t, summarize(BySize), 2, "labels go before sizes")
	require.Equal(t, Other, summarize("label:app")[0].Group["label:app"])
}
