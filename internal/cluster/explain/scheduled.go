package explain

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

const useNodeSelector = "Choose the node with a nodeSelector on kubernetes.io/hostname instead."

// explainFailure explains a claim whose phase is Failed.
func explainFailure(claim *cluster.Claim) Answer {
	failure := claim.Failure()
	events := "`kubectl describe node` has the driver's event"
	if len(claim.AllocatedDevices) > 0 {
		events = fmt.Sprintf("`kubectl describe node %s` has the driver's event", claim.AllocatedDevices[0].Node.Name)
	}
	switch failure.Reason {
	case v1alpha1.ReasonUnhealthy:
		remedy := leaveDeviceRemedy(claim, "Delete the pod, so that its successor gets a sound device.")
		return Answer{Cause: Unhealthy,
			Message: fmt.Sprintf("The device of claim %s has a fault: %s", claim.Name, asSentence(failure.Message)),
			Remedy:  remedy + " For the chip, " + events + "."}
	case v1alpha1.ReasonMisallocated:
		return Answer{Cause: Misallocated,
			Message: fmt.Sprintf("The pod was given a device of an earlier allocation of claim %s: %s",
				claim.Name, asSentence(failure.Message)),
			Remedy: "Delete every pod of the claim, without --force, and create them again once they have gone."}
	case v1alpha1.ReasonLost:
		return Answer{Cause: PrepareFailed,
			Message: fmt.Sprintf("The device of claim %s has gone, and the node cannot make it again: %s",
				claim.Name, asSentence(failure.Message)),
			Remedy: leaveDeviceRemedy(claim, "Delete the pod, so that its successor gets another device.")}
	}
	remedy := "Correct that. The kubelet tries again every 60 to 90 seconds, on the same device, and sooner if kerf-controller runs."
	if slices.ContainsFunc(ClaimTaints(claim), func(t cluster.Taint) bool { return t.Key == v1alpha1.TaintWithheld }) {
		remedy = leaveDeviceRemedy(claim, "Delete the pod: its device is withheld, so its successor will not be given that one.")
		remedy += taintNotes(claim)
	}
	return Answer{Cause: PrepareFailed, Remedy: remedy,
		Message: fmt.Sprintf("The node could not prepare claim %s. %s: %s", claim.Name, failure.Reason, failure.Message)}
}

// leaveDeviceRemedy says how a workload can get another device. It returns forOwnClaim for a claim that is deleted with its pod.
// Any other claim would give the same device to the pod's successor.
func leaveDeviceRemedy(claim *cluster.Claim, forOwnClaim string) string {
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "Pod" {
		return forOwnClaim
	}
	return fmt.Sprintf("Claim %s keeps its device while any pod uses it. End all of its pods, as by scaling to 0, "+
		"and start them again once they have gone.", claim.Name)
}

// taintNotes explains the taints on a claim's devices, each in a sentence that starts with a space.
func taintNotes(claim *cluster.Claim) (notes string) {
	taints := ClaimTaints(claim)
	for _, taint := range taints {
		if meaning := TaintMeaning(taint, taints); meaning != "" {
			notes += fmt.Sprintf(" A device of claim %s has the taint %s: %s.", claim.Name, taint, meaning)
		}
	}
	return notes
}

// explainScheduled explains a pod that has a node, and whose claims have not failed.
func (e Explainer) explainScheduled(pod *cluster.Pod) Answer {
	n := e.Node(pod.Spec.NodeName)
	if (n == nil || n.Object == nil) && !e.Gaps.Has(snapshot.Nodes) {
		return Answer{Cause: NotDevices, Message: fmt.Sprintf("The pod's nodeName is %s, but there is no such node.", pod.Spec.NodeName),
			Remedy: "Delete the pod, and create it again without a nodeName; `kubectl get nodes` has the names for a nodeSelector."}
	}
	if answer, found := e.explainBypassedScheduler(pod); found {
		return answer
	}
	if n != nil && n.NotReady() || pod.Status.Phase == corev1.PodUnknown {
		return Answer{Cause: NotDevices, Remedy: fmt.Sprintf("See `kubectl describe node %s`.", pod.Spec.NodeName),
			Message: fmt.Sprintf("The pod is on %s, which is not ready, so whether the pod runs cannot be told.", pod.Spec.NodeName)}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return explainRunning(pod)
	}
	if e.Gaps.Hides(snapshot.Claims, pod.Namespace) {
		return cannotRead("The pod's claims cannot be read.")
	}
	if answer, found := e.missingClaim(pod); found {
		return answer
	}
	answer := explainStarting(pod)
	if n == nil && len(pod.Status.ContainerStatuses) == 0 {
		answer.Message += " Whether that node exists cannot be told, since the nodes cannot be read."
	}
	return answer
}

