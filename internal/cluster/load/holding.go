// Package load says how busy the cluster's devices are, beside what their claims asked for.
//
// The claims decide who holds what: each allocated device is a Holding. The nodes only supply figures for those
// holdings, so a node cannot report on a device of another node. Users who may not ask the nodes get the figures from
// the NamespaceLoad that the controller keeps in their namespace. ByPod, ByNamespace and ByChip add the holdings up.
package load

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Holding is what one claim has of one device: a whole chip, a pair, a partition or a share. It refers to no part of the model.
type Holding struct {
	Namespace string `json:"namespace"`
	Node      string `json:"node"`
	// Chips are known only if the device is published, and the user may list ResourceSlices.
	Chips []string `json:"chips,omitempty"`
	Pods  []string `json:"pods,omitempty"`
	v1alpha1.HeldLoad
	// Time is when the figures were read.
	Time *metav1.Time `json:"time,omitempty"`

	claimCreated metav1.Time
}

// Holdings returns, without figures, the devices of some drivers that claims hold. They are sorted by namespace and claim.
func Holdings(c *cluster.Cluster, drivers []string) (holdings []Holding) {
	for _, claim := range c.Claims {
		for _, result := range claim.Results() {
			if cluster.Counts(result, drivers) {
				holdings = append(holdings, newHolding(c, claim, result))
			}
		}
	}
	return holdings
}

func newHolding(c *cluster.Cluster, claim *cluster.Claim, result resourceapi.DeviceRequestAllocationResult) Holding {
	// Each of Kerf's pools has the name of its node.
	h := Holding{Namespace: claim.Namespace, Node: result.Pool, Pods: holdingPods(c, claim), claimCreated: claim.CreationTimestamp}
	h.HeldDevice = v1alpha1.HeldDevice{
		Claim: claim.Name, ClaimUID: claim.UID, Driver: result.Driver, Device: result.Device, ShareID: string(ptr.Deref(result.ShareID, "")),
	}
	if d := c.Device(result); d != nil && d.IsAccelerator() {
		h.Profile, h.MemoryBytes = d.Profile(), d.Memory
		for _, chip := range d.Chips {
			h.Chips = append(h.Chips, chip.Name)
		}
	}
	if result.ShareID != nil {
		memory, compute := result.ConsumedCapacity[v1alpha1.CapacityMemory], result.ConsumedCapacity[v1alpha1.CapacityCompute]
		h.MemoryBytes, h.ComputePercent = memory.Value(), compute.Value()
	}
	return h
}

// holdingPods names the claim's pods that have a node and have not ended. The claim's status names those that cannot be read.
func holdingPods(c *cluster.Cluster, claim *cluster.Claim) (names []string) {
	for _, pod := range claim.Pods {
		if pod.Spec.NodeName != "" && !pod.Ended() {
			names = append(names, pod.Name)
		}
	}
	for _, consumer := range claim.Status.ReservedFor {
		if consumer.Resource == "pods" && c.Pod(claim.Namespace, consumer.Name) == nil {
			names = append(names, consumer.Name)
		}
	}
	slices.Sort(names)
	return names
}

// NodesOf names the nodes of some holdings, each once.
func NodesOf(holdings []Holding) (nodes []string) {
	for _, h := range holdings {
		nodes = append(nodes, h.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Unread reports whether the device may have figures that could not be read.
func (h *Holding) Unread() bool { return h.Problem != "" && h.Problem != v1alpha1.LoadNotPrepared }

// idleAtMostSince moves an earlier IdleSince up to the given time.
func (h *Holding) idleAtMostSince(start metav1.Time) {
	if h.IdleSince != nil && h.IdleSince.Before(&start) {
		h.IdleSince = new(start)
	}
}
