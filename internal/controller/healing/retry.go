package healing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	retryPeriod = 2 * time.Second
	// retryInterval never grows, since nothing tells the controller when the cause of a failure has ended.
	retryInterval = 4 * time.Second
	// maxRetriesPerRound limits the whole cluster to 20 patches a second.
	maxRetriesPerRound = 40
)

// retrier has the kubelet retry the pods that wait for Prepare. Left alone, the kubelet retries a failed Prepare only with
// the pod's periodic sync, after 60 to 90 seconds. But it syncs a pod at once when one of the pod's annotations changes.
type retrier struct {
	client kubernetes.Interface
	pods   map[types.UID]*retryState
}

type retryState struct {
	pod types.NamespacedName
	uid types.UID
	// lastTry starts as the time at which the pod was first seen, so a pod that starts promptly is never patched.
	lastTry time.Time
}

func (r *retrier) round(ctx context.Context, viewer model.Viewer) error {
	if err := viewer.WithView(ctx, r.observe); err != nil {
		return err
	}
	now := time.Now()
	var due []*retryState
	for _, state := range r.pods {
		if now.Sub(state.lastTry) >= retryInterval {
			due = append(due, state)
		}
	}
	slices.SortFunc(due, func(a, b *retryState) int { return a.lastTry.Compare(b.lastTry) })
	var errs []error
	for _, state := range due[:min(len(due), maxRetriesPerRound)] {
		state.lastTry = now
		errs = append(errs, r.annotate(ctx, state))
	}
	return errors.Join(errs...)
}

// observe records the pods that wait for Prepare, and forgets the others.
func (r *retrier) observe(view *model.View) {
	current := map[types.UID]*retryState{}
	for _, pod := range servedPods(view, lacksSandbox) {
		if !pastPrepare(pod, servedClaims(view, pod)) {
			name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
			current[pod.UID] = cmp.Or(r.pods[pod.UID], &retryState{pod: name, uid: pod.UID, lastTry: time.Now()})
		}
	}
	r.pods = current
}

// pastPrepare reports whether a pod that starts for the first time has its claims prepared. Such a pod waits for something
// else, such as its network, or its images: older kubelets report the sandbox only after they have pulled those.
// For a pod that has run before, the claims' status may date from before a reboot, and proves nothing.
func pastPrepare(pod *cluster.Pod, claims []*cluster.Claim) bool {
	ended := func(status corev1.ContainerStatus) bool { return status.State.Terminated != nil }
	hasRun := pod.Status.Phase != corev1.PodPending ||
		slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), ended)
	return !hasRun && !slices.ContainsFunc(claims, func(claim *cluster.Claim) bool { return claim.Phase() != cluster.Ready })
}

func (r *retrier) annotate(ctx context.Context, state *retryState) error {
	// The UID makes the patch fail on another pod of the same name.
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: %q}}}`,
		state.uid, v1alpha1.AnnotationRetriedAt, state.lastTry.UTC().Format(time.RFC3339))
	_, err := r.client.CoreV1().Pods(state.pod.Namespace).Patch(ctx, state.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	switch {
	case err == nil:
		retriesTotal.Inc()
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("annotate pod %s: %w", state.pod, err)
	}
	return nil
}
