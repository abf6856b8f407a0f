package explain

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// requestMatch is the devices of one node that one request selects.
type requestMatch struct {
	candidates []candidate
	// leastMemory is the least memory, of all of its devices together, that would satisfy the request.
	leastMemory int64
	// count is how many devices the request needs, or 0 if that depends on which alternative is chosen.
	count int64
}

// candidate is a device or a share that a request selects, with the taints that keep the request off the device.
type candidate struct {
	*cluster.Device
	untolerated []cluster.Taint
}

// matchRequests matches each request of the claims on a node. unmatched is the last request that selects nothing, or nil.
func (q query) matchRequests(ctx context.Context, n *cluster.Node) (matches []requestMatch, unmatched *resourceapi.DeviceRequest) {
	for _, claim := range q.claims {
		for _, request := range claim.Spec.Devices.Requests {
			match := q.matchRequest(ctx, n, request)
			if len(match.candidates) == 0 {
				unmatched = &request
			}
			matches = append(matches, match)
		}
	}
	return matches, unmatched
}

func (q query) matchRequest(ctx context.Context, n *cluster.Node, request resourceapi.DeviceRequest) (match requestMatch) {
	alternatives := cluster.Alternatives(request)
	for _, alternative := range alternatives {
		selected, _ := q.Select(ctx, n.Devices, alternative) // the allocator has already reported any selector that fails
		count := cluster.DevicesNeeded(alternative, len(selected))
		for _, d := range cluster.AsRequested(selected, alternative) {
			if memory := d.Memory * count; len(match.candidates) == 0 || memory < match.leastMemory {
				match.leastMemory = memory
			}
			match.candidates = append(match.candidates, candidate{d, d.UntoleratedTaints(alternative.Tolerations)})
		}
		if len(alternatives) == 1 {
			match.count = count
		}
	}
	return match
}

// tolerated returns the candidates that no taint keeps the request off.
func (m requestMatch) tolerated() (devices []*cluster.Device) {
	for _, c := range m.candidates {
		if len(c.untolerated) == 0 {
			devices = append(devices, c.Device)
		}
	}
	return devices
}

// enoughMemoryIsFree reports whether enough memory is free for each request alone, and for all requests together,
// if the position of that memory did not matter.
func enoughMemoryIsFree(matches []requestMatch) bool {
	var allDevices []*cluster.Device
	var allNeeded int64
	for _, match := range matches {
		devices := match.tolerated()
		if match.leastMemory <= 0 || usableFreeMemory(devices) < match.leastMemory || match.wantsShares() && !match.sharesAreFragmented() {
			return false
		}
		allDevices = append(allDevices, devices...)
		allNeeded += match.leastMemory
	}
	return allNeeded > 0 && usableFreeMemory(allDevices) >= allNeeded
}

// usableFreeMemory sums the free memory of the devices' partitionable chips. A chip on which no device fits counts as full.
// What shares leave of a device counts for further shares. It counts for other devices only if all shares could do
// with one device fewer.
func usableFreeMemory(devices []*cluster.Device) (free int64) {
	var unused, smallest int64
	seen := map[*cluster.Chip]bool{}
	for _, d := range devices {
		for _, chip := range d.Chips {
			if seen[chip] {
				continue
			}
			seen[chip] = true
			if chip.Partitionable() && slices.ContainsFunc(chip.Devices, (*cluster.Device).Fits) {
				free += chip.FreeMemory()
			}
			for _, shared := range cluster.FilterDevices(chip.Devices, hasShares) {
				unused += shared.Left()[v1alpha1.CapacityMemory]
				smallest = min(cmp.Or(smallest, shared.Memory), shared.Memory)
			}
		}
	}
	if unused >= smallest || slices.ContainsFunc(devices, (*cluster.Device).IsShare) {
		free += unused
	}
	return free
}
