package metrics

import (
	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

var (
	twinDesc = newDesc("kerf_twin_allocated_ratio", "The part of a capacity that the prepared shares of a twin have. Idle twins are left out.",
		"device", "chip", "profile", "capacity")
	shareMemoryDesc = newDesc("kerf_share_memory_bytes", "The memory that a claim has of a twin.",
		"device", "chip", "namespace", "claim", "enforcement")
	shareComputeDesc = newDesc("kerf_share_compute_ratio", "The part of a device's compute that a claim has of its twin. 0 means no cap.",
		"device", "chip", "namespace", "claim", "enforcement")
)

func (s scrape) openTwins(catalog *inventory.Snapshot, prepared []journal.Record) {
	for name, used := range journal.ShareUsage(prepared) {
		_, twin, _ := catalog.Find(name)
		for capacity, amount := range used {
			if total := twin.Capacity[capacity]; total > 0 {
				s.gauge(twinDesc, float64(amount)/float64(total), name, twin.Chips[0], profileLabel(twin.PartitionSpec), capacity)
			}
		}
	}
}

// shares adds up the shares that one claim has of one twin.
func (s scrape) shares(prepared []journal.Record) {
	type labels struct {
		device, chip, namespace, claim string
		mechanism                      v1alpha1.Mechanism
	}
	memory, percent := map[labels]int64{}, map[labels]int64{}
	for _, record := range prepared {
		if !record.Partition.IsShare() {
			continue
		}
		share := record.Partition.Share
		under := func(mechanism v1alpha1.Mechanism) labels {
			return labels{record.Partition.DeviceName, record.Partition.Chips[0], record.Claim.Namespace, record.Claim.Name, mechanism}
		}
		memory[under(share.Enforcement.Memory)] += share.Memory
		percent[under(share.Enforcement.Compute)] += share.Compute
	}
	for l, bytes := range memory {
		s.gauge(shareMemoryDesc, float64(bytes), l.device, l.chip, l.namespace, l.claim, string(l.mechanism))
	}
	for l, compute := range percent {
		s.gauge(shareComputeDesc, float64(compute)/100, l.device, l.chip, l.namespace, l.claim, string(l.mechanism))
	}
}
