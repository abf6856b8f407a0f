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
		device := w.deviceOf(pod.Name)
		if device == "" {
			if device = w.allocate(claim, node); device == "" {
				return false
			}
			w.noteBinding(pod, node, device)
			w.checkBinding(pod, node.Name, device)
		}
		update(w, claim, func(claim *resourceapi.ResourceClaim) {
			result := resourceapi.DeviceRequestAllocationResult{Request: "r", Driver: clustertest.GPUDriver, Pool: node.Name, Device: device}
			claim.Status.Allocation = &resourceapi.AllocationResult{}
			claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{result}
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

// allocate returns the name of the device that the allocator gives a claim on a node, or "".
func (w *world) allocate(claim *resourceapi.ResourceClaim, node *corev1.Node) string {
	held, tainted := sets.New[string](), sets.New[string]()
	for _, other := range all[*resourceapi.ResourceClaim](w.api) {
		if allocation := other.Status.Allocation; allocation != nil && allocation.Devices.Results[0].Pool == node.Name {
			held.Insert(allocation.Devices.Results[0].Device)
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
	chips := len(published[0].Spec.SharedCounters)
	key := fmt.Sprint(chips, claim.Spec.Devices.Requests[0].Exactly.DeviceClassName, sets.List(held), sets.List(tainted))
	device, cached := allocations.Load(key)
	if !cached {
		device = w.runAllocator(claim, node, published, held, tainted)
		allocations.Store(key, device)
	}
	return device.(string)
}

func (w *world) runAllocator(
	claim *resourceapi.ResourceClaim, node *corev1.Node, published []*resourceapi.ResourceSlice, held, tainted sets.Set[string],
) string {
	state := structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID]()}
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
	features := structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true}
	classes := classList(all[*resourceapi.DeviceClass](w.api))
	allocator, err := structured.NewAllocator(w.t.Context(), features, state, classes, published, selectorCache)
	require.NoError(w.t, err)
	results, err := allocator.Allocate(w.t.Context(), node, []*resourceapi.ResourceClaim{claim})
	require.NoError(w.t, err)
	if len(results) == 0 {
		return ""
	}
	return results[0].Devices.Results[0].Device
}

type classList []*resourceapi.DeviceClass

func (l classList) List() ([]*resourceapi.DeviceClass, error) { return l, nil }

func (l classList) Get(name string) (*resourceapi.DeviceClass, error) {
	return l[slices.IndexFunc(l, func(class *resourceapi.DeviceClass) bool { return class.Name == name })], nil
}
