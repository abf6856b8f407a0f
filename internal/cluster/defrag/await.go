package defrag

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/cluster"
)

const (
	pollInterval = 500 * time.Millisecond
	// readInterval spaces the readings of the whole cluster while a replacement is unschedulable.
	readInterval = 3 * time.Second
	// replacementTimeout is how long a controller gets to make a replacement, and the
	// scheduler to place it, once nothing is in their way. The scheduler backs
	// off for at most 10 seconds.
	replacementTimeout = 30 * time.Second
)

// replacementWait is the state of the wait for one pod's replacement.
type replacementWait struct {
	pod *cluster.Pod
	// timerStart is when replacementTimeout began to count. It restarts whenever there is a good reason for the delay.
	timerStart time.Time
	// lastRead is when the whole cluster was last read, or zero until a replacement has been seen.
	lastRead time.Time
}

// awaitReplacements waits until each unreplaced pod has freed its devices and has
// a replacement on a node. It fails as soon as one of them will get none.
func (r *run) awaitReplacements(ctx context.Context) error {
	for _, pod := range slices.Clone(r.unreplaced) {
		w := &replacementWait{pod: pod, timerStart: time.Now()}
		poll := func(ctx context.Context) (bool, error) { return r.pollReplacement(ctx, w) }
		err := wait.PollUntilContextCancel(ctx, pollInterval, true, poll)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("wait for the replacement of %s: %w; `kubectl kerf why` tells what holds up a pod", pod, context.Cause(ctx))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pollReplacement reports whether the pod has released its devices and has a replacement on a node.
// An error of the API server does not end the wait, because giving up would lift the taints in the middle of a move.
func (r *run) pollReplacement(ctx context.Context, w *replacementWait) (done bool, err error) {
	siblings, err := listSiblings(ctx, r.client, w.pod)
	if err != nil || !r.claimsReleased(ctx, w.pod) {
		w.timerStart = time.Now()
		return false, nil
	}
	if !slices.Contains(r.unreplaced, w.pod) {
		return true, nil
	}
	var waiting *corev1.Pod
	for _, sibling := range siblings {
		if r.notReplacements.Has(sibling.UID) || !active(sibling) {
			continue
		}
		if sibling.Spec.NodeName != "" {
			r.recordReplacement(w.pod, sibling, sibling.Spec.NodeName)
			return true, nil
		}
		waiting = sibling
	}
	if waiting == nil {
		return false, r.checkReplacementComes(ctx, w, siblings)
	}
	return false, r.checkReplacementFits(ctx, w, waiting)
}

func (r *run) recordReplacement(pod *cluster.Pod, replacement *corev1.Pod, node string) {
	r.notReplacements.Insert(replacement.UID)
	r.unreplaced = slices.DeleteFunc(r.unreplaced, func(other *cluster.Pod) bool { return other == pod })
	r.progress(fmt.Sprintf("%s replaces %s, on %s.", replacement.Name, pod.Name, node))
}

// checkReplacementComes fails once it is clear that the controller will make no replacement.
func (r *run) checkReplacementComes(ctx context.Context, w *replacementWait, siblings []*corev1.Pod) error {
	switch forecast := forecastReplacement(ctx, r.client, w.pod, siblings); {
	case forecast.refusal != "":
		return fmt.Errorf("no replacement will come for %s: %s", w.pod, forecast.refusal)
	case forecast.backingOff:
		w.timerStart = time.Now()
	case time.Since(w.timerStart) > replacementTimeout:
		owner := metav1.GetControllerOf(w.pod)
		return fmt.Errorf("no replacement has come for %s in %s; see the events of %s %s",
			w.pod, replacementTimeout, owner.Kind, owner.Name)
	}
	return nil
}

// checkReplacementFits fails once it is clear that the scheduler will not place a replacement.
func (r *run) checkReplacementFits(ctx context.Context, w *replacementWait, replacement *corev1.Pod) error {
	advice := fmt.Sprintf("if it still waits without the taints, see `kubectl kerf why -n %s %s`", replacement.Namespace, replacement.Name)
	if w.lastRead.IsZero() {
		// The scheduler's time starts when the replacement is first seen.
		w.timerStart = time.Now()
		w.lastRead = w.timerStart
	}
	if time.Since(w.lastRead) < readInterval {
		return nil
	}
	now, err := r.readCluster(ctx)
	w.lastRead = time.Now()
	switch {
	case err != nil || !slices.Contains(r.unreplaced, w.pod):
		w.timerStart = time.Now()
	case !now.canReplace(ctx, r.unreplaced):
		return fmt.Errorf("the place for the replacement of %s has been taken or withheld; %s", w.pod, advice)
	case r.destinationStillHeld(now):
		w.timerStart = time.Now()
	case time.Since(w.timerStart) > replacementTimeout:
		return fmt.Errorf("the scheduler has not placed the replacement of %s in %s; %s", w.pod, replacementTimeout, advice)
	}
	return nil
}

// destinationStillHeld reports whether a pod that is ending still holds a device on the chip of a destination.
func (r *run) destinationStillHeld(now *currentCluster) bool {
	for _, ending := range releasingDevices(now.Cluster) {
		for _, move := range r.plan.Moves {
			if slices.ContainsFunc(move.To, ending.SharesCounterSet) {
				return true
			}
		}
	}
	return false
}

// claimsReleased reports whether an evicted pod's claims are known to hold their devices no longer.
func (r *run) claimsReleased(ctx context.Context, pod *cluster.Pod) bool {
	for _, held := range pod.Claims {
		claim, err := r.client.ResourceV1().ResourceClaims(held.Namespace).Get(ctx, held.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil || claim.UID == held.UID && claim.Status.Allocation != nil {
			return false
		}
	}
	return true
}

// listSiblings returns the other pods that have the same controller.
func listSiblings(ctx context.Context, client kubernetes.Interface, pod *cluster.Pod) (siblings []*corev1.Pod, err error) {
	list, err := client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if other := &list.Items[i]; other.UID != pod.UID && sameController(pod, other) {
			siblings = append(siblings, other)
		}
	}
	return siblings, nil
}

func active(pod *corev1.Pod) bool { return (&cluster.Pod{Pod: pod}).Active() }
