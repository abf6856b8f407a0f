package healing

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	reportPeriod = 5 * time.Second
	// recheckInterval is the least time between two explanations of one pod.
	recheckInterval = 30 * time.Second
	// repeatInterval keeps an event in sight. By default the API server deletes one after an hour.
	repeatInterval = 30 * time.Minute
	// The other jobs wait for the view during a round. So a round starts no explanation after
	// roundBudget, and gives up on one after explainTimeout.
	roundBudget    = 100 * time.Millisecond
	explainTimeout = time.Second
	// schedulerNodeTimeout is how long kube-scheduler searches one node by default.
	schedulerNodeTimeout = 10 * time.Second
	// maxEventsPerRound limits the whole cluster to 20 events a second.
	maxEventsPerRound = 100
	// maxDetailBytes keeps an event's note below the API server's limit of 1024 bytes.
	maxDetailBytes = 600

	reasonWaiting = "WaitingForDevices"
)

// reporter gives each pod that waits for Kerf's devices an event with the cause, and another whenever the cause changes.
type reporter struct {
	recorder events.EventRecorder
	pods     map[types.UID]report
}

type report struct {
	// cause and sentAt are those of the pod's last event. The cause includes for whom any room is reserved.
	cause     string
	sentAt    time.Time
	checkedAt time.Time
}

func (r *reporter) round(ctx context.Context, viewer model.Viewer) error {
	return viewer.WithView(ctx, func(view *model.View) {
		start := time.Now()
		answers := map[demandKey]explain.Answer{}
		sent := 0
		for _, pod := range r.duePods(view) {
			if sent == maxEventsPerRound {
				return
			}
			key := keyOf(pod, view.PlanFor(pod))
			if _, known := answers[key]; !known {
				if len(answers) > 0 && time.Since(start) > roundBudget {
					continue
				}
				answers[key] = explainPod(ctx, view, pod)
			}
			if r.record(pod, answers[key]) {
				sent++
			}
		}
	})
}

// duePods returns the waiting pods that are due for an explanation, the most overdue first. It forgets those that no longer wait.
func (r *reporter) duePods(view *model.View) (due []*cluster.Pod) {
	current := map[types.UID]report{}
	for _, pod := range view.Pods(waitedAWhile) {
		current[pod.UID] = r.pods[pod.UID]
		if time.Since(current[pod.UID].checkedAt) >= recheckInterval {
			due = append(due, pod)
		}
	}
	r.pods = current
	slices.SortStableFunc(due, func(a, b *cluster.Pod) int { return current[a.UID].checkedAt.Compare(current[b.UID].checkedAt) })
	return due
}

// waitedAWhile leaves out the pods that the scheduler has refused only just now, as it does while their claims are being made.
func waitedAWhile(pod *cluster.Pod) bool {
	return refusedByScheduler(pod) && time.Since(pod.CreationTimestamp.Time) >= reportPeriod
}

// record notes an answer, and reports whether it has sent an event. The recorder only queues the event.
func (r *reporter) record(pod *cluster.Pod, answer explain.Answer) (sent bool) {
	state := r.pods[pod.UID]
	state.checkedAt = time.Now()
	cause := strings.TrimSpace(fmt.Sprint(answer.Cause, " ", answer.Reservation))
	if detail := publicDetail(answer); detail != "" && (cause != state.cause || time.Since(state.sentAt) >= repeatInterval) {
		state.cause, state.sentAt, sent = cause, time.Now(), true
		// The cause is the action too, because the recorder merges events that differ only in their notes.
		r.recorder.Eventf(pod.Pod, nil, corev1.EventTypeWarning, reasonWaiting, cause,
			"%s: %s For more, run `kubectl kerf why -n %s %s`.", answer.Cause, detail, pod.Namespace, pod.Name)
	}
	r.pods[pod.UID] = state
	return sent
}

// demandKey is equal for pods that get the same answer, such as the replicas of a Deployment.
type demandKey [sha256.Size]byte

