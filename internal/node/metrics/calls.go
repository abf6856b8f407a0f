// Package metrics has what a driver shows over HTTP: its Prometheus metrics, and its
// readiness and liveness.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Call is a kind of call from the kubelet.
type Call string

// The calls that are measured.
const (
	Prepare   Call = "prepare"
	Unprepare Call = "unprepare"
)

// Calls is a collector that measures the kubelet's calls, once for each claim in a call.
type Calls struct {
	duration *prometheus.HistogramVec
	errors   *prometheus.CounterVec
}

// NewCalls returns a collector whose series all exist, at zero. A series that first
// appeared at 1 would hide its first error from increase().
func NewCalls() *Calls {
	c := &Calls{
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kerf_call_duration_seconds", Help: "Time to prepare or unprepare a claim, failures included.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 20, 45},
		}, []string{"call"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kerf_call_errors_total", Help: "Claims that failed to prepare or unprepare.",
		}, []string{"call"}),
	}
	for _, call := range []Call{Prepare, Unprepare} {
		c.duration.WithLabelValues(string(call))
		c.errors.WithLabelValues(string(call))
	}
	return c
}

// Observe records a call that has just ended.
func (c *Calls) Observe(call Call, began time.Time, err error) {
	c.duration.WithLabelValues(string(call)).Observe(time.Since(began).Seconds())
	if err != nil {
		c.errors.WithLabelValues(string(call)).Inc()
	}
}

// Describe implements prometheus.Collector.
func (c *Calls) Describe(descs chan<- *prometheus.Desc) {
	c.duration.Describe(descs)
	c.errors.Describe(descs)
}

// Collect implements prometheus.Collector.
func (c *Calls) Collect(metrics chan<- prometheus.Metric) {
	c.duration.Collect(metrics)
	c.errors.Collect(metrics)
}
