package healing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// refusedByScheduler reports whether the scheduler has tried the pod, and found no node.
func refusedByScheduler(pod *cluster.Pod) bool {
	return pod.WaitsForNode() && len(pod.Spec.SchedulingGates) == 0 && pod.Condition(corev1.PodScheduled).Status == corev1.ConditionFalse
}

// lacksSandbox reports whether the kubelet says that the pod has no sandbox, as before the pod's start and after a reboot.
// The kubelet calls Prepare just before it makes a sandbox, and no container runs without one.
func lacksSandbox(pod *cluster.Pod) bool {
	return pod.Active() && pod.Spec.NodeName != "" && pod.Condition(corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse
}

// failureReasons are the kubelet's reasons for a container that waits because it has failed.
var failureReasons = []string{"CrashLoopBackOff", "CreateContainerError", "RunContainerError"}

// keepsFailing reports whether a container with devices is down between two attempts to run it.
func keepsFailing(pod *cluster.Pod) bool {
	down := sets.New[string]()
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := status.State.Waiting, status.State.Terminated
		restarts := pod.Spec.RestartPolicy != corev1.RestartPolicyNever
		if waiting != nil && slices.Contains(failureReasons, waiting.Reason) || ended != nil && ended.ExitCode != 0 && restarts {
			down.Insert(status.Name)
		}
	}
	return pod.Active() && slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return down.Has(c.Name) && hasDevices(c)
	})
}

func hasDevices(c corev1.Container) bool {
	for name := range c.Resources.Limits {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return len(c.Resources.Claims) > 0
}

// servedPods returns the pods that have Kerf's devices and are in some state. It leaves
// out the pods of nodes that are not ready, since their status may be out of date.
func servedPods(view *model.View, inState func(*cluster.Pod) bool) []*cluster.Pod {
	return view.Pods(func(pod *cluster.Pod) bool {
		if !inState(pod) || len(servedClaims(view, pod)) == 0 {
			return false
		}
		node := view.Node(pod.Spec.NodeName)
		return node != nil && !node.NotReady()
	})
}

// servedClaims returns those of a pod's claims that have been allocated one of Kerf's devices.
func servedClaims(view *model.View, pod *cluster.Pod) (claims []*cluster.Claim) {
	served := func(result resourceapi.DeviceRequestAllocationResult) bool { return view.Serves(result.Driver) }
	for _, claim := range pod.Claims {
		if slices.ContainsFunc(claim.Results(), served) {
			claims = append(claims, claim)
		}
	}
	return claims
}
