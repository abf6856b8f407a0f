package usage

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

func (w *world) newCopier() *copier {
	c := newCopier(w.api, w.cache)
	c.pace = flowcontrol.NewFakeAlwaysRateLimiter()
	return c
}

func (w *world) copyWith(c *copier) {
	require.NoError(w.t, c.sync(w.t.Context(), w.ledger.record.Day.DeepCopy()))
}

// reported returns the device hours of each day in a namespace's reports.
func (w *world) reported(namespace string) (hours []float64) {
	var list v1alpha1.UsageReportList
	require.NoError(w.t, w.api.List(w.t.Context(), &list, client.InNamespace(namespace)))
	for _, report := range list.Items {
		for _, day := range report.Days {
			require.Len(w.t, day.Namespaces, 1)
			require.Equal(w.t, namespace, day.Namespaces[0].Name)
			hours = append(hours, float64(usage.Total(day.Namespaces[0]).DeviceMillis)/3.6e6)
		}
	}
	return hours
}

func TestReportsCatchUpAfterARestart(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "long", "", device("gpu-0"))
	short := w.run("b", "short", "", device("gpu-1"))
	w.pass(time.Hour)
	w.end(short, finishesAndGoes)
	w.pass(time.Hour)
	c, stale := w.newCopier(), w.ledger.record.Day.DeepCopy()
	w.copyWith(c)
	w.pass(time.Hour)
	w.writes = 0
	w.copyWith(c)
	require.Equal(t, 1, w.writes, "only what has changed is written")
	require.NoError(t, w.newCopier().sync(t.Context(), stale))
	require.Equal(t, []float64{3}, w.reported("a"), "a deposed leader takes nothing back")

	w.pass(45 * time.Hour)
	w.copyWith(w.newCopier())
	require.Equal(t, []float64{14, 24, 10}, w.reported("a"))
	require.Equal(t, []float64{1}, w.reported("b"))
}

func TestNamespaceThatRefusesItsReportCostsTheOthersLittle(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.run("a", "refuses", "", device("gpu-0"))
	w.run("b", "accepts", "", device("gpu-1"))
	c, reads := w.newCopier(), 0
	c.api = interceptor.NewClient(w.api, interceptor.Funcs{
		Get: func(ctx context.Context, api client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if reads++; key.Namespace == "a" {
				return errInjected
			}
			return api.Get(ctx, key, object)
		},
	})
	sync := func() { require.ErrorIs(t, c.sync(t.Context(), w.ledger.record.Day.DeepCopy()), errInjected) }
	for range 20 {
		w.pass(usage.Day)
		sync()
	}
	require.Len(t, w.reported("b"), 21)
	reads = 0
	sync()
	require.Equal(t, 3, reads, "yesterday's record, and the report of a for yesterday and today")
}

func TestNamespaceOfTheSameNameStartsAfresh(t *testing.T) {
	w := newWorld(t)
	w.start()
	theirs := w.run("a", "theirs", "", device("gpu-0"))
	w.pass(2 * time.Hour)
	w.end(theirs, finishesAndGoes)
	require.NoError(t, w.cache.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
	w.pass(time.Hour)
	w.addNamespace("a", nil)
	w.run("a", "ours", "", device("gpu-0"))
	w.pass(time.Hour)
	w.copyWith(w.newCopier())
	require.Equal(t, []float64{1}, w.reported("a"))
	require.Equal(t, 3.0, w.hours(usage.ByNamespace)["a"].Device, "the operator sees both")
}

func TestTotalsAreKeptFor400Days(t *testing.T) {
	w := newWorld(t)
	w.start()
	pod := w.run("a", "c", "", device("gpu-0"))
	w.pass(48 * time.Hour) // to the first of December
	w.end(pod, finishesAndGoes)
	c := w.newCopier()
	w.copyWith(c)
	w.pass(399 * usage.Day)
	w.copyWith(c)
	require.Equal(t, "2026-11-30", usage.Date(w.days()[0].From.Time))
	require.Len(t, w.days(), 401)
	require.Len(t, w.reported("a"), 3)
	w.pass(usage.Day)
	w.copyWith(c)
	require.Equal(t, []float64{10}, w.reported("a"))
}
