package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// New builds the model of a snapshot. It does not change the snapshot's objects.
func New(s *snapshot.Snapshot) *Cluster {
	c := &Cluster{
		Gaps:           s.Gaps,
		Classes:        s.Classes,
		deployments:    s.Deployments,
		jobs:           s.Jobs,
		createFailures: latestCreateFailures(s.Events),
		namespaces:     map[string]*corev1.Namespace{},
		nodes:          map[string]*Node{},
		devices:        map[structured.DeviceID]*Device{},
		pods:           map[types.NamespacedName]*Pod{},
		claims:         map[types.NamespacedName]*Claim{},
	}
	for _, namespace := range s.Namespaces {
		c.namespaces[namespace.Name] = namespace
	}
	c.addNodes(s)
	c.markCordonedChips(s.TaintRules)
	for _, claim := range s.Claims {
		c.addClaim(claim)
	}
	slices.SortFunc(c.Claims, compareNames)
	for _, pod := range s.Pods {
		c.addPod(pod)
	}
	for _, n := range c.Nodes {
		n.markOverdrawnPools()
	}
	return c
}

// addNodes adds each node that has a Node object or a slice, with the node's chips and devices.
func (c *Cluster) addNodes(s *snapshot.Snapshot) {
	for _, object := range s.Nodes {
		c.nodes[object.Name] = &Node{Name: object.Name, Object: object, Available: allocatableResources(object)}
	}
	rules := indexTaintRules(s.TaintRules)
	for _, published := range s.Slices {
		slice := rules.apply(published)
		if slice.Spec.NodeName == nil {
			c.NodelessSlices = append(c.NodelessSlices, slice)
			continue
		}
		name := *slice.Spec.NodeName
		if c.nodes[name] == nil {
			c.nodes[name] = &Node{Name: name}
		}
		c.nodes[name].Slices = append(c.nodes[name].Slices, slice)
	}
	c.Nodes = slices.SortedFunc(maps.Values(c.nodes), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range c.Nodes {
		n.readSlices()
		for _, d := range n.Devices {
			c.devices[d.ID] = d
		}
	}
}

// addClaim adds a claim, and charges the claim's devices to their nodes' counters.
func (c *Cluster) addClaim(object *resourceapi.ResourceClaim) {
	claim := &Claim{ResourceClaim: object}
	c.Claims = append(c.Claims, claim)
	c.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	for _, result := range claim.Results() {
		d := c.Device(result)
		if d != nil {
			claim.AllocatedDevices = append(claim.AllocatedDevices, d)
		}
		switch {
		case ptr.Deref(result.AdminAccess, false):
			// Admin access leaves the device free for others.
		case d == nil:
			c.nodelessClaims = append(c.nodelessClaims, claim)
		case !slices.Contains(d.Holders, claim):
			// A device consumes its counters once, however many claims share the device.
			if !d.Held() {
				d.Node.FreeCounters.Consume(d)
			}
			d.Holders = append(d.Holders, claim)
			claim.HeldDevices = append(claim.HeldDevices, d)
		}
	}
}

// addPod adds a pod, links the pod with its claims, and charges its requests to its node.
func (c *Cluster) addPod(object *corev1.Pod) {
	pod := &Pod{Pod: object}
	c.pods[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod
	if n := c.nodes[pod.Spec.NodeName]; n != nil && !pod.Ended() {
		n.Available = n.Available.Minus(pod.Requests())
	}
	for name := range resourceclaim.PodClaims(object) {
		if claim := c.Claim(pod.Namespace, name); claim != nil && !slices.Contains(pod.Claims, claim) {
			pod.Claims = append(pod.Claims, claim)
			claim.Pods = append(claim.Pods, pod)
		}
	}
}
