package cluster

import (
	"cmp"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// ShareCapacity is what is left for shares of the devices of one profile, on a node or on several nodes.
type ShareCapacity struct {
	// Node is empty in a sum over nodes.
	Node    string `json:"node,omitempty"`
	Driver  string `json:"driver"`
	Model   string `json:"model"`
	Profile string `json:"profile"`
	Enforcement
	// FreeMemory is what further shares can have together, if nothing else is allocated.
	FreeMemory int64 `json:"freeMemoryBytes"`
	// LargestMemory is the most that one share could get, and LargestCompute the compute that it could get with that.
	LargestMemory  int64 `json:"largestMemoryBytes"`
	LargestCompute int64 `json:"largestComputePercent"`
	// InUse is how many devices have shares, and Held is how many shares they have.
	InUse int `json:"inUse"`
	Held  int `json:"held"`
	// OutOfShares is the unused memory of the devices that have as many shares as they may.
	OutOfShares int64 `json:"-"`
}

// ShareCapacity returns what the node has left for shares, for each model, profile and enforcement.
func (n *Node) ShareCapacity() []ShareCapacity {
	// Idle twins of one profile can overlap, so each takes its counters from those that come after it.
	free := map[profileKey]Counters{}
	var perDevice []ShareCapacity
	for _, d := range n.Devices {
		if !d.Shareable() || !d.IsAccelerator() {
			continue
		}
		key := profileKey{d.Driver(), d.Model(), d.Profile()}
		if free[key] == nil {
			free[key] = slices.Clone(n.FreeCounters)
		}
		capacity := ShareCapacity{Node: n.Name, Driver: key.driver, Model: key.model, Profile: key.profile, Enforcement: d.Enforcement()}
		if capacity.Held = len(d.Shares()); capacity.Held > 0 {
			capacity.InUse = 1
			if count, limited := d.Left()[v1alpha1.CapacityShares]; limited && count == 0 {
				capacity.OutOfShares = d.Left()[memoryName]
			}
		}
		if !n.Unschedulable() && d.InService(nil) && d.HasRoom() && (d.Held() || free[key].Fits(d)) {
			left, mostCompute := d.Left(), MostConsumed(d.Capacity[v1alpha1.CapacityCompute])
			capacity.FreeMemory = left[memoryName]
			capacity.LargestMemory, capacity.LargestCompute = left[memoryName], min(left[v1alpha1.CapacityCompute], mostCompute.Value())
			if !d.Held() {
				free[key].Consume(d)
			}
		}
		perDevice = append(perDevice, capacity)
	}
	return sumShareCapacity(perDevice, n.Name)
}

// SumShareCapacity sums the share capacities of several nodes, by model, profile and enforcement.
func SumShareCapacity(perNode []ShareCapacity) []ShareCapacity { return sumShareCapacity(perNode, "") }

func sumShareCapacity(parts []ShareCapacity, node string) (totals []ShareCapacity) {
	for _, part := range slices.SortedStableFunc(slices.Values(parts), compareShareCapacities) {
		part.Node = node
		if len(totals) == 0 || compareShareCapacities(totals[len(totals)-1], part) != 0 {
			totals = append(totals, part)
			continue
		}
		total := &totals[len(totals)-1]
		total.FreeMemory += part.FreeMemory
		total.OutOfShares += part.OutOfShares
		total.InUse += part.InUse
		total.Held += part.Held
		if cmp.Or(cmp.Compare(part.LargestMemory, total.LargestMemory), cmp.Compare(part.LargestCompute, total.LargestCompute)) > 0 {
			total.LargestMemory, total.LargestCompute = part.LargestMemory, part.LargestCompute
		}
	}
	return totals
}

func compareShareCapacities(a, b ShareCapacity) int {
	return cmp.Or(cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Profile, b.Profile),
		cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Compute, b.Compute))
}
