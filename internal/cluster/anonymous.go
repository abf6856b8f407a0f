package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// A tenant's snapshot lacks the Nodes, the DeviceTaintRules, and the pods and claims of other namespaces. This
// file puts in their place what the occupancy tells of them, so that the rest of the model need not know the difference.

// AnotherNamespace is what messages call the holder of a device, if the user may not know the holder.
const AnotherNamespace = "another namespace"

// Anonymous reports whether the claim only stands for a device or a share that another namespace holds.
// Such a claim has no name and no pods. It is among the holders of its device, and not among the cluster's Claims.
func (c *Claim) Anonymous() bool { return c.anonymous }

// withStandIns returns the snapshot with Nodes and DeviceTaintRules that are made from its occupancy, if it lacks the real ones.
func withStandIns(s *snapshot.Snapshot) *snapshot.Snapshot {
	fillsNodes, fillsRules := s.Fills(snapshot.Nodes), s.Fills(snapshot.TaintRules)
	if !fillsNodes && !fillsRules {
		return s
	}
	filled, known := *s, valuesIn(s)
	filled.Nodes, filled.TaintRules = slices.Clone(s.Nodes), slices.Clone(s.TaintRules)
	for _, shard := range s.Occupancies {
		if fillsNodes {
			for _, node := range shard.Nodes {
				filled.Nodes = append(filled.Nodes, standInNode(node, known))
			}
		}
		if fillsRules {
			for _, taint := range shard.Taints {
				filled.TaintRules = append(filled.TaintRules, standInRules(taint, known)...)
			}
		}
	}
	return &filled
}

func standInNode(node v1alpha1.NodeOccupancy, known knownValues) *corev1.Node {
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: known.revealLabels(node.Labels)},
		Spec:       corev1.NodeSpec{Unschedulable: node.Unschedulable},
		Status:     corev1.NodeStatus{Allocatable: node.Allocatable},
	}
	for _, taint := range node.Taints {
		object.Spec.Taints = append(object.Spec.Taints,
			corev1.Taint{Key: taint.Key, Value: known.reveal(taint.Value), Effect: corev1.TaintEffect(taint.Effect)})
	}
	return object
}

func standInRules(taint v1alpha1.RuleTaint, known knownValues) (rules []*resourceapi.DeviceTaintRule) {
	meta := metav1.ObjectMeta{
		Labels:      map[string]string{v1alpha1.LabelChip: taint.Chip},
		Annotations: map[string]string{v1alpha1.AnnotationReservedFor: known.reveal(taint.ReservedFor)},
	}
	devices := taint.Devices
	if len(devices) == 0 {
		devices = []string{""}
	}
	for _, device := range devices {
		rules = append(rules, &resourceapi.DeviceTaintRule{ObjectMeta: meta, Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: orNil(taint.Driver), Pool: orNil(taint.Pool), Device: orNil(device)},
			Taint: resourceapi.DeviceTaint{
				Key: taint.Key, Value: known.reveal(taint.Value), Effect: resourceapi.DeviceTaintEffect(taint.Effect),
			},
		}})
	}
	return rules
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// addOtherNamespaces charges to the nodes what the pods and claims of other namespaces take, if the snapshot
// lacks those. It must follow the user's own pods and claims, which the occupancy includes.
func (c *Cluster) addOtherNamespaces(s *snapshot.Snapshot) {
	if s.Fills(snapshot.Claims) {
		c.addAnonymousClaims(s.Occupancies)
	}
	if !s.Fills(snapshot.Pods) {
		return
	}
	for _, shard := range s.Occupancies {
		for _, node := range shard.Nodes {
			if n := c.nodes[node.Name]; n != nil && node.Available != nil {
				n.Available = resourcesOf(node.Available)
			}
		}
	}
}

// holding identifies a device that a claim has to itself, or one share of a device.
type holding struct {
	device      structured.DeviceID
	shareDigest string
}

func (c *Cluster) addAnonymousClaims(shards []*v1alpha1.Occupancy) {
	own := c.holdings()
	add := func(result resourceapi.DeviceRequestAllocationResult) {
		// An anonymous share has its digest for an ID.
		h := holding{structured.MakeDeviceID(result.Driver, result.Pool, result.Device), string(ptr.Deref(result.ShareID, ""))}
		if own.Has(h) || c.givenToUserSince(result) {
			return
		}
		object := &resourceapi.ResourceClaim{}
		object.Status.Allocation = &resourceapi.AllocationResult{}
		object.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{result}
		c.charge(&Claim{ResourceClaim: object, anonymous: true})
	}
	for _, shard := range shards {
		for _, pool := range shard.Pools {
			for _, device := range pool.Devices {
				add(resourceapi.DeviceRequestAllocationResult{Driver: pool.Driver, Pool: pool.Name, Device: device})
			}
			for _, share := range pool.Shares {
				add(resourceapi.DeviceRequestAllocationResult{Driver: pool.Driver, Pool: pool.Name, Device: share.Device,
					ShareID: new(types.UID(share.Digest)), ConsumedCapacity: share.Consumed})
			}
		}
	}
}

// holdings returns what the cluster's Claims hold.
func (c *Cluster) holdings() sets.Set[holding] {
	held := sets.New[holding]()
	for _, claim := range c.Claims {
		for _, result := range claim.Results() {
			h := holding{device: structured.MakeDeviceID(result.Driver, result.Pool, result.Device)}
			if result.ShareID != nil {
				h.shareDigest = digest(string(*result.ShareID))
			}
			if !ptr.Deref(result.AdminAccess, false) {
				held.Insert(h)
			}
		}
	}
	return held
}

// givenToUserSince reports whether the user's own claims leave no room for an entry of the occupancy. The occupancy
// is a moment older than those claims, so that entry has ended. To count it would make the pool look overdrawn.
func (c *Cluster) givenToUserSince(result resourceapi.DeviceRequestAllocationResult) bool {
	d := c.Device(result)
	if d == nil || d.AllocatedBy(result).Fits() {
		return false
	}
	return slices.ContainsFunc(d.Node.Claims(), func(claim *Claim) bool {
		return !claim.Anonymous() && slices.ContainsFunc(claim.HeldDevices, d.Overlaps)
	})
}
