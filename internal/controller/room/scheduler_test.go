package room

import (
	"fmt"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// scheduler stands in for kube-scheduler at its least helpful. It ignores priorities, as a real one seems to while
// pods back off, and it can see a taint a second late. Its allocator is the real one.
type scheduler struct {
	// informers are read for the taints of nodes and devices.
	*informers
	// triedAt is the version of the world in which the scheduler last tried the waiting pods.
	triedAt [2]int
}

var (
	selectorCache = cel.NewCache(10, cel.Features{})
	// allocations caches world.allocate.
	allocations sync.Map
)

// schedule tries the pods by name, so the pod "waiter" comes after all of its rivals, or else in a random order.
func (w *world) schedule() {
	for _, kind := range w.kinds {
		if w.random == nil || w.random.IntN(2) == 0 {
			w.scheduler.catchUp(kind, w.log[kind], len(w.log[kind]))
		}
	}
	defer w.sync(w.scheduler.informers, 0)
	now := [2]int{w.version, w.scheduler.version}
	if now == w.scheduler.triedAt {
		return
	}
	w.scheduler.triedAt = now
	pods, nodes := all[*corev1.Pod](w.api), all[*corev1.Node](w.scheduler.store)
	if w.random != nil {
		w.random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		w.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return w.tryNode(pod, node) }) && len(pod.Status.Conditions) == 0 {
			update(w, pod, func(pod *corev1.Pod) { clustertest.Pod{Pod: pod}.Refused(noDevices) })
		}
	}
}

// tryNode binds a pod to a node, if it fits.
func (w *world) tryNode(pod *corev1.Pod, node *corev1.Node) bool {
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, nil, false)
	if repelled || cpuOf(pod) > w.freeCPU(node) {
		return false
	}
	if claim := w.claimOf(pod); claim != nil {
		allocation := claim.Status.Allocation
		if allocation == nil {
			result := w.allocate(claim, node)
			if result.Device == "" {
				return false
			}
			result.Pool, allocation = node.Name, &resourceapi.AllocationResult{}
			allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{result}
			w.noteBinding(pod, node, result.Device)
			w.checkBinding(pod, node.Name, result.Device)
		}
		update(w, claim, func(claim *resourceapi.ResourceClaim) {
			claim.Status.Allocation = allocation
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{UID: pod.UID})
		})
	}
	update(w, pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.Phase, pod.Status.Conditions = node.Name, corev1.PodRunning, nil
		pod.Status.StartTime = new(metav1.NewTime(w.clock.Now()))
	})
	w.bound = append(w.bound, w.pod(pod.Name))
	return true
}

func cpuOf(pod *corev1.Pod) (cpus int64) {
	for _, container := range pod.Spec.Containers {
		cpus += container.Resources.Requests.Cpu().Value()
	}
	return cpus
}

func (w *world) freeCPU(node *corev1.Node) int64 {
	free := node.Status.Allocatable.Cpu().Value()
	for _, pod := range all[*corev1.Pod](w.api) {
		if pod.Spec.NodeName == node.Name {
			free -= cpuOf(pod)
		}
	}
	return free
}

// allocate returns the device or share that the allocator gives a claim on a node like this one, or the zero value.
func (w *world) allocate(claim *resourceapi.ResourceClaim, node *corev1.Node) resourceapi.DeviceRequestAllocationResult {
	held, tainted := sets.New[string](), sets.New[string]()
	var shares []resourceapi.DeviceRequestAllocationResult
	for _, other := range all[*resourceapi.ResourceClaim](w.api) {
		if allocation := other.Status.Allocation; allocation != nil && allocation.Devices.Results[0].Pool == node.Name {
			if result := allocation.Devices.Results[0]; result.ShareID == nil {
				held.Insert(result.Device)
			} else {
				shares = append(shares, result)
			}
		}
	}
	for _, rule := range all[*resourceapi.DeviceTaintRule](w.scheduler.store) {
		if *rule.Spec.DeviceSelector.Pool == node.Name {
			tainted.Insert(*rule.Spec.DeviceSelector.Device)
		}
	}
	published := slices.DeleteFunc(all[*resourceapi.ResourceSlice](w.api), func(slice *resourceapi.ResourceSlice) bool {
		return slice.Spec.Pool.Name != node.Name
	})
	request := claim.Spec.Devices.Requests[0].Exactly
	if len(shares) > 0 || request.Capacity != nil {
		return w.runAllocator(claim, node, published, held, tainted, shares)
	}
	key := fmt.Sprint(len(published[1].Spec.Devices), request.DeviceClassName, sets.List(held), sets.List(tainted))
	result, cached := allocations.Load(key)
	if !cached {
		result = w.runAllocator(claim, node, published, held, tainted, nil)
		allocations.Store(key, result)
	}
	return result.(resourceapi.DeviceRequestAllocationResult)
}

func (w *world) runAllocator(
	claim *resourceapi.ResourceClaim, node *corev1.Node, published []*resourceapi.ResourceSlice, held, tainted sets.Set[string],
	shares []resourceapi.DeviceRequestAllocationResult,
) resourceapi.DeviceRequestAllocationResult {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, share := range shares {
		id := structured.MakeDeviceID(share.Driver, share.Pool, share.Device)
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, share.ShareID))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, share.ConsumedCapacity))
	}
	for i, slice := range published {
		published[i] = slice.DeepCopy()
		for j, d := range slice.Spec.Devices {
			if tainted.Has(d.Name) {
				published[i].Spec.Devices[j].Taints = []resourceapi.DeviceTaint{{Key: "rule", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
			}
			if held.Has(d.Name) {
				state.AllocatedDevices.Insert(structured.MakeDeviceID(slice.Spec.Driver, node.Name, d.Name))
			}
		}
	}
	features := structured.Features{
		AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true,
	}
	classes := classList(all[*resourceapi.DeviceClass](w.api))
	allocator, err := structured.NewAllocator(w.t.Context(), features, state, classes, published, selectorCache)
	require.NoError(w.t, err)
	results, err := allocator.Allocate(w.t.Context(), node, []*resourceapi.ResourceClaim{claim})
	require.NoError(w.t, err)
	if len(results) == 0 {
		return resourceapi.DeviceRequestAllocationResult{}
	}
	return results[0].Devices.Results[0]
}

type classList []*resourceapi.DeviceClass

func (l classList) List() ([]*resourceapi.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourceapi.DeviceClass, error) {
	return l[slices.IndexFunc(l, func(class *resourceapi.DeviceClass) bool { return class.Name == name })], nil
}
