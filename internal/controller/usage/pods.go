package usage

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// pastPods is what the pods that have ended tell about their claims.
type pastPods struct {
	lookup
	salt salt
	// runs has, in whole seconds, when each claim's pods started and ended.
	runs map[claimID][]usage.Period
	// complete says that no deleted pod is missing.
	complete bool
}

// readPastPods reads the finished pods that still exist, and those that have ended since a resourceVersion.
func (l *ledger) readPastPods(ctx context.Context, version string) (_ *pastPods, err error) {
	past := &pastPods{lookup: lookup{deletedPods: map[types.UID]map[string]string{}}, salt: l.salt, runs: map[claimID][]usage.Period{}}
	if past.complete, err = l.history.replayPods(ctx, version, past.add); err != nil {
		return nil, err
	}
	var existing corev1.PodList
	if err := l.cache.List(ctx, &existing, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range existing.Items {
		past.add(&existing.Items[i], false)
	}
	return past, nil
}

func (p *pastPods) add(pod *corev1.Pod, deleted bool) {
	run := usage.Period{Start: ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time, End: endOf(pod, deleted)}
	for name := range resourceclaim.PodClaims(pod) {
		if deleted {
			p.deletedPods[pod.UID] = pod.Labels
		}
		if id := p.salt.id(pod.Namespace, name); !run.End.IsZero() {
			p.runs[id] = append(p.runs[id], run)
		}
	}
}

// endOf returns when a pod let go of its claims, or zero if it has not or does not tell.
func endOf(pod *corev1.Pod, deleted bool) time.Time {
	times := []time.Time{{}}
	switch {
	case pod.Spec.NodeName == "":
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		// The last condition changes when the sandbox has stopped, just before the kubelet has the devices released.
		for _, condition := range pod.Status.Conditions {
			if condition.Status == corev1.ConditionFalse {
				times = append(times, condition.LastTransitionTime.Time)
			}
		}
		for _, status := range pod.Status.ContainerStatuses {
			if ended := status.State.Terminated; ended != nil {
				times = append(times, ended.FinishedAt.Time)
			}
		}
	case deleted && pod.DeletionTimestamp != nil:
		grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
		times = append(times, pod.DeletionTimestamp.Add(-grace))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
