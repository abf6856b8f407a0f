package metrics

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/internal/node/status"
	"github.com/kerf-dra/kerf/internal/node/taint"
)

var (
	leaderDesc   = newDesc("kerf_leader", "Whether this process publishes and recovers. Only that one has the other gauges.")
	unservedDesc = newDesc("kerf_unserved_cards", "Cards that the last discovery could not describe.")
	healthyDesc  = newDesc("kerf_chip_healthy", "Whether a chip is free of faults.", "chip", "model", "uuid")
	taintedDesc  = newDesc("kerf_tainted_devices", "Devices that Kerf or a cordon has tainted.", "key", "cause")
	freeDesc     = newDesc("kerf_free_partitions", "How many more devices of a profile fit, if no other is taken.", "model", "profile")
	infoDesc     = newDesc("kerf_device_info", "A prepared device and a pod that has it. UUID and GPU_I_ID are as dcgm-exporter has them.",
		"device", "chip", "profile", "UUID", "GPU_I_ID", "namespace", "claim", "pod")
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Node is a collector of the gauges that describe the node's chips and devices. It
// reads what the leader's loops have found, so a scrape never waits for the hardware.
type Node struct {
	Catalog func() *inventory.Snapshot
	State   func() nodestate.Snapshot
	// Taints returns Kerf's own taints and those of cordons.
	Taints func(*inventory.Snapshot, nodestate.Snapshot) []taint.Taint
	// Prepared returns the journal's records of prepared devices.
	Prepared func() ([]journal.Record, error)
	// Identified returns the prepared devices whose identity is known.
	Identified func() []status.Device
}

// Describe implements prometheus.Collector.
func (Node) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		leaderDesc, unservedDesc, healthyDesc, taintedDesc, freeDesc, infoDesc, twinDesc, shareMemoryDesc, shareComputeDesc,
	} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (n Node) Collect(metrics chan<- prometheus.Metric) {
	s := scrape{metrics}
	catalog, state := n.Catalog(), n.State()
	s.gauge(leaderDesc, oneIf(state.Leading))
	if !state.Leading {
		return
	}
	taints := n.Taints(catalog, state)
	s.gauge(unservedDesc, float64(len(catalog.Problems)))
	s.chipHealth(catalog.Cards, state)
	s.taintedDevices(taints)
	if records, err := n.Prepared(); err == nil {
		s.freePartitions(catalog.Cards, records, taint.PerDevice(taints).Unschedulable())
		s.openTwins(catalog, records)
		s.shares(records)
	}
	s.deviceInfo(n.Identified(), state.Usage)
}

// scrape sends the samples of one Collect.
type scrape struct{ metrics chan<- prometheus.Metric }

// gauge sends one sample. It drops a sample with a label that is not UTF-8, which
// would otherwise fail the whole scrape.
func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
		s.metrics <- metric
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s scrape) chipHealth(cards []device.Card, state nodestate.Snapshot) {
	for _, card := range cards {
		for _, chip := range card.Chips {
			_, faulty := state.Cards[card.ID].Fault(chip.Name)
			s.gauge(healthyDesc, oneIf(!faulty), chip.Name, chip.Model, chip.UUID)
		}
	}
}

func (s scrape) taintedDevices(taints []taint.Taint) {
	type labels struct{ key, cause string }
	counts := map[labels]int{}
	for _, t := range taints {
		if len(t.Devices) > 0 {
			counts[labels{t.Key, t.Value}] += len(t.Devices)
		}
	}
	for l, count := range counts {
		s.gauge(taintedDesc, float64(count), l.key, l.cause)
	}
}

func (s scrape) freePartitions(cards []device.Card, prepared []journal.Record, unschedulable sets.Set[string]) {
	consumed, unavailable := journal.ConsumedCounters(prepared), unschedulable.Clone()
	for _, record := range prepared {
		if !record.Admin {
			unavailable.Insert(record.Partition.DeviceName)
		}
	}
	type labels struct{ model, profile string }
	counts := map[labels]int{}
	for _, card := range cards {
		for _, devices := range packing.New([]device.Card{card}).Groups() {
			if devices[0].Shared { // a twin is no further partition
				continue
			}
			l := labels{card.Chips[0].Model, profileLabel(devices[0].PartitionSpec)}
			counts[l] += countFitting(card, devices, consumed, unavailable)
		}
	}
	for l, count := range counts {
		s.gauge(freeDesc, float64(count), l.model, l.profile)
	}
}

// countFitting returns how many of the devices could be allocated together, taken in order.
func countFitting(card device.Card, devices []device.AllocatableDevice, consumed device.CounterSets, unavailable sets.Set[string]) int {
	free := card.SharedCounters()
	free.Sub(consumed)
	count := 0
	for _, dev := range devices {
		// A pair of chips is not one more whole chip if the chips are also published singly.
		duplicate := len(dev.Chips) > 1 && len(card.Devices) > 1
		if !duplicate && !unavailable.Has(dev.DeviceName) && free.Covers(dev.ConsumesCounters) {
			free.Sub(dev.ConsumesCounters)
			count++
		}
	}
	return count
}

func (s scrape) deviceInfo(devices []status.Device, usage kubelet.Usage) {
	podsByClaim := map[types.NamespacedName][]string{}
	for _, held := range usage.Claims {
		if !slices.Contains(podsByClaim[held.Claim], held.Pod) {
			podsByClaim[held.Claim] = append(podsByClaim[held.Claim], held.Pod)
		}
	}
	// A claim can have several shares of one twin, and a second sample would fail the scrape.
	type claimedDevice struct{ namespace, claim, device string }
	seen := sets.New[claimedDevice]()
	for _, dev := range devices {
		claim, spec := dev.Record.Claim, dev.Record.Partition.PartitionSpec
		key := claimedDevice{claim.Namespace, claim.Name, spec.DeviceName}
		if dev.Record.Admin || seen.Has(key) {
			continue
		}
		seen.Insert(key)
		chipUUID := cmp.Or(dev.Identity.ParentUUID, dev.Identity.UUID)
		instanceID := ""
		if id := dev.Identity.GPUInstanceID; id != nil {
			instanceID = strconv.Itoa(*id)
		}
		pods := podsByClaim[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}]
		if len(pods) == 0 {
			pods = []string{""}
		}
		for _, pod := range pods {
			s.gauge(infoDesc, 1, spec.DeviceName, spec.Chips[0], profileLabel(spec), chipUUID, instanceID, claim.Namespace, claim.Name, pod)
		}
	}
}

func profileLabel(spec device.PartitionSpec) string { return cmp.Or(spec.Profile, "whole") }
