package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
)

// Subject is an object that can wait for devices. Exactly one field is set.
type Subject struct {
	Pod        *cluster.Pod
	Claim      *cluster.Claim
	Deployment *appsv1.Deployment
	Job        *batchv1.Job
}

// Explain explains a subject. For a Deployment or a Job, the findings explain each of its pods that is held up.
func (e Explainer) Explain(ctx context.Context, subject Subject) (Answer, []Finding) {
	switch {
	case subject.Pod != nil:
		return e.ExplainPod(ctx, subject.Pod), nil
	case subject.Claim != nil:
		return e.ExplainClaim(ctx, subject.Claim), nil
	case subject.Deployment != nil:
		return e.ExplainDeployment(ctx, subject.Deployment)
	}
	return e.ExplainJob(ctx, subject.Job)
}

// ErrNoDemand is for a subject that waits for no device.
var ErrNoDemand = errors.New("waits for no device")

// causesBeyondDefrag are the causes that no eviction can remove.
var causesBeyondDefrag = []Cause{MissingClaim, MissingClass, NoSuchDevice, SelectorError, TooLarge, ImpossibleConstraint, OverQuota}

// Demand returns the devices that a pod or a claim waits for, as the input for defrag.Find.
// It fails if making room would not start the pod, so that no pod is evicted in vain.
func (e Explainer) Demand(ctx context.Context, subject Subject) (*defrag.Demand, error) {
	pod := subject.Pod
	var claims []*resourceapi.ResourceClaim
	if claim := subject.Claim; claim != nil && claim.Status.Allocation == nil {
		pod = mostImportantWaiting(claim.Pods)
		claims = append(claims, claim.ResourceClaim)
	}

	answer, _ := e.Explain(ctx, subject)
	gated := pod != nil && len(pod.Spec.SchedulingGates) > 0
	if gated || slices.Contains(causesBeyondDefrag, answer.Cause) {
		return nil, fmt.Errorf("making room would not help. %s %s", answer.Message, answer.Remedy)
	}
	if pod != nil && pod.WaitsForNode() {
		if blocker := e.SchedulingBlocker(pod); blocker != "" {
			return nil, fmt.Errorf("making room would not start pod %s, since %s. %s",
				pod, blocker, blockerRemedy(pod, e.SchedulerReport(pod)))
		}
		claims = e.UnallocatedClaims(pod)
	}
	if len(claims) == 0 {
		return nil, ErrNoDemand
	}
	return &defrag.Demand{Pod: pod, Claims: claims}, nil
}

// mostImportantWaiting returns the pod with the highest priority among those that wait for a node, or nil.
func mostImportantWaiting(pods []*cluster.Pod) (first *cluster.Pod) {
	for _, pod := range pods {
		if pod.WaitsForNode() && (first == nil || pod.Priority() > first.Priority()) {
			first = pod
		}
	}
	return first
}
