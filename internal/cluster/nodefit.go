package cluster

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Resources is an amount of the ordinary resources, as opposed to devices.
type Resources struct{ MilliCPU, Memory, Pods int64 }

// Plus returns the sum of two amounts.
func (r Resources) Plus(other Resources) Resources {
	return Resources{r.MilliCPU + other.MilliCPU, r.Memory + other.Memory, r.Pods + other.Pods}
}

// Minus returns the difference of two amounts.
func (r Resources) Minus(other Resources) Resources {
	return Resources{r.MilliCPU - other.MilliCPU, r.Memory - other.Memory, r.Pods - other.Pods}
}

func (r Resources) firstInsufficient(requests Resources) string {
	switch {
	case requests.MilliCPU > max(r.MilliCPU, 0):
		return "CPU"
	case requests.Memory > max(r.Memory, 0):
		return "memory"
	case requests.Pods > max(r.Pods, 0):
		return "room for pods"
	}
	return ""
}

func allocatableResources(node *corev1.Node) Resources { return resourcesOf(node.Status.Allocatable) }

func resourcesOf(list corev1.ResourceList) Resources {
	return Resources{list.Cpu().MilliValue(), list.Memory().Value(), list.Pods().Value()}
}

// Requests returns the ordinary resources that the pod takes from its node.
func (p *Pod) Requests() Resources {
	if p.requests != (Resources{}) {
		return p.requests
	}
	requests := podresource.PodRequests(p.Pod, podresource.PodResourcesOptions{})
	return Resources{requests.Cpu().MilliValue(), requests.Memory().Value(), 1}
}

// InsufficientResource names a resource of which the node has too little left, or returns "".
func (n *Node) InsufficientResource(requests Resources) string {
	if n.Object == nil {
		return ""
	}
	return n.Available.firstInsufficient(requests)
}

// InsufficientResourceWhenIdle names the CPU or memory that the node would lack even without its pods, or returns "".
func (n *Node) InsufficientResourceWhenIdle(requests Resources) string {
	if n.Object == nil {
		return ""
	}
	requests.Pods = 0
	return allocatableResources(n.Object).firstInsufficient(requests)
}

// HasDevicePluginFor reports whether the node itself has some of an extended resource, as it does through a device plugin.
func (n *Node) HasDevicePluginFor(resource corev1.ResourceName) bool {
	return n.Object != nil && !n.Object.Status.Allocatable.Name(resource, "").IsZero()
}

// Unschedulable reports whether the node is cordoned or not ready, and so takes no ordinary pods.
func (n *Node) Unschedulable() bool {
	return n.NotReady() || n.Object != nil && n.Object.Spec.Unschedulable
}

// NotReady reports whether the node is tainted as not ready or as unreachable.
func (n *Node) NotReady() bool {
	return n.Object != nil && slices.ContainsFunc(n.Object.Spec.Taints, isNotReady)
}

func isNotReady(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
}

// ExclusionReason says why the pod may not run on the node however empty the node is, or returns "".
// A nil pod stands for a pod that can run on every schedulable node.
func (n *Node) ExclusionReason(pod *Pod) string {
	if pod == nil && n.Unschedulable() {
		return "it is cordoned or not ready"
	}
	if pod == nil || n.Object == nil {
		return ""
	}
	log, tolerations := logr.Discard(), pod.Spec.Tolerations
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if n.Object.Spec.Unschedulable && !scheduling.TolerationsTolerateTaint(log, tolerations, &cordon, true) {
		return "it is cordoned"
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod.Pod).Match(n.Object); !matches { // a broken term matches nothing
		return "the pod's node selector or affinity rules it out"
	}
	mandatory := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := scheduling.FindMatchingUntoleratedTaint(log, n.Object.Spec.Taints, tolerations, mandatory, true); found {
		return "the pod does not tolerate its taint " + taint.Key
	}
	for _, claim := range pod.Claims {
		// A pod that has a node stands for its replacement, whose claims will be allocated anew.
		allocation := claim.Status.Allocation
		if allocation == nil || allocation.NodeSelector == nil || pod.Spec.NodeName != "" {
			continue
		}
		if matches, _ := scheduling.MatchNodeSelectorTerms(n.Object, allocation.NodeSelector); !matches {
			return "claim " + claim.Name + " is allocated on another node"
		}
	}
	return ""
}
