package healing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	replacePeriod = 5 * time.Second
	// maxEvictionsPerRound limits the whole cluster to two attempts a second.
	maxEvictionsPerRound = 10
	// refusalPause is how long a pod is left alone after its disruption budget or its Job has ruled out an eviction.
	refusalPause = 30 * time.Second
	// loopPause is how long after an eviction the owner's newer pods are spared. If a replacement
	// is stuck too, then the workload may be the cause, and evicting its pods would never end.
	loopPause = time.Hour

	reasonStuck = "StuckOnDevice"
)

var (
	jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}
	// replacingKinds are the controllers that are known to replace an evicted pod, and to let the new pod go to any node.
	replacingKinds = []schema.GroupKind{
		{Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"}, {Kind: "ReplicationController"}, jobKind,
	}
	brokenReasons = []string{v1alpha1.ReasonPrepareFailed, v1alpha1.ReasonLost, v1alpha1.ReasonUnhealthy}
	// outOfServiceTaints leave out the taints that only keep room free for a while.
	outOfServiceTaints = []string{v1alpha1.TaintUnhealthy, v1alpha1.TaintLinkDown, v1alpha1.TaintWithheld, v1alpha1.TaintCordoned}
)

// replacer evicts the pods that cannot start on a broken device, so that their controllers replace them elsewhere.
type replacer struct {
	client     kubernetes.Interface
	recorder   events.EventRecorder
	stuckAfter time.Duration
	pods       map[types.UID]*stuckPod
	// lastEviction is by the UID of the pods' controller.
	lastEviction map[types.UID]time.Time
}

type stuckPod struct {
	*corev1.Pod
	owner *metav1.OwnerReference
	// cause names the claim, the device and the taint.
	cause string
	// evictAt is the earliest time for the next attempt.
	evictAt time.Time
}

func newReplacer(client kubernetes.Interface, recorder events.EventRecorder, stuckAfter time.Duration) *replacer {
	return &replacer{client: client, recorder: recorder, stuckAfter: stuckAfter, lastEviction: map[types.UID]time.Time{}}
}

func (r *replacer) round(ctx context.Context, viewer model.Viewer) error {
	if err := viewer.WithView(ctx, r.observe); err != nil {
		return err
	}
	maps.DeleteFunc(r.lastEviction, func(_ types.UID, at time.Time) bool { return time.Since(at) >= loopPause })
	var errs []error
	attempts := 0
	for _, pod := range slices.SortedFunc(maps.Values(r.pods), func(a, b *stuckPod) int { return a.evictAt.Compare(b.evictAt) }) {
		if attempts < maxEvictionsPerRound && r.due(pod) {
			attempts++
			errs = append(errs, r.evict(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

// observe records the pods that are stuck and could be replaced, and forgets the others.
func (r *replacer) observe(view *model.View) {
	current := map[types.UID]*stuckPod{}
	for _, pod := range podsWithoutSandbox(view) {
		owner, cause := metav1.GetControllerOf(pod), brokenDevice(view, pod)
		if cause == "" || owner == nil || !slices.Contains(replacingKinds, kindOf(owner)) || protected(view, pod) {
			continue
		}
		stuck := &stuckPod{Pod: pod.DeepCopy(), owner: owner, cause: cause, evictAt: time.Now().Add(r.stuckAfter)}
		if earlier := r.pods[pod.UID]; earlier != nil {
			stuck.evictAt = earlier.evictAt
		}
		current[pod.UID] = stuck
	}
	r.pods = current
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// protected reports whether the pod or its namespace is marked as not to be moved.
func protected(view *model.View, pod *cluster.Pod) bool {
	marks := []map[string]string{pod.Annotations, pod.Labels}
	if namespace := view.Namespace(pod.Namespace); namespace != nil {
		marks = append(marks, namespace.Annotations, namespace.Labels)
	}
	return slices.ContainsFunc(marks, func(m map[string]string) bool {
		value, found := m[v1alpha1.AnnotationDoNotMove]
		return found && value != "false"
	})
}

// brokenDevice describes a failed claim of the pod whose device a replacement could not get again. It returns "" if there is none.
func brokenDevice(view *model.View, pod *cluster.Pod) string {
	for _, claim := range servedClaims(view, pod) {
		failure := claim.Failure()
		// A claim that outlives the pod could give the same device to the replacement.
		if failure == nil || !slices.Contains(brokenReasons, failure.Reason) || !metav1.IsControlledBy(claim, pod) {
			continue
		}
		for _, result := range claim.Results() {
			device := view.Device(result)
			if device == nil {
				continue
			}
			for _, taint := range device.UntoleratedTaints(result.Tolerations) {
				if slices.Contains(outOfServiceTaints, taint.Key) {
					return fmt.Sprintf("claim %s reports %s, and its device %s has the taint %s",
						claim.Name, failure.Reason, device.Name, taint)
				}
			}
		}
	}
	return ""
}

func (r *replacer) due(pod *stuckPod) bool {
	if time.Now().Before(pod.evictAt) {
		return false
	}
	last, found := r.lastEviction[pod.owner.UID]
	if !found {
		return true
	}
	if kindOf(pod.owner) == jobKind && time.Since(last) < refusalPause {
		return false // The Job may not have counted the last eviction yet.
	}
	// A creation time has whole seconds.
	return pod.CreationTimestamp.Time.Before(last.Truncate(time.Second))
}

func (r *replacer) evict(ctx context.Context, pod *stuckPod) error {
	pod.evictAt = time.Now().Add(refusalPause)
	if replaced, err := r.wouldBeReplaced(ctx, pod); err != nil || !replaced {
		return err
	}
	err := r.client.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// The resource version spares a pod that has started since the cache saw it.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	})
	switch {
	case err == nil:
		r.lastEviction[pod.owner.UID] = time.Now()
		replacementsTotal.Inc()
		r.recorder.Eventf(pod.Pod, nil, corev1.EventTypeWarning, reasonStuck, "Evict",
			"Evicted so that %s %s replaces the pod, which has been unable to start on %s for at least %s: %s.",
			pod.owner.Kind, pod.owner.Name, pod.Spec.NodeName, r.stuckAfter, pod.cause)
	case apierrors.IsConflict(err):
		pod.evictAt = time.Now() // The next round judges the pod as it is by then.
	case !apierrors.IsNotFound(err) && !apierrors.IsTooManyRequests(err):
		return fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// wouldBeReplaced is false for the pod of a Job that might give up. A Job counts an eviction as a failure.
func (r *replacer) wouldBeReplaced(ctx context.Context, pod *stuckPod) (bool, error) {
	if kindOf(pod.owner) != jobKind {
		return true, nil
	}
	job, err := r.client.BatchV1().Jobs(pod.Namespace).Get(ctx, pod.owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the Job of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return job.Spec.BackoffLimitPerIndex == nil && job.Status.Failed < ptr.Deref(job.Spec.BackoffLimit, 0), nil
}
