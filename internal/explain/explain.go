// Package explain says why a pod or a claim waits.
package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/snapshot"
)

// Cause is a kind of reason for waiting.
type Cause string

// The causes.
const (
	// None means that nothing holds the pod or the claim up.
	None                 Cause = "None"
	MissingClaim         Cause = "MissingClaim"
	MissingClass         Cause = "MissingClass"
	NoSuchDevice         Cause = "NoSuchDevice"
	SelectorError        Cause = "SelectorError"
	TooLarge             Cause = "TooLarge"
	ImpossibleConstraint Cause = "ImpossibleConstraint"
	Full                 Cause = "Full"
	Fragmented           Cause = "Fragmented"
	Tainted              Cause = "Tainted"
	PoolUnusable         Cause = "PoolUnusable"
	SearchTimeout        Cause = "SearchTimeout"
	PrepareFailed        Cause = "PrepareFailed"
	NotDevices           Cause = "NotDevices"
	// Unknown means that too little could be read, or searched, to tell.
	Unknown Cause = "Unknown"
)

// Answer is the one cause that matters most, and what to do about it.
type Answer struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	// Blockers are the fewest claims whose end would make room.
	Blockers []string `json:"blockers,omitempty"`
	Groups   []Group  `json:"groups,omitempty"`
}

// Group is nodes with the same cause.
type Group struct {
	Cause  Cause    `json:"cause"`
	Detail string   `json:"detail"`
	Nodes  []string `json:"nodes"`
}

// Explainer answers for one cluster.
type Explainer struct {
	*cluster.Cluster
	// PerNode is how long the scheduler lets the allocator search a node, and
	// Total bounds the whole answer.
	PerNode, Total time.Duration
}

// Pod explains a pod.
func (e Explainer) Pod(ctx context.Context, pod *cluster.Pod) Answer {
	for _, claim := range pod.Claims {
		if phase, reason := claim.Phase(); phase == cluster.Failed && !pod.Ended() {
			return prepareFailed(claim, reason)
		}
	}
	switch {
	case pod.Ended():
		return Answer{Cause: None, Message: "The pod has ended."}
	case pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodRunning:
		return Answer{Cause: None, Message: fmt.Sprintf("The pod runs on %s.", pod.Spec.NodeName)}
	case len(pod.Spec.SchedulingGates) > 0:
		return Answer{Cause: NotDevices, Message: "The pod has the scheduling gate " + pod.Spec.SchedulingGates[0].Name + ".", Remedy: "Ask whatever set the gate, such as a queue."}
	case e.Gaps.Hides(snapshot.Claims, pod.Namespace):
		return unknown("The pod's claims cannot be read.")
	}
	if answer, found := e.missing(pod); found {
		return answer
	} else if pod.Spec.NodeName != "" {
		return starting(pod)
	}
	wanted := e.Wants(pod)
	if len(wanted) == 0 {
		return Answer{Cause: NotDevices, Message: "The pod waits for no device. " + schedulerSays(pod), Remedy: describe(pod)}
	}
	return e.place(ctx, pod, wanted)
}

// Claim explains a claim, through its pod if one waits for it.
func (e Explainer) Claim(ctx context.Context, claim *cluster.Claim) Answer {
	phase, reason := claim.Phase()
	if phase == cluster.Failed {
		return prepareFailed(claim, reason)
	}
	if i := slices.IndexFunc(claim.Pods, func(p *cluster.Pod) bool { return p.Status.Phase == corev1.PodPending }); i >= 0 && phase != cluster.Ready {
		return e.Pod(ctx, claim.Pods[i])
	}
	if phase != cluster.Pending {
		return Answer{Cause: None, Message: fmt.Sprintf("The claim is %s.", phase)}
	}
	return e.place(ctx, nil, []*resourceapi.ResourceClaim{claim.ResourceClaim})
}

func unknown(message string) Answer {
	return Answer{Cause: Unknown, Message: message, Remedy: "Ask someone who may list all that is missing, or for their `kubectl kerf snapshot`."}
}

func prepareFailed(claim *cluster.Claim, reason string) Answer {
	return Answer{Cause: PrepareFailed, Message: fmt.Sprintf("The node could not prepare claim %s. %s", claim.Name, reason),
		Remedy: "Mend that. The kubelet tries again every 60 to 90 seconds; delete the pod to have it allocated anew."}
}

func describe(pod *cluster.Pod) string {
	return fmt.Sprintf("See the events in `kubectl describe pod -n %s %s`.", pod.Namespace, pod.Name)
}

func schedulerSays(pod *cluster.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Message != "" {
			return "The scheduler last said: " + condition.Message
		}
	}
	return "The scheduler has not reported on it."
}

func starting(pod *cluster.Pod) Answer {
	for _, claim := range pod.Claims {
		if phase, _ := claim.Phase(); phase == cluster.Pending {
			return Answer{Cause: NotDevices, Message: fmt.Sprintf("The pod's nodeName bypasses the scheduler, so nothing allocates claim %s.", claim.Name),
				Remedy: "Choose the node with a nodeSelector on kubernetes.io/hostname instead."}
		} else if phase == cluster.Allocated {
			return Answer{Cause: Unknown, Message: fmt.Sprintf("The pod is on %s, whose driver has not reported on claim %s.", pod.Spec.NodeName, claim.Name),
				Remedy: "Check that the driver runs there. " + describe(pod)}
		}
	}
	message := fmt.Sprintf("The pod is on %s, and no device holds it up.", pod.Spec.NodeName)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			message += fmt.Sprintf(" Container %s waits with %s.", status.Name, waiting.Reason)
		}
	}
	return Answer{Cause: NotDevices, Message: message, Remedy: describe(pod)}
}

// missing finds a claim that does not exist, or an extended resource that nothing serves.
func (e Explainer) missing(pod *cluster.Pod) (Answer, bool) {
	for _, reference := range pod.Spec.ResourceClaims {
		switch name, _, err := resourceclaim.Name(pod.Pod, &reference); {
		case err != nil && reference.ResourceClaimTemplateName != nil:
			return Answer{Cause: MissingClaim, Message: "No claim has been made from the template " + *reference.ResourceClaimTemplateName + ".",
				Remedy: "Check that the ResourceClaimTemplate exists in namespace " + pod.Namespace + ", and any quota on claims."}, true
		case name != nil && e.Cluster.Claim(pod.Namespace, *name) == nil:
			return Answer{Cause: MissingClaim, Message: fmt.Sprintf("There is no claim %s in namespace %s.", *name, pod.Namespace), Remedy: "Create it, or correct the pod."}, true
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(pod.ExtendedResources())) {
		if pod.Spec.NodeName != "" || e.ClassFor(resource) != "" || slices.ContainsFunc(e.Nodes, func(n *cluster.Node) bool {
			return n.Object != nil && !n.Object.Status.Allocatable.Name(resource, "").IsZero()
		}) {
			continue
		}
		if e.Gaps.Has(snapshot.Classes, snapshot.Nodes) {
			return unknown(fmt.Sprintf("What serves %s cannot be read.", resource)), true
		}
		var served []string
		for _, class := range e.Classes {
			if name := class.Spec.ExtendedResourceName; name != nil {
				served = append(served, *name)
			}
		}
		return Answer{Cause: MissingClass, Message: fmt.Sprintf("No DeviceClass and no node serves the resource %s.", resource), Remedy: "Add a class for it, or ask for " + oneOf(served)}, true
	}
	return Answer{}, false
}

func oneOf(names []string) string {
	if len(names) == 0 {
		return "another; there are none yet."
	}
	return "one of " + strings.Join(names, ", ") + "."
}
