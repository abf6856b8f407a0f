package quota

import (
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// This file is the scheduler, the guard and the measure of what is held. It uses the Kubernetes allocator and the
// sizes in the slices, and nothing of the two packages named quota.

// memoryOf returns the memory of an allocation's devices and shares.
func (w *world) memoryOf(allocation *resourceapi.AllocationResult) (total int64) {
	if allocation == nil {
		return 0
	}
	for _, result := range allocation.Devices.Results {
		if memory, isShare := result.ConsumedCapacity["memory"]; isShare {
			total += memory.Value()
		} else {
			total += w.sizes[result.Pool+"/"+result.Device]
		}
	}
	return total
}

func (w *world) held() (total int64) {
	for _, claim := range w.Claims {
		total += w.memoryOf(claim.Status.Allocation)
	}
	return total
}

// placement is a node that has room for a pod, with the pod's claims as they would be allocated there.
type placement struct {
	node   string
	claims []*resourceapi.ResourceClaim
	memory int64
}

func (w *world) placements(name string) (found []placement) {
	c := cluster.New(&w.Snapshot)
	pod := c.Pod(w.Pods[0].Namespace, name)
	for _, n := range c.Nodes {
		claims := c.UnallocatedClaims(pod)
		allocations, err := c.Allocate(w.t.Context(), n, claims, cluster.SimulateOptions{})
		require.NoError(w.t, err)
		if len(allocations) != len(claims) || n.ExclusionReason(pod) != "" {
			continue
		}
		p := placement{node: n.Name}
		for i, claim := range claims {
			claim = claim.DeepCopy()
			claim.Status.Allocation = &allocations[i]
			p.claims, p.memory = append(p.claims, claim), p.memory+w.memoryOf(&allocations[i])
		}
		found = append(found, p)
	}
	return found
}

// schedule tries a pod on one of the nodes that have room for it. Each pod has one claim, or one extended resource.
func (w *world) schedule(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
		return
	}
	found := w.placements(pod.Name)
	if len(found) == 0 {
		return
	}
	p := found[w.random.IntN(len(found))]
	user := resourceapi.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
	var extended *corev1.PodExtendedResourceClaimStatus
	for _, claim := range p.claims {
		uid := claim.UID
		if uid == "" {
			uid, claim.UID, extended = pod.UID, "extended-"+pod.UID, &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
			claim.Annotations = map[string]string{resourceapi.ExtendedResourceClaimAnnotation: "true"}
			claim.OwnerReferences = []metav1.OwnerReference{{UID: pod.UID, Controller: new(true)}}
		}
		if ledger := w.ledgerOfGuard(); !w.unguarded && !covers(ledger.Spec.Grants[uid], ledger.Spec.Sizes, claim.Status.Allocation) {
			return
		}
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, user)
		w.storeClaim(claim)
	}
	if len(p.claims) == 0 {
		claim := named(w.Claims, *pod.Spec.ResourceClaims[0].ResourceClaimName).DeepCopy()
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, user)
		w.storeClaim(claim)
	}
	w.changePod(pod.Name, func(bound *corev1.Pod) {
		bound.Spec.NodeName, bound.Status.ExtendedResourceClaimStatus = p.node, extended
	})
}

func (w *world) ledgerOfGuard() *v1alpha1.QuotaLedger {
	if !w.faulty {
		return w.ledger
	}
	return w.history[len(w.history)-1-w.random.IntN(guardLag)].ledger
}

// covers is the chart's policy quota-guard, for GPU memory. The cluster test TestQuotas tries the policy itself.
func covers(grant v1alpha1.QuotaGrant, sizes *v1alpha1.DeviceSizes, allocation *resourceapi.AllocationResult) bool {
	if grant.Closed || sizes == nil {
		return false
	}
	left := grant.GPUMemory
	return !slices.ContainsFunc(allocation.Devices.Results, func(result resourceapi.DeviceRequestAllocationResult) bool {
		table, known := sizes.Pools[result.Driver+"/"+result.Pool]
		memory := sizes.Tables[table][result.Device].GPUMemory
		if consumed, isShare := result.ConsumedCapacity["memory"]; isShare {
			memory = consumed.Value()
		}
		left -= memory
		return !known || left < 0
	})
}
