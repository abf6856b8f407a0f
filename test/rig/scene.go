package rig

import (
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// Scene builds the objects of a cluster around the slices of simulated hardware. Tests that need no real slices use clustertest.
type Scene struct {
	snapshot.Snapshot
	driver string
}

// NewScene returns a cluster with the class of Request, and no nodes.
func NewScene(driver string) *Scene {
	s := &Scene{driver: driver}
	for _, name := range []string{"any", driver} {
		s.Classes = append(s.Classes, &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return s
}

// AddNode adds a node that publishes a copy of a pool. The copy shares the pool's lists of devices, to save memory.
func (s *Scene) AddNode(name string, pool []*resourceapi.ResourceSlice) {
	s.Nodes = append(s.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}}})
	for _, slice := range pool {
		own := *slice
		own.Name, own.Spec.NodeName, own.Spec.Pool.Name = slice.Name+"-"+name, &name, name
		s.Slices = append(s.Slices, &own)
	}
}

// Wait adds a pending pod that has a controller, and a claim of its own.
func (s *Scene) Wait(name string, requests ...resourceapi.DeviceRequest) (*corev1.Pod, *resourceapi.ResourceClaim) {
	meta := func(uid, ownerKind, owner string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(uid + name),
			OwnerReferences: []metav1.OwnerReference{{Kind: ownerKind, Name: name, UID: types.UID(owner + name), Controller: new(true)}}}
	}
	pod := &corev1.Pod{
		ObjectMeta: meta("pod-", "ReplicaSet", "set-"),
		Spec:       corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{Name: "claim", ResourceClaimName: &name}}},
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
	claim := &resourceapi.ResourceClaim{ObjectMeta: meta("claim-", "Pod", "pod-")}
	claim.Spec.Devices.Requests = requests
	s.Pods = append(s.Pods, pod)
	s.Claims = append(s.Claims, claim)
	return pod, claim
}

// Run adds a pod that runs on a device.
func (s *Scene) Run(name, node, device string, request resourceapi.DeviceRequest) *corev1.Pod {
	pod, claim := s.Wait(name, request)
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: request.Name, Driver: s.driver, Pool: node, Device: device}},
	}}
	return pod
}

// Taint adds a rule for a device.
func (s *Scene) Taint(node, device, key, value string) {
	spec := resourceapi.DeviceTaintRuleSpec{
		DeviceSelector: &resourceapi.DeviceTaintSelector{Pool: &node, Device: &device},
		Taint:          resourceapi.DeviceTaint{Key: key, Value: value, Effect: resourceapi.DeviceTaintEffectNoSchedule},
	}
	s.TaintRules = append(s.TaintRules, &resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: node + device}, Spec: spec})
}
