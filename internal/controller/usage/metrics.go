package usage

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// The counters follow the stored totals, so that a gap is counted by the controller that fills it, and only by that one.
var (
	deviceSeconds = newCounter("kerf_usage_device_seconds_total", "Time for which whole chips, partitions and shares were allocated.")
	chipSeconds   = newCounter("kerf_usage_chip_seconds_total", "Device time, with each device as its fraction of a chip's memory.")
	memorySeconds = newCounter("kerf_usage_memory_byte_seconds_total", "Allocated device memory, multiplied by the time.")
	doubtSeconds  = newCounter("kerf_usage_unobserved_device_seconds_total", "Device time for which claims may have been allocated.")
	counters      = []*prometheus.CounterVec{deviceSeconds, chipSeconds, memorySeconds, doubtSeconds}

	unobservedSeconds = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "kerf_usage_unobserved_seconds_total", Help: "Time in which claims could come and go unseen.",
	})
	// accountedUntil is a vector without labels, so that it is absent while the job is switched off.
	accountedUntil = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "kerf_usage_accounted_until_timestamp_seconds", Help: "The time up to which this controller has stored the totals.",
	}, nil)

	// exported has the namespaces that have series.
	exported = sets.New[string]()
)

func newCounter(name, help string) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: name, Help: help}
	return promauto.With(metrics.Registry).NewCounterVec(options, []string{"namespace", "model", "size"})
}

// startSeries exports a charge's series at 0, so that increase() can see their first count.
func startSeries(charge *v1alpha1.UsageCharge) {
	for _, d := range charge.Devices {
		countRow(charge.Namespace, v1alpha1.UsageRow{Model: d.Model, Size: d.Size})
	}
}

func count(stored []v1alpha1.NamespaceUsage, unobserved time.Duration) {
	for _, namespace := range stored {
		for _, row := range namespace.Rows {
			countRow(namespace.Name, row)
		}
	}
	unobservedSeconds.Add(unobserved.Seconds())
}

func countRow(namespace string, row v1alpha1.UsageRow) {
	exported.Insert(namespace)
	deviceSeconds.WithLabelValues(namespace, row.Model, row.Size).Add(float64(row.DeviceMillis) / 1000)
	chipSeconds.WithLabelValues(namespace, row.Model, row.Size).Add(float64(row.ChipMillis) / 1000)
	memorySeconds.WithLabelValues(namespace, row.Model, row.Size).Add(float64(row.MemoryMiBSeconds) * (1 << 20))
	if row.UnobservedDeviceMillis > 0 {
		doubtSeconds.WithLabelValues(namespace, row.Model, row.Size).Add(float64(row.UnobservedDeviceMillis) / 1000)
	}
}

// dropSeriesExcept forgets the namespaces that have held nothing for a whole day, so that deleted ones do not pile up.
func dropSeriesExcept(active []v1alpha1.NamespaceUsage) {
	idle := exported.Clone()
	for _, namespace := range active {
		idle.Delete(namespace.Name)
	}
	for namespace := range idle {
		exported.Delete(namespace)
		for _, counter := range counters {
			counter.DeletePartialMatch(prometheus.Labels{"namespace": namespace})
		}
	}
}