func keyOf(pod *cluster.Pod, plan string) demandKey {
	text := fmt.Appendln(nil, plan, pod.Namespace, pod.Spec.String(), pod.Condition(corev1.PodScheduled).Message)
	for _, claim := range pod.Claims {
		text = fmt.Appendln(text, claim.Spec.String(), claim.Status.Allocation.String())
	}
	return sha256.Sum256(text)
}

// explainPod explains a pod that wants Kerf's devices, and returns the cause None for any other.
func explainPod(ctx context.Context, view *model.View, pod *cluster.Pod) explain.Answer {
	if !wantsServedDevice(view, pod) {
		return explain.Answer{Cause: explain.None}
	}
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	return explain.Explainer{Cluster: view.Cluster, NodeTimeout: schedulerNodeTimeout, Timeout: explainTimeout}.ExplainPod(ctx, pod)
}

// wantsServedDevice reports whether the pod asks for Kerf's devices, or may mean to, by a name that does not exist.
func wantsServedDevice(view *model.View, pod *cluster.Pod) bool {
	if len(pod.Claims) < len(pod.Spec.ResourceClaims) {
		return true
	}
	for resource := range pod.ExtendedResources() {
		if view.ClassFor(resource) == "" && inServedDomain(view, string(resource)) {
			return true
		}
	}
	served := func(alternative cluster.Alternative) bool { return servesClass(view, alternative.DeviceClassName) }
	for _, claim := range view.UnallocatedClaims(pod) {
		for _, request := range claim.Spec.Devices.Requests {
			if slices.ContainsFunc(cluster.Alternatives(request), served) {
				return true
			}
		}
	}
	return false
}

// servesClass reports whether a class's selectors name one of Kerf's drivers. Evaluating
// the selectors instead would miss the classes for which the cluster has no device.
func servesClass(view *model.View, name string) bool {
	class := view.Class(name)
	if class == nil {
		return inServedDomain(view, name)
	}
	return slices.ContainsFunc(class.Spec.Selectors, func(selector resourceapi.DeviceSelector) bool {
		return selector.CEL != nil &&
			slices.ContainsFunc(view.Drivers, func(driver string) bool { return strings.Contains(selector.CEL.Expression, driver) })
	})
}

func inServedDomain(view *model.View, name string) bool {
	return slices.ContainsFunc(view.Drivers, func(driver string) bool { return vendors.Domain(driver) == vendors.Domain(name) })
}

// publicDetail words an answer for a reader who may see only the pod's own namespace. It passes on the answer's
// text only for the causes that do not depend on other workloads. It returns "" for a cause that is not worth an event.
func publicDetail(answer explain.Answer) string {
	if answer.Reservation != "" {
		return string(answer.Reservation)
	}
	switch answer.Cause {
	case explain.Full:
		return "No node has enough free devices, or enough left for the pod's share. Wait for pods to end, ask for less, or add a node."
	case explain.Fragmented:
		return "Enough is free, but not in one piece. Other pods must end, or be labelled " + v1alpha1.LabelMovable + "=true."
	case explain.Tainted:
		return "The devices that would do are faulty or out of service."
	case explain.PoolUnusable:
		return "The devices that would do are in a pool that is incomplete or inconsistent."
	case explain.OverQuota:
		return "A ResourceQuota refuses the claim for the pod's resources."
	case explain.NotDevices:
		return "Something other than devices holds the pod up."
	case explain.MissingClaim:
		return "A claim of the pod does not exist. Check its name or its template's, and any quota on claims."
	case explain.MissingClass, explain.NoSuchDevice, explain.SelectorError, explain.TooLarge, explain.ImpossibleConstraint:
		detail := strings.TrimSpace(answer.Message + " " + answer.Remedy)
		if len(detail) > maxDetailBytes {
			return strings.ToValidUTF8(detail[:maxDetailBytes], "") + "..."
		}
		return detail
	}
	return ""
}
