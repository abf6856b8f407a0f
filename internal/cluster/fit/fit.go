// Package fit tells whether kube-scheduler would let a pod onto a node, apart from the pod's devices,
// once some pods have gone and others have come. It follows the scheduler's filter plugins.
package fit

import (
	"k8s.io/apimachinery/pkg/util/sets"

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

// Conflict is what keeps a pod off a node.
type Conflict struct {
	// Reason is a clause, in which "it" is the node. It names no pod.
	Reason string
	// Pods are those pods of the node of which at least one must go, the most helpful first. It is empty if no eviction there helps.
	Pods []*cluster.Pod
	// LacksPeer says that nothing but the pod's affinity is unmet, so that fewer evictions might do where more do not.
	LacksPeer bool
}

// Checker answers questions about one Cluster, and keeps what it has worked out on the way.
type Checker struct {
	cluster *cluster.Cluster
	// running are the active pods that have a node, and onNode are the same by node.
	running []Placement
	onNode  map[*cluster.Node][]*cluster.Pod

	// These are caches.
	requests map[*cluster.Pod]amounts
}

// NewChecker returns a Checker for the cluster as it is now.
func NewChecker(c *cluster.Cluster) *Checker {
	k := &Checker{cluster: c, onNode: map[*cluster.Node][]*cluster.Pod{}, requests: map[*cluster.Pod]amounts{}}
	for _, pod := range c.Pods((*cluster.Pod).Active) {
		if n := c.Node(pod.Spec.NodeName); n != nil {
			k.running = append(k.running, Placement{pod, n})
			k.onNode[n] = append(k.onNode[n], pod)
		}
	}
	return k
}

// PodsOn returns the active pods of a node, sorted by namespace and name. The caller must not change the slice.
func (k *Checker) PodsOn(n *cluster.Node) []*cluster.Pod { return k.onNode[n] }

// Check returns what would keep a pod off a node after a change, or nil. What cannot be checked is a conflict too.
func (k *Checker) Check(pod *cluster.Pod, n *cluster.Node, change Change) *Conflict {
	if n.Object == nil {
		return &Conflict{Reason: "its Node object cannot be read"}
	}
	if reason := n.ExclusionReason(pod); reason != "" {
		return &Conflict{Reason: reason}
	}
	for _, check := range []func(Placement, Change) *Conflict{k.checkPorts, k.checkResources} {
		if conflict := check(Placement{pod, n}, change); conflict != nil {
			return conflict
		}
	}
	return nil
}

// neighbours returns the pods that are on a node after a change.
func (k *Checker) neighbours(n *cluster.Node, change Change) (pods []*cluster.Pod) {
	for _, pod := range k.onNode[n] {
		if !change.Gone.Has(pod) {
			pods = append(pods, pod)
		}
	}
	for _, added := range change.Added {
		if added.Node == n {
			pods = append(pods, added.Pod)
		}
	}
	return pods
}
