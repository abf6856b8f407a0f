package driver

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/packing"
)

const (
	prepareCall   = "prepare"
	unprepareCall = "unprepare"
)

// callMetrics count the kubelet's calls, one for each claim.
type callMetrics struct {
	duration *prometheus.HistogramVec
	errors   *prometheus.CounterVec
}

func newCallMetrics() callMetrics {
	m := callMetrics{
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kerf_call_duration_seconds", Help: "Time to prepare or unprepare a claim, failures included.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 20, 45},
		}, []string{"call"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kerf_call_errors_total", Help: "Claims that failed to prepare or unprepare.",
		}, []string{"call"}),
	}
	// A series that starts at 1 hides its first error from increase().
	for _, call := range []string{prepareCall, unprepareCall} {
		m.duration.WithLabelValues(call)
		m.errors.WithLabelValues(call)
	}
	return m
}

func (m callMetrics) observe(call string, began time.Time, err error) {
	m.duration.WithLabelValues(call).Observe(time.Since(began).Seconds())
	if err != nil {
		m.errors.WithLabelValues(call).Inc()
	}
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	leaderDesc   = gauge("kerf_leader", "Whether this process publishes and recovers. Only that one has the other gauges.")
	unservedDesc = gauge("kerf_unserved_cards", "Cards that the last discovery could not describe.")
	healthyDesc  = gauge("kerf_chip_healthy", "Whether a chip is free of faults.", "chip", "model", "uuid")
	taintedDesc  = gauge("kerf_tainted_devices", "Devices that Kerf or a cordon has tainted.", "key", "cause")
	freeDesc     = gauge("kerf_free_partitions", "How many more devices of a profile fit, if no other is taken.", "model", "profile")
	infoDesc     = gauge("kerf_device_info", "A prepared device and a pod that has it. UUID and GPU_I_ID are as dcgm-exporter has them.",
		"device", "chip", "profile", "UUID", "GPU_I_ID", "namespace", "claim", "pod")
)

// Register adds the driver's metrics to a registry.
func (d *Driver) Register(registry prometheus.Registerer) {
	prometheus.WrapRegistererWith(prometheus.Labels{"driver": d.Vendor.Driver}, registry).
		MustRegister(d.calls.duration, d.calls.errors, stateCollector{d})
}

// Misconfigured reports whether the configuration does not suit some card.
func (d *Driver) Misconfigured() bool { return d.catalog.Snapshot().Misconfigured > 0 }

// stateCollector reads what the loops have found and the cordons, and never the hardware.
type stateCollector struct{ *Driver }

func (stateCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, unservedDesc, healthyDesc, taintedDesc, freeDesc, infoDesc} {
		descs <- desc
	}
}

type emitter func(desc *prometheus.Desc, value int, labels ...string)

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (c stateCollector) Collect(metrics chan<- prometheus.Metric) {
	emit := emitter(func(desc *prometheus.Desc, value int, labels ...string) {
		// A label that is not UTF-8 costs one series, not the scrape.
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...); err == nil {
			metrics <- metric
		}
	})
	leading := c.leading.Load()
	if emit(leaderDesc, oneIf(leading)); !leading {
		return
	}
	catalog := c.catalog.Snapshot()
	found, _ := c.board.read()
	emit(unservedDesc, len(catalog.Problems))
	for _, card := range catalog.Cards {
		for _, chip := range card.Chips {
			_, faulty := found.conditions[card.ID].faultOf(chip.Name)
			emit(healthyDesc, oneIf(!faulty), chip.Name, chip.Model, chip.UUID)
		}
	}
	tainted, barred := map[[2]string]int{}, map[string]bool{}
	for _, b := range append(c.bans(catalog, found), c.cordonRules(catalog, found)) {
		for _, name := range b.devices {
			tainted[[2]string{b.taint.Key, b.taint.Value}]++
			barred[name] = barred[name] || b.taint.Effect != resourceapi.DeviceTaintEffectNone
		}
	}
	for labels, count := range tainted {
		emit(taintedDesc, count, labels[:]...)
	}
	if records, err := c.claims.Prepared(); err == nil {
		emitFree(emit, catalog, records, barred)
	}
	c.emitInfo(emit, found)
}

func profileLabel(spec device.PartitionSpec) string { return cmp.Or(spec.Profile, "whole") }

func emitFree(emit emitter, catalog *inventory.Snapshot, records []journal.Record, barred map[string]bool) {
	free := map[[2]string]int{}
	for _, card := range catalog.Cards {
		for _, devices := range packing.New([]device.Card{card}).Groups() {
			left := card.SharedCounters()
			for _, record := range records {
				left.Sub(record.ConsumesCounters)
			}
			labels := [2]string{card.Chips[0].Model, profileLabel(devices[0].PartitionSpec)}
			for _, dev := range devices {
				held := slices.ContainsFunc(records, func(r journal.Record) bool { return !r.Admin && r.Partition.DeviceName == dev.DeviceName })
				fits := !held && !barred[dev.DeviceName] && left.Covers(dev.ConsumesCounters)
				// A pair is not one more whole chip where its dies are offered too.
				fits = fits && (len(dev.Chips) == 1 || len(card.Devices) == 1)
				if free[labels] += oneIf(fits); fits {
					left.Sub(dev.ConsumesCounters)
				}
			}
		}
	}
	for labels, count := range free {
		emit(freeDesc, count, labels[:]...)
	}
}

func (c stateCollector) emitInfo(emit emitter, found findings) {
	pods := map[types.NamespacedName][]string{}
	for _, held := range found.usage.Claims {
		if !slices.Contains(pods[held.Claim], held.Pod) {
			pods[held.Claim] = append(pods[held.Claim], held.Pod)
		}
	}
	for claim, status := range c.reporter.reported() {
		holders := pods[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}]
		if holders == nil {
			holders = []string{""}
		}
		for name, s := range status {
			if s.identity == nil || s.record.Admin {
				continue
			}
			var instance string
			if id := s.identity.GPUInstanceID; id != nil {
				instance = strconv.Itoa(*id)
			}
			spec := s.record.Partition.PartitionSpec
			for _, pod := range holders {
				emit(infoDesc, 1, name, spec.Chips[0], profileLabel(spec), cmp.Or(s.identity.ParentUUID, s.identity.UUID), instance, claim.Namespace, claim.Name, pod)
			}
		}
	}
}