// explainBypassedScheduler finds an extended resource for which a pod on a node has no claim. Only the scheduler
// makes that claim, so a pod that is created with a nodeName has none, and the kubelet starts the pod without a device.
func (e Explainer) explainBypassedScheduler(pod *cluster.Pod) (Answer, bool) {
	n := e.Node(pod.Spec.NodeName)
	if pod.Status.ExtendedResourceClaimStatus != nil || n == nil || n.Object == nil {
		return Answer{}, false
	}
	for _, resource := range slices.Sorted(maps.Keys(pod.ExtendedResources())) {
		amount, listed := n.Object.Status.Allocatable[resource]
		switch {
		case e.ClassFor(resource) == "" || !amount.IsZero():
			// No DRA driver serves the resource, or a device plugin on the node does.
		case listed:
			// The kubelet keeps a resource at zero after its device plugin has gone.
			return Answer{Cause: Unknown,
				Remedy: "Look for the device in the container. If the pod was created with a nodeName: " + useNodeSelector,
				Message: fmt.Sprintf("The pod is on %s with no claim for %s. Whether a device plugin that has since gone gave it a device "+
					"cannot be told.", n.Name, resource)}, true
		default:
			return Answer{Cause: NoDevice, Remedy: useNodeSelector,
				Message: fmt.Sprintf("The pod is on %s with no device for %s. Only the scheduler makes the claim for that resource, "+
					"and a pod that is created with a nodeName bypasses the scheduler.", n.Name, resource)}, true
		}
	}
	return Answer{}, false
}

// explainRunning explains a pod in the phase Running, which a pod keeps while its containers are down.
func explainRunning(pod *cluster.Pod) Answer {
	if down := containersDown(pod); down != "" {
		return Answer{Cause: NotDevices, Remedy: seePodEvents(pod),
			Message: fmt.Sprintf("The pod is on %s, but not all of it runs. No device is known to be at fault.%s", pod.Spec.NodeName, down)}
	}
	message := fmt.Sprintf("The pod runs on %s.", pod.Spec.NodeName)
	if ready := pod.Condition(corev1.PodReady); ready.Status == corev1.ConditionFalse {
		message += " It is not ready."
	}
	for _, claim := range pod.Claims {
		message += taintNotes(claim)
	}
	return Answer{Cause: None, Message: message}
}

// containersDown names the containers that wait or have failed, each in a sentence that starts with a space.
func containersDown(pod *cluster.Pod) (text string) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			text += fmt.Sprintf(" Container %s waits with %s.", status.Name, waiting.Reason)
		}
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			text += fmt.Sprintf(" Container %s has ended with %s, exit code %d.", status.Name, ended.Reason, ended.ExitCode)
		}
	}
	return text
}

// explainStarting explains a pod that has a node and does not run yet.
func explainStarting(pod *cluster.Pod) Answer {
	for _, claim := range pod.Claims {
		switch claim.Phase() {
		case cluster.Pending:
			return Answer{Cause: NotDevices, Remedy: useNodeSelector,
				Message: fmt.Sprintf("The pod's nodeName bypasses the scheduler, so nothing allocates claim %s.", claim.Name)}
		case cluster.Allocated:
			return Answer{Cause: Unknown, Remedy: "If that lasts, check that the driver runs there. " + seePodEvents(pod),
				Message: fmt.Sprintf("The pod is on %s, whose driver has not reported on claim %s.%s",
					pod.Spec.NodeName, claim.Name, taintNotes(claim))}
		}
	}
	message := fmt.Sprintf("The pod is on %s, and no device holds it up.%s", pod.Spec.NodeName, containersDown(pod))
	return Answer{Cause: NotDevices, Message: message, Remedy: seePodEvents(pod)}
}
