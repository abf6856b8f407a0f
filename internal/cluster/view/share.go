package view

import (
	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// Amounts are the size of a share, or what is left for shares.
type Amounts struct {
	Memory int64 `json:"memoryBytes"`
	// Compute is 0 for a share that has no cap.
	Compute int64 `json:"computePercent"`
}

func newAmounts(amounts cluster.Amounts) Amounts {
	return Amounts{Memory: amounts[v1alpha1.CapacityMemory], Compute: amounts[v1alpha1.CapacityCompute]}
}

func (a Amounts) String() string { return cluster.FormatShare(a.Memory, a.Compute) }

// Sharing is how a device is shared.
type Sharing struct {
	cluster.Enforcement
	Shares []HeldShare `json:"shares"`
	// Left is what the shares leave, and SharesLeft is how many more there may be, if the device limits that.
	Left       Amounts `json:"left"`
	SharesLeft *int64  `json:"sharesLeft,omitempty"`
}

// HeldShare is a share with the claim that holds it.
type HeldShare struct {
	Namespace string   `json:"namespace"`
	Claim     string   `json:"claim"`
	Pods      []string `json:"pods,omitempty"`
	// Anonymous says that another namespace holds the share. The fields above are then empty.
	Anonymous bool `json:"anonymous,omitempty"`
	Amounts
}

// newSharing returns nil for a device that has no shares.
func newSharing(d *cluster.Device) *Sharing {
	if len(d.Shares()) == 0 {
		return nil
	}
	left := d.Left()
	view := &Sharing{Enforcement: d.Enforcement(), Left: newAmounts(left)}
	if count, limited := left[v1alpha1.CapacityShares]; limited {
		view.SharesLeft = &count
	}
	for _, share := range d.Shares() {
		holder := share.Holders[0]
		view.Shares = append(view.Shares, HeldShare{Namespace: holder.Namespace, Claim: holder.Name, Pods: podNames(holder),
			Anonymous: holder.Anonymous(), Amounts: newAmounts(share.Amounts())})
	}
	return view
}

// Share is what a claim has of a shared device.
type Share struct {
	Amounts
	cluster.Enforcement
}

// Free is what is free: the items for devices that one claim has to itself, and Shares for shares.
type Free struct {
	List[cluster.FreeCapacity]
	Shares []cluster.ShareCapacity `json:"shares,omitempty"`
}

// NewFree returns what is free on each of some nodes, or on all of them together.
func NewFree(missing snapshot.Gaps, nodes []*cluster.Node, perNode bool) Free {
	var devices []cluster.FreeCapacity
	var shares []cluster.ShareCapacity
	for _, n := range nodes {
		devices, shares = append(devices, n.FreeCapacity()...), append(shares, n.ShareCapacity()...)
	}
	if !perNode {
		devices, shares = cluster.SumFreeCapacity(devices), cluster.SumShareCapacity(shares)
	}
	return Free{List: NewList(missing, devices), Shares: shares}
}
