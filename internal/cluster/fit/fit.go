// Package fit tells whether kube-scheduler would let a pod onto a node, apart from the pod's devices,
// once some pods have gone and others have come. It follows the scheduler's filter plugins.
package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Placement is a pod on a node.
type Placement struct {
	Pod  *cluster.Pod
	Node *cluster.Node
}

// Change is how the cluster is supposed to differ from the present. Pods that are ending always count as gone.
type Change struct {
	Gone sets.Set[*cluster.Pod]
	// Added may have a pod that is Gone too, which then stands for its replacement.
	Added []Placement
}

// apply returns, in a new slice, those of some running pods that stay, and the added pods.
func (c Change) apply(running []Placement) []Placement {
	return append(slices.DeleteFunc(slices.Clone(running), func(p Placement) bool { return c.Gone.Has(p.Pod) }), c.Added...)
}

// Conflict is what keeps a pod off a node.
type Conflict struct {
	// Reason is a clause, in which "it" is the node. It names no pod.
	Reason string
	// Pods are those pods of the node of which at least one must go, the most helpful first. It is empty if no eviction there helps.
	Pods []*cluster.Pod
	// LacksPeer says that nothing but the pod's affinity is unmet, so that fewer evictions might do where more do not.
	LacksPeer bool
}

// conflictWith returns a conflict on a node that lasts for as long as another pod does.
func conflictWith(other Placement, n *cluster.Node, reason string) *Conflict {
	if other.Node != n {
		return &Conflict{Reason: reason}
	}
	return &Conflict{Reason: reason, Pods: []*cluster.Pod{other.Pod}}
}

// Checker answers questions about one Cluster, and keeps what it has worked out on the way.
type Checker struct {
	cluster *cluster.Cluster
	// running are the active pods that have a node, and withVolumes are those of them that have a PersistentVolumeClaim.
	running, withVolumes []Placement
	// onNode has the running pods, and nominated the waiting pods for which the scheduler keeps a place.
	onNode, nominated map[*cluster.Node][]*cluster.Pod
	// expected are the pods to which a plan has promised a place.
	expected []Placement

	// These are caches.
	requests       map[*cluster.Pod]amounts
	terms          map[*cluster.Pod]terms
	relatedRunning map[*cluster.Pod][]Placement
	spreads        map[*cluster.Pod][]*spread
}

// NewChecker returns a Checker for the cluster as it is now. The expected pods have been promised a place on their nodes.
func NewChecker(c *cluster.Cluster, expected ...Placement) *Checker {
	k := &Checker{
		expected:       expected,
		cluster:        c,
		onNode:         map[*cluster.Node][]*cluster.Pod{},
		nominated:      map[*cluster.Node][]*cluster.Pod{},
		requests:       map[*cluster.Pod]amounts{},
		terms:          map[*cluster.Pod]terms{},
		relatedRunning: map[*cluster.Pod][]Placement{},
		spreads:        map[*cluster.Pod][]*spread{},
	}
	for _, pod := range c.Pods((*cluster.Pod).Active) {
		if n := c.Node(pod.Spec.NodeName); n != nil {
			k.running, k.onNode[n] = append(k.running, Placement{pod, n}), append(k.onNode[n], pod)
			if len(volumeClaimNames(pod)) > 0 {
				k.withVolumes = append(k.withVolumes, Placement{pod, n})
			}
		} else if n := c.Node(pod.Status.NominatedNodeName); n != nil {
			k.nominated[n] = append(k.nominated[n], pod)
		}
	}
	return k
}

// PodsOn returns the active pods of a node, sorted by namespace and name. The caller must not change the slice.
func (k *Checker) PodsOn(n *cluster.Node) []*cluster.Pod { return k.onNode[n] }

// ExclusionReason is Node.ExclusionReason without the taint of a plan, which ends with its plan.
func ExclusionReason(pod *cluster.Pod, n *cluster.Node) string {
	reason := n.ExclusionReason(pod)
	isReservation := func(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintReserved }
	if reason == "" || n.Object == nil || !slices.ContainsFunc(n.Object.Spec.Taints, isReservation) {
		return reason
	}
	open := *n.Object
	open.Spec.Taints = slices.DeleteFunc(slices.Clone(open.Spec.Taints), isReservation)
	return (&cluster.Node{Name: n.Name, Object: &open}).ExclusionReason(pod)
}

// Check returns what would keep a pod off a node after a change, or nil. What cannot be checked is a conflict too.
func (k *Checker) Check(pod *cluster.Pod, n *cluster.Node, change Change) *Conflict {
	if n.Object == nil {
		return &Conflict{Reason: "its Node object cannot be read"}
	}
	if reason := ExclusionReason(pod, n); reason != "" {
		return &Conflict{Reason: reason}
	}
	// As in the scheduler, a nominated pod of at least the same priority counts as an obstacle, but not as a peer.
	// So does an expected pod of any priority.
	p, crowded := Placement{pod, n}, change
	crowded.Added = slices.Concat(change.Added, k.expected)
	for _, other := range k.nominated[n] {
		placed := other == pod || slices.ContainsFunc(crowded.Added, func(added Placement) bool { return added.Pod == other })
		if !placed && other.Priority() >= pod.Priority() {
			crowded.Added = append(slices.Clip(crowded.Added), Placement{other, n})
		}
	}
	// The conflicts that name one pod come first, since its eviction may end the others too.
	for _, check := range []func(Placement, Change) *Conflict{
		k.checkPorts, k.checkAntiAffinity, k.checkVolumes, k.checkSpread, k.checkResources,
	} {
		if conflict := check(p, crowded); conflict != nil {
			return conflict
		}
	}
	return k.checkAffinity(p, change)
}

// neighbours returns the other pods that are on the node of a placement after a change.
func (k *Checker) neighbours(p Placement, change Change) []*cluster.Pod {
	pods := slices.DeleteFunc(slices.Clone(k.onNode[p.Node]), change.Gone.Has)
	for _, added := range change.Added {
		if added.Node == p.Node {
			pods = append(pods, added.Pod)
		}
	}
	return pods
}
