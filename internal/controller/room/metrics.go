package room

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

var (
	plansTotal = newCounter("kerf_controller_plans_total", "Plans that have finished.", "outcome",
		v1alpha1.PlanSucceeded, v1alpha1.PlanWithdrawn, v1alpha1.PlanExpired, v1alpha1.PlanProposed)
	evictionsTotal = newCounter("kerf_controller_plan_evictions_total", "Pods that were evicted to make room.", "kind",
		v1alpha1.EvictionPreempt, v1alpha1.EvictionMove)
	searchSeconds = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "kerf_controller_plan_search_duration_seconds",
		Help:    "Time to decide whether and how to make room for one pod, including bringing the model of the cluster up to date.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
	})
)

// newCounter registers a counter whose series start at 0, so that increase() sees the first count.
func newCounter[T ~string](name, help, label string, values ...T) *prometheus.CounterVec {
	counter := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		counter.WithLabelValues(string(value))
	}
	return counter
}
