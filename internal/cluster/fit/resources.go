package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/kerf-dra/kerf/internal/cluster"
)

// amounts are thousandths of a CPU, and whole units of every other resource.
type amounts map[corev1.ResourceName]int64

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// requestsOf returns what a pod takes from its node. A pod that is being resized takes the larger of its two sizes.
func (k *Checker) requestsOf(pod *cluster.Pod) amounts {
	requests, cached := k.requests[pod]
	if !cached {
		requests = amounts(pod.ExtendedResources())
		requests[corev1.ResourcePods] = 1
		for name, quantity := range podresource.PodRequests(pod.Pod, podresource.PodResourcesOptions{UseStatusResources: true}) {
			if !quantity.IsZero() {
				requests[name] = amountOf(name, quantity)
			}
		}
		k.requests[pod] = requests
	}
	return requests
}

// checkResources checks every resource that the pod asks for, except the extended resources that DRA serves on the node.
func (k *Checker) checkResources(p Placement, change Change) *Conflict {
	requests, neighbours := k.requestsOf(p.Pod), k.neighbours(p, change)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		allocatable := amountOf(name, p.Node.Object.Status.Allocatable[name])
		if allocatable == 0 && k.cluster.ClassFor(name) != "" {
			continue
		}
		left := allocatable
		for _, other := range neighbours {
			left -= k.requestsOf(other)[name]
		}
		if requests[name] <= left {
			continue
		}
		conflict := &Conflict{Reason: fmt.Sprintf("it has too little of the resource %s", name)}
		if requests[name] <= allocatable {
			conflict.Pods = slices.DeleteFunc(neighbours, func(other *cluster.Pod) bool { return k.requestsOf(other)[name] == 0 })
			slices.SortStableFunc(conflict.Pods, func(a, b *cluster.Pod) int {
				return cmp.Compare(k.requestsOf(b)[name], k.requestsOf(a)[name])
			})
		}
		return conflict
	}
	return nil
}
