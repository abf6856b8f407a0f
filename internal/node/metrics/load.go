package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

var (
	chipUtilizationDesc = newDesc("kerf_chip_utilization_ratio", "The part of the time in which a chip worked, at the last reading.", "chip")
	chipMemoryDesc      = newDesc("kerf_chip_memory_used_bytes", "The memory in use on a chip.", "chip")
	chipTemperatureDesc = newDesc("kerf_chip_temperature_celsius", "A chip's temperature.", "chip")
	chipPowerDesc       = newDesc("kerf_chip_power_watts", "The power that a chip draws.", "chip")

	holderLabels          = []string{"chip", "device", "share", "namespace", "claim", "pod"}
	deviceUtilizationDesc = newDesc("kerf_device_utilization_ratio",
		"The part of the time in which a claim's device worked for the claim, at the last reading.", holderLabels...)
	deviceMemoryDesc = newDesc("kerf_device_memory_used_bytes", "The memory that a claim uses on a device.", holderLabels...)
	deviceIdleDesc   = newDesc("kerf_device_idle_since_timestamp_seconds",
		"Since when no reading has shown work for a claim on a device.", holderLabels...)
)

// Load is a collector of the latest readings that the function returns. An absent figure has no sample.
type Load func() []v1alpha1.ChipLoad

// Describe implements prometheus.Collector.
func (Load) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		chipUtilizationDesc, chipMemoryDesc, chipTemperatureDesc, chipPowerDesc, deviceUtilizationDesc, deviceMemoryDesc, deviceIdleDesc,
	} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (l Load) Collect(metrics chan<- prometheus.Metric) {
	s := scrape{metrics}
	for _, chip := range l() {
		gaugeIfGiven(s, chipUtilizationDesc, chip.UtilizationPercent, 100, chip.Chip)
		gaugeIfGiven(s, chipMemoryDesc, chip.MemoryUsedBytes, 1, chip.Chip)
		gaugeIfGiven(s, chipTemperatureDesc, chip.TemperatureCelsius, 1, chip.Chip)
		gaugeIfGiven(s, chipPowerDesc, chip.PowerMilliwatts, 1000, chip.Chip)
		for _, dev := range chip.Devices {
			// The load of a claim with several pods is that of no single one.
			pod := ""
			if len(dev.Pods) == 1 {
				pod = dev.Pods[0]
			}
			labels := []string{chip.Chip, dev.Device, dev.ShareID, dev.Namespace, dev.Claim, pod}
			gaugeIfGiven(s, deviceUtilizationDesc, dev.UtilizationPercent, 100, labels...)
			gaugeIfGiven(s, deviceMemoryDesc, dev.MemoryUsedBytes, 1, labels...)
			if dev.IdleSince != nil {
				s.gauge(deviceIdleDesc, float64(dev.IdleSince.Unix()), labels...)
			}
		}
	}
}

// gaugeIfGiven sends a figure in the metric's unit, unless the figure is absent.
func gaugeIfGiven[T int32 | int64](s scrape, desc *prometheus.Desc, figure *T, perUnit float64, labels ...string) {
	if figure != nil {
		s.gauge(desc, float64(*figure)/perUnit, labels...)
	}
}
