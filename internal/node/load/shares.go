package load

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// shareDivider divides the load of a card's twins among their shares. The hardware knows
// processes and not shares, so a share gets a figure only where no other could have caused it.
type shareDivider struct {
	records []journal.Record
	usage   kubelet.Usage
	// podOf returns the pod of a process, or an empty name.
	podOf func(pid int) types.NamespacedName
}

// loadOf returns a record's part of what goes on on its device.
func (d shareDivider) loadOf(record journal.Record, activity device.Activity) v1alpha1.Load {
	if !record.Partition.IsShare() {
		return activity.Load
	}
	shares := slices.DeleteFunc(slices.Clone(d.records), func(other journal.Record) bool {
		return other.Partition.DeviceName != record.Partition.DeviceName
	})
	var own, unclear []device.ProcessReading
	// ambiguous says that a process is this share's or another's, since its pod has both.
	ambiguous := false
	for _, process := range activity.Processes {
		owners := d.sharesOf(process, shares)
		mine := slices.Contains(owners, keyOf(record))
		switch {
		case mine && len(owners) == 1:
			own = append(own, process)
		case mine, len(owners) == 0:
			unclear, ambiguous = append(unclear, process), ambiguous || mine
		}
	}

	load := v1alpha1.Load{UtilizationPercent: shareUtilization(activity, own, unclear)}
	// A process without an owner, such as an MPS server, has memory of its own, and none of its clients'.
	// But a share without any process may only seem so, if the hardware hides processes from Kerf.
	allKnown := len(activity.Processes) > 0 && len(unclear) == 0 && sum(activity.Processes, memoryOf) != nil
	if !ambiguous && (len(own) > 0 || allKnown) {
		load.MemoryUsedBytes = sum(own, memoryOf)
	}
	if len(shares) == 1 {
		load.UtilizationPercent = cmp.Or(load.UtilizationPercent, activity.UtilizationPercent)
		load.MemoryUsedBytes = cmp.Or(load.MemoryUsedBytes, activity.MemoryUsedBytes)
	}
	return load
}

// shareUtilization returns a share's utilisation, given its own processes and those that may be working for it.
func shareUtilization(twin device.Activity, own, unclear []device.ProcessReading) *int32 {
	if total := sum(twin.Processes, utilizationOf); total == nil || *total == 0 {
		// No process explains any work, so only a twin that rests tells something of its shares.
		if isIdle(twin.Load) {
			return twin.UtilizationPercent
		}
		return nil
	}
	// An MPS server can be credited with the work of all its clients.
	if *sum(unclear, utilizationOf) > 0 {
		return nil
	}
	return new(min(*sum(own, utilizationOf), 100))
}

// sharesOf returns those of the shares that the process's pod has.
func (d shareDivider) sharesOf(process device.ProcessReading, shares []journal.Record) (owners []holderKey) {
	pod := d.podOf(process.PID)
	for _, share := range shares {
		if share.Claim.Namespace == pod.Namespace && slices.Contains(podsOf(share.Claim, d.usage), pod.Name) {
			owners = append(owners, keyOf(share))
		}
	}
	return owners
}

func memoryOf(p device.ProcessReading) *int64      { return p.MemoryUsedBytes }
func utilizationOf(p device.ProcessReading) *int32 { return p.UtilizationPercent }

// sum adds up one figure of the processes. It returns nil if any of them lacks the figure.
func sum[T int32 | int64](processes []device.ProcessReading, figureOf func(device.ProcessReading) *T) *T {
	var total T
	for _, process := range processes {
		figure := figureOf(process)
		if figure == nil {
			return nil
		}
		total += *figure
	}
	return &total
}
