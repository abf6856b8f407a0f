package healing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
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
	// outagePatience is the least time that a pod waits for a node whose vendor's driver is away. That is no fault of a chip,
	// and is usual after a reboot, while the driver is being built or upgraded.
	outagePatience = 30 * time.Minute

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
	// outageCauses are the values of TaintWithheld for which outagePatience applies.
	outageCauses = []string{"unavailable", "unchecked"}
)

// replacer evicts the pods that cannot run on a broken device, so that their controllers replace them elsewhere.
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
	obstacle
	since time.Time
	// nextAttempt is set after an eviction has been tried.
	nextAttempt time.Time
}

// obstacle is what keeps a pod from running.
type obstacle struct {
	// cause names the claim, the device and the taint.
	cause string
	// patience is how long the pod must have been stuck.
	patience time.Duration
}

func (p *stuckPod) evictAt() time.Time {
	if due := p.since.Add(p.patience); due.After(p.nextAttempt) {
		return due
	}
	return p.nextAttempt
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
	for _, pod := range slices.SortedFunc(maps.Values(r.pods), func(a, b *stuckPod) int { return a.evictAt().Compare(b.evictAt()) }) {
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
	for _, pod := range servedPods(view, func(pod *cluster.Pod) bool { return lacksSandbox(pod) || keepsFailing(pod) }) {
		owner, obstacles := metav1.GetControllerOf(pod), r.obstacles(view, pod)
		if len(obstacles) == 0 || owner == nil || !slices.Contains(replacingKinds, kindOf(owner)) || view.DoNotMoveMark(pod) != "" {
			continue
		}
		worst := slices.MinFunc(obstacles, func(a, b obstacle) int { return cmp.Compare(a.patience, b.patience) })
		stuck := &stuckPod{Pod: pod.DeepCopy(), owner: owner, obstacle: worst, since: time.Now()}
		if earlier := r.pods[pod.UID]; earlier != nil && earlier.patience == stuck.patience {
			stuck.since, stuck.nextAttempt = earlier.since, earlier.nextAttempt
		}
		current[pod.UID] = stuck
	}
	r.pods = current
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// obstacles returns the taints on the devices of the pod's failed claims, which a replacement could not get again.
func (r *replacer) obstacles(view *model.View, pod *cluster.Pod) (found []obstacle) {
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
					cause := fmt.Sprintf("claim %s reports %s, and its device %s has the taint %s", claim.Name, failure.Reason, device.Name, taint)
					found = append(found, obstacle{cause, r.patienceWith(taint)})
				}
			}
		}
	}
	return found
}

func (r *replacer) patienceWith(taint cluster.Taint) time.Duration {
	if taint.Key == v1alpha1.TaintWithheld && slices.Contains(outageCauses, taint.Value) {
		return max(r.stuckAfter, outagePatience)
	}
	return r.stuckAfter
}

func (r *replacer) due(pod *stuckPod) bool {
	if time.Now().Before(pod.evictAt()) {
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
	pod.nextAttempt = time.Now().Add(refusalPause)
	if replaced, err := r.wouldBeReplaced(ctx, pod); err != nil || !replaced {
		return err
	}
	eviction := cordon.Eviction(pod)
	// The resource version spares a pod that has started since the cache saw it.
	eviction.DeleteOptions.Preconditions.ResourceVersion = &pod.ResourceVersion
	err := r.client.PolicyV1().Evictions(pod.Namespace).Evict(ctx, eviction)
	switch {
	case err == nil:
		r.lastEviction[pod.owner.UID] = time.Now()
		replacementsTotal.Inc()
		r.recorder.Eventf(pod.Pod, nil, corev1.EventTypeWarning, reasonStuck, "Evict",
			"Evicted so that %s %s replaces the pod, which has been unable to run on %s for at least %s: %s.",
			pod.owner.Kind, pod.owner.Name, pod.Spec.NodeName, pod.patience, pod.cause)
	case apierrors.IsConflict(err):
		pod.nextAttempt = time.Now() // The next round judges the pod as it is by then.
	case !apierrors.IsNotFound(err) && !apierrors.IsTooManyRequests(err):
		return fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// wouldBeReplaced is false for the pod of a Job that might give up.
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
	return survivesEviction(job), nil
}

// survivesEviction reports whether a Job is sure to go on. Unless its policy says otherwise, it counts an eviction as a failure.
func survivesEviction(job *batchv1.Job) bool {
	onDisruption := func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	}
	hasRetry := job.Spec.BackoffLimitPerIndex == nil && job.Status.Failed < ptr.Deref(job.Spec.BackoffLimit, 0)
	// The first rule that matches counts. Any rule may match, since the evicted pod's exit codes are not known.
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		switch rule.Action {
		case batchv1.PodFailurePolicyActionIgnore:
			if slices.ContainsFunc(rule.OnPodConditions, onDisruption) {
				return true
			}
		case batchv1.PodFailurePolicyActionCount:
			if !hasRetry {
				return false
			}
		default:
			return false
		}
	}
	return hasRetry
}
