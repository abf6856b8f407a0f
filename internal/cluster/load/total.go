package load

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Total is the load of several devices, beside what their claims asked for.
type Total struct {
	// MemoryBytes is absent unless the size of each device is known.
	MemoryBytes *int64 `json:"memoryBytes,omitempty"`
	// ComputePercent is the sum of the caps of those shares that have one.
	ComputePercent int64 `json:"computePercent,omitempty"`
	// Load has the mean utilization and the sum of the memory in use. A figure is absent unless each device gives it.
	v1alpha1.Load
	// Partial has the figures that only some of the devices give.
	Partial *Partial `json:"partial,omitempty"`
	// IdleSince is when the last of the devices fell idle. It is absent unless each is idle.
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
}

// Partial is the mean and the sum over those devices that give a figure, with the number of those devices.
type Partial struct {
	v1alpha1.Load
	UtilizationDevices int `json:"utilizationDevices,omitempty"`
	MemoryUsedDevices  int `json:"memoryUsedDevices,omitempty"`
}

func totalOf(holdings []Holding) Total {
	parts := make([]v1alpha1.HeldLoad, len(holdings))
	for i, h := range holdings {
		parts[i] = h.HeldLoad
	}
	return addUp(parts)
}

func addUp(parts []v1alpha1.HeldLoad) (total Total) {
	var memory, used, percent int64
	var withUsed, withPercent int
	for _, part := range parts {
		memory += part.MemoryBytes
		total.ComputePercent += part.ComputePercent
		if part.UtilizationPercent != nil {
			percent += int64(*part.UtilizationPercent)
			withPercent++
		}
		if part.MemoryUsedBytes != nil {
			used += *part.MemoryUsedBytes
			withUsed++
		}
	}
	if !slices.ContainsFunc(parts, func(part v1alpha1.HeldLoad) bool { return part.MemoryBytes == 0 }) {
		total.MemoryBytes = &memory
	}
	var partial Partial
	if withPercent > 0 {
		// The mean is rounded up, so that 0 means that no device works.
		mean := int32((percent + int64(withPercent) - 1) / int64(withPercent))
		if withPercent == len(parts) {
			total.UtilizationPercent = &mean
		} else {
			partial.UtilizationPercent, partial.UtilizationDevices = &mean, withPercent
		}
	}
	if withUsed > 0 {
		if withUsed == len(parts) {
			total.MemoryUsedBytes = &used
		} else {
			partial.MemoryUsedBytes, partial.MemoryUsedDevices = &used, withUsed
		}
	}
	if partial != (Partial{}) {
		total.Partial = &partial
	}
	total.IdleSince = allIdleSince(parts)
	return total
}

func allIdleSince(parts []v1alpha1.HeldLoad) (latest *metav1.Time) {
	for _, part := range parts {
		if part.IdleSince == nil {
			return nil
		}
		if latest == nil || latest.Before(part.IdleSince) {
			latest = part.IdleSince
		}
	}
	return latest
}
