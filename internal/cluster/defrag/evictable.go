package defrag

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// evictionPolicy decides which pods may be evicted.
type evictionPolicy struct {
	cluster *cluster.Cluster
	budgets []*policyv1.PodDisruptionBudget
	// maxPriority is the highest priority that an evicted pod may have.
	maxPriority int32
	// veto, if set, says why a pod may not be evicted although the other rules allow it, or returns "".
	veto func(*cluster.Pod) string
}

// obstacle says why the pod on a held device may not be evicted together with the pods in evicted, or returns "".
func (p evictionPolicy) obstacle(held *cluster.Device, evicted []*cluster.Pod) string {
	claim := held.Holders[0]
	if len(held.Holders) > 1 {
		return fmt.Sprintf("several claims share %s", held.DisplayName())
	}
	if len(claim.Pods) != 1 {
		return fmt.Sprintf("claim %s has %d pods", claim, len(claim.Pods))
	}
	pod := claim.Pods[0]
	if obstacle := p.podObstacle(pod); obstacle != "" {
		return obstacle
	}
	if obstacle := claimObstacle(pod); obstacle != "" {
		return obstacle
	}
	if p.veto != nil {
		if obstacle := p.veto(pod); obstacle != "" {
			return obstacle
		}
	}
	return p.budgetObstacle(pod, evicted)
}

// podObstacle says why a pod must stay where it is, or returns "".
func (p evictionPolicy) podObstacle(pod *cluster.Pod) string {
	namespace := p.cluster.Namespace(pod.Namespace)
	switch owner, mark := metav1.GetControllerOf(pod), p.cluster.DoNotMoveMark(pod); {
	case mark != "":
		return mark
	case owner == nil:
		return fmt.Sprintf("pod %s has no controller to replace it", pod)
	case owner.Kind == "DaemonSet" || owner.Kind == "Node":
		return fmt.Sprintf("pod %s belongs to its node", pod)
	case !pod.Active():
		return fmt.Sprintf("pod %s is ending already", pod)
	case pod.Priority() > p.maxPriority:
		return fmt.Sprintf("pod %s has priority %d, and the room is for priority %d", pod, pod.Priority(), p.maxPriority)
	case runsToCompletion(pod) && !labelledMovable(pod, namespace):
		obstacle := fmt.Sprintf("pod %s belongs to a %s, and is not labelled %s=true", pod, owner.Kind, v1alpha1.LabelMovable)
		if namespace == nil {
			obstacle += " (the labels of its namespace cannot be read)"
		}
		return obstacle
	}
	return ""
}

// claimObstacle says why evicting a pod might not move the pod's claims to other devices, or returns "".
func claimObstacle(pod *cluster.Pod) string {
	for _, c := range pod.Claims {
		if !metav1.IsControlledBy(c, pod) {
			return fmt.Sprintf("pod %s has the named claim %s, which could keep its device", pod, c.Name)
		}
		if toleratesDefrag(c) {
			return fmt.Sprintf("claim %s tolerates the taint that would keep it from coming back", c)
		}
	}
	return ""
}

// runsToCompletion reports whether the pod is a Job's, or that of a controller
// like it, such as a PyTorchJob or a Workflow. An eviction loses such a pod's work.
func runsToCompletion(pod *cluster.Pod) bool {
	owner, policy := metav1.GetControllerOf(pod), pod.Spec.RestartPolicy
	ofJob := owner != nil && strings.HasSuffix(owner.Kind, "Job")
	return ofJob || policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure
}

// labelledMovable reads the pod's label or, if the pod has none, the namespace's label.
func labelledMovable(pod *cluster.Pod, namespace *corev1.Namespace) bool {
	value, labelled := pod.Labels[v1alpha1.LabelMovable]
	if !labelled && namespace != nil {
		value = namespace.Labels[v1alpha1.LabelMovable]
	}
	return value == "true"
}

func toleratesDefrag(claim *cluster.Claim) bool {
	taint := resourceapi.DeviceTaint{Key: v1alpha1.TaintDefrag, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	for _, request := range claim.Spec.Devices.Requests {
		for _, alternative := range cluster.Alternatives(request) {
			if cluster.Tolerates(alternative.Tolerations, taint) {
				return true
			}
		}
	}
	return false
}

// budgetObstacle says why the pod's disruption budget does not allow its eviction after those in evicted, or returns "".
func (p evictionPolicy) budgetObstacle(pod *cluster.Pod, evicted []*cluster.Pod) string {
	covered := false
	for _, budget := range p.budgets {
		if !covers(budget, pod) {
			continue
		}
		if covered {
			return fmt.Sprintf("pod %s has several disruption budgets, so the API refuses to evict it", pod)
		}
		covered = true
		allowed := budget.Status.DisruptionsAllowed
		for _, other := range evicted {
			if covers(budget, other) {
				allowed--
			}
		}
		if allowed <= 0 {
			return fmt.Sprintf("disruption budget %s/%s allows %d evictions", budget.Namespace, budget.Name,
				budget.Status.DisruptionsAllowed)
		}
	}
	return ""
}

func covers(budget *policyv1.PodDisruptionBudget, pod *cluster.Pod) bool {
	if budget.Namespace != pod.Namespace {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}
