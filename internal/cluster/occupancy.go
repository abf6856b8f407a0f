package cluster

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Occupancy describes the cluster for those who may read only one namespace, in a number of shards. It names no pod, claim
// or namespace. Equal clusters give equal shards, and a change on one node changes one shard. anonymous.go reads the shards.
func (c *Cluster) Occupancy(count int) []*v1alpha1.Occupancy {
	shards := make([]*v1alpha1.Occupancy, count)
	for i := range shards {
		shards[i] = &v1alpha1.Occupancy{Shards: count}
	}
	// Kerf names a pool after its node, so both are in the same shard.
	shardOf := func(name string) *v1alpha1.Occupancy { return shards[crc32.ChecksumIEEE([]byte(name))%uint32(count)] }
	for _, n := range c.Nodes {
		if n.Object != nil {
			shard := shardOf(n.Name)
			shard.Nodes = append(shard.Nodes, c.nodeOccupancy(n))
		}
	}
	for _, pool := range c.poolOccupancies() {
		shard := shardOf(pool.Name)
		shard.Pools = append(shard.Pools, *pool)
	}
	for _, taint := range c.ruleTaints() {
		shard := shardOf(taint.Pool)
		shard.Taints = append(shard.Taints, *taint)
	}
	return shards
}

func (c *Cluster) nodeOccupancy(n *Node) v1alpha1.NodeOccupancy {
	node, servesDevices := v1alpha1.NodeOccupancy{Name: n.Name}, c.mayServeDevices(n)
	for _, taint := range n.Object.Spec.Taints {
		if servesDevices || isNotReady(taint) {
			node.Taints = append(node.Taints, v1alpha1.Taint{Key: taint.Key, Value: c.conceal(taint.Value), Effect: string(taint.Effect)})
		}
	}
	if !servesDevices {
		return node
	}
	node.Labels = make(map[string]string, len(n.Object.Labels))
	for key, value := range n.Object.Labels {
		node.Labels[key] = c.conceal(value)
	}
	node.Unschedulable, node.Allocatable = n.Object.Spec.Unschedulable, n.Object.Status.Allocatable
	node.Available = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(n.Available.MilliCPU, resource.DecimalSI),
		corev1.ResourcePods:   *resource.NewQuantity(n.Available.Pods, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(n.Available.Memory, resource.BinarySI),
	}
	return node
}

// mayServeDevices reports whether a pod could get a device on the node, from a DRA driver or from a device plugin.
func (c *Cluster) mayServeDevices(n *Node) bool {
	for name := range n.Object.Status.Allocatable {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return len(n.Slices) > 0 || len(c.NodelessSlices) > 0
}

// poolOccupancies returns what the claims hold of each pool. All is sorted, so the order says nothing about the claims' names.
func (c *Cluster) poolOccupancies() []*v1alpha1.PoolOccupancy {
	pools := map[poolID]*v1alpha1.PoolOccupancy{}
	for _, claim := range c.Claims {
		for _, result := range claim.Results() {
			if ptr.Deref(result.AdminAccess, false) {
				continue
			}
			id := poolID{result.Driver, result.Pool}
			if pools[id] == nil {
				pools[id] = &v1alpha1.PoolOccupancy{Driver: result.Driver, Name: result.Pool}
			}
			if pool := pools[id]; result.ShareID == nil {
				pool.Devices = append(pool.Devices, result.Device)
			} else {
				pool.Shares = append(pool.Shares,
					v1alpha1.ShareOccupancy{Device: result.Device, Digest: digest(string(*result.ShareID)), Consumed: result.ConsumedCapacity})
			}
		}
	}
	for _, pool := range pools {
		slices.Sort(pool.Devices)
		slices.SortFunc(pool.Shares, func(a, b v1alpha1.ShareOccupancy) int {
			return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Digest, b.Digest))
		})
	}
	return slices.SortedFunc(maps.Values(pools), func(a, b *v1alpha1.PoolOccupancy) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Driver, b.Driver))
	})
}

// ruleTaints returns the taints of the DeviceTaintRules, without the rules' names and a cordon's reason, which can name a team.
// A cordon or a plan has a rule for each device of a chip, and those rules become one entry.
func (c *Cluster) ruleTaints() (taints []*v1alpha1.RuleTaint) {
	type group struct {
		taint                           v1alpha1.Taint
		driver, pool, chip, reservedFor string
		allDevices                      bool
	}
	groups := map[group]*v1alpha1.RuleTaint{}
	for _, rule := range c.taintRules {
		selector, taint := rule.Spec.DeviceSelector, rule.Spec.Taint
		if selector == nil {
			continue
		}
		g := group{
			taint:  v1alpha1.Taint{Key: taint.Key, Value: c.conceal(taint.Value), Effect: string(taint.Effect)},
			driver: ptr.Deref(selector.Driver, ""), pool: ptr.Deref(selector.Pool, ""), allDevices: selector.Device == nil,
			chip: rule.Labels[v1alpha1.LabelChip], reservedFor: digestOfWaitingPod(rule),
		}
		if groups[g] == nil {
			groups[g] = &v1alpha1.RuleTaint{Taint: g.taint, Driver: g.driver, Pool: g.pool, Chip: g.chip, ReservedFor: g.reservedFor}
			taints = append(taints, groups[g])
		}
		if !g.allDevices {
			groups[g].Devices = append(groups[g].Devices, *selector.Device)
		}
	}
	return taints
}

func digestOfWaitingPod(rule *resourceapi.DeviceTaintRule) string {
	if uid := rule.Annotations[v1alpha1.AnnotationReservedFor]; uid != "" {
		return digest(uid)
	}
	return ""
}
