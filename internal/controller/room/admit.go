package room

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func tolerationOf(plan *v1alpha1.Plan) corev1.Toleration {
	return corev1.Toleration{
		Key: v1alpha1.TaintReserved, Operator: corev1.TolerationOpEqual, Value: plan.Name, Effect: corev1.TaintEffectNoSchedule,
	}
}

func admitted(plan *v1alpha1.Plan, pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.Tolerations, tolerationOf(plan))
}

// tolerate lets a pod tolerate the taint of a plan. It fails if the pod has changed since it was read.
func (r *reconciler) tolerate(ctx context.Context, plan *v1alpha1.Plan, pod *corev1.Pod, options ...client.PatchOption) error {
	if admitted(plan, pod) {
		return nil
	}
	changed := pod.DeepCopy()
	changed.Spec.Tolerations = append(changed.Spec.Tolerations, tolerationOf(plan))
	patch := client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})
	if err := r.client.Patch(ctx, changed, patch, options...); err != nil {
		return fmt.Errorf("add a toleration to pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// admit lets some pods tolerate the plan's taint, closes nodes and, once the scheduler has seen that, opens the places.
// It reports whether all of that had been done already, so that only the scheduler is left to act.
func (r *reconciler) admit(
	ctx context.Context, plan *v1alpha1.Plan, nodes []string, pods []*corev1.Pod, places ...v1alpha1.Place,
) (open bool, err error) {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return admitted(plan, pod) })
	for _, pod := range pods {
		if err := r.tolerate(ctx, plan, pod); err != nil {
			return false, err
		}
	}
	if settled, err := r.closeNodes(ctx, plan, nodes); !settled {
		return false, err
	}
	rules, err := r.rulesOn(ctx, places)
	if err != nil || len(pods)+len(rules) == 0 {
		return err == nil, err
	}
	for _, rule := range rules {
		if err := r.client.Delete(ctx, rule); client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	status := plan.Status
	status.AdmittedAt = metav1.NewMicroTime(r.clock.Now())
	return false, r.storeStatus(ctx, plan, status)
}
