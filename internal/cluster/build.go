package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// New builds the model of a snapshot. It does not change the snapshot's objects.
func New(s *snapshot.Snapshot) *Cluster { return Rebuild(&Cluster{}, s) }

// Rebuild is New for a later snapshot of the same cluster. Reading the slices is most of
// the work, so it takes over the nodes whose slices and taint rules have not changed.
// The earlier Cluster must not be used afterwards.
func Rebuild(earlier *Cluster, s *snapshot.Snapshot) *Cluster {
	s = withStandIns(s)
	c := &Cluster{
		Gaps:        s.UnfilledGaps(),
		Classes:     s.Classes,
		Deployments: s.Deployments,
		Jobs:        s.Jobs,
		taintRules:  s.TaintRules,
		storage:     indexStorage(s),
		events:      latestEvents(s.Events),
		quotas:      map[string][]*corev1.ResourceQuota{},
		namespaces:  map[string]*corev1.Namespace{},
		nodes:       map[string]*Node{},
		pools:       map[poolID][]*pool{},
		pods:        make(map[types.NamespacedName]*Pod, len(s.Pods)),
		claims:      make(map[types.NamespacedName]*Claim, len(s.Claims)),
	}
	for _, namespace := range s.Namespaces {
		c.namespaces[namespace.Name] = namespace
	}
	for _, quota := range s.Quotas {
		c.quotas[quota.Namespace] = append(c.quotas[quota.Namespace], quota)
	}
	c.addNodes(s, earlier)
	c.markCordonedChips(s.TaintRules)
	c.plans = indexPlans(s)
	for _, claim := range s.Claims {
		c.addClaim(claim)
	}
	slices.SortFunc(c.Claims, func(a, b *Claim) int { return compareNames(&a.ObjectMeta, &b.ObjectMeta) })
	for _, pod := range s.Pods {
		c.addPod(pod, earlier)
	}
	c.addOtherNamespaces(s)
	for _, n := range c.Nodes {
		n.markOverdrawnPools()
	}
	return c
}

// addNodes adds each node that has a Node object or a slice, with the node's chips and devices.
func (c *Cluster) addNodes(s *snapshot.Snapshot, earlier *Cluster) {
	rules := indexTaintRules(s.TaintRules)
	published := map[string][]*resourceapi.ResourceSlice{}
	for _, object := range s.Nodes {
		published[object.Name] = nil
	}
	for _, slice := range s.Slices {
		if name := slice.Spec.NodeName; name != nil {
			published[*name] = append(published[*name], slice)
		} else {
			c.NodelessSlices = append(c.NodelessSlices, rules.apply(slice))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(published)) {
		n := earlier.nodes[name]
		if source := sourceOf(published[name], rules); n != nil && n.source.equals(source) {
			n.forgetUse()
		} else {
			n = &Node{Name: name, source: source}
			for _, slice := range published[name] {
				n.Slices = append(n.Slices, rules.apply(slice))
			}
			n.readSlices()
		}
		c.Nodes, c.nodes[name] = append(c.Nodes, n), n
		for _, p := range n.pools {
			c.pools[p.poolID] = append(c.pools[p.poolID], p)
		}
	}
	for _, object := range s.Nodes {
		n := c.nodes[object.Name]
		n.Object, n.Available = object, allocatableResources(object)
	}
}

// addClaim adds a claim, and charges the claim's devices to their nodes' counters.
func (c *Cluster) addClaim(object *resourceapi.ResourceClaim) {
	claim := &Claim{ResourceClaim: object}
	c.Claims = append(c.Claims, claim)
	c.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	c.charge(claim)
}

// charge makes a claim the holder of its devices.
func (c *Cluster) charge(claim *Claim) {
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
		default:
			claim.hold(d.AllocatedBy(result))
		}
	}
}

// hold makes the claim a holder of a device or a share.
func (c *Claim) hold(d *Device) {
	if slices.Contains(d.Holders, c) {
		return
	}
	// A device consumes its counters once, even if several claims have been allocated it.
	if !d.Held() {
		d.Node.FreeCounters.Consume(d)
	}
	d.Holders = append(d.Holders, c)
	c.HeldDevices = append(c.HeldDevices, d)
	if shared := d.ShareOf; shared != nil {
		shared.sharing.shares = append(shared.sharing.shares, d)
		if !slices.Contains(shared.Holders, c) {
			shared.Holders = append(shared.Holders, c)
		}
	}
}

// addPod adds a pod, links the pod with its claims, and charges its requests to its node.
func (c *Cluster) addPod(object *corev1.Pod, earlier *Cluster) {
	pod := &Pod{Pod: object}
	c.pods[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod
	if n := c.nodes[pod.Spec.NodeName]; n != nil && !pod.Ended() {
		pod.requests = earlier.requestsOf(pod)
		n.Available = n.Available.Minus(pod.requests)
	}
	for name := range resourceclaim.PodClaims(object) {
		if claim := c.Claim(pod.Namespace, name); claim != nil && !slices.Contains(pod.Claims, claim) {
			pod.Claims = append(pod.Claims, claim)
			claim.Pods = append(claim.Pods, pod)
		}
	}
}
