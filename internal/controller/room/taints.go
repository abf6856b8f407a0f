package room

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// rulePurpose is the label LabelPurpose of a plan's DeviceTaintRules. Their label LabelRun is the plan's name.
const rulePurpose = "reserved"

func isReservation(taint corev1.Taint) bool {
	return taint.Key == v1alpha1.TaintReserved && taint.Effect == corev1.TaintEffectNoSchedule
}

// reservedBy returns the name of the plan whose taint the node has, or "".
func reservedBy(node *corev1.Node) string {
	if i := slices.IndexFunc(node.Spec.Taints, isReservation); i >= 0 {
		return node.Spec.Taints[i].Value
	}
	return ""
}

// setReservation gives a node the taint of a plan, or none if plan is "". It fails if the node has changed since it was read.
func (r *reconciler) setReservation(ctx context.Context, node *corev1.Node, plan string) error {
	if reservedBy(node) == plan {
		return nil
	}
	changed := node.DeepCopy()
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, isReservation)
	if plan != "" {
		taint := corev1.Taint{Key: v1alpha1.TaintReserved, Value: plan, Effect: corev1.TaintEffectNoSchedule}
		changed.Spec.Taints = append(changed.Spec.Taints, taint)
	}
	if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("change the taints of node %s: %w", node.Name, err)
	}
	return nil
}

func tolerationOf(plan *v1alpha1.Plan) corev1.Toleration {
	return corev1.Toleration{
		Key: v1alpha1.TaintReserved, Operator: corev1.TolerationOpEqual, Value: plan.Name, Effect: corev1.TaintEffectNoSchedule,
	}
}

func admitted(plan *v1alpha1.Plan, pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.Tolerations, tolerationOf(plan))
}

// admit opens some of the plan's places, and lets the pods tolerate the taint of the plan's nodes.
func (r *reconciler) admit(ctx context.Context, plan *v1alpha1.Plan, pods []*corev1.Pod, places ...v1alpha1.Place) error {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return admitted(plan, pod) })
	if len(pods) == 0 {
		return nil
	}
	rules, err := r.rulesFor(ctx, plan, places, func(d, planned *cluster.Device) bool { return d == planned })
	if err != nil {
		return err
	}
	for _, rule := range rules {
		if err := r.client.Delete(ctx, rule); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, pod := range pods {
		changed := pod.DeepCopy()
		changed.Spec.Tolerations = append(changed.Spec.Tolerations, tolerationOf(plan))
		if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("add a toleration to pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// withholdDevices taints every device that competes with a planned one, and the planned devices too.
// That keeps out the pods that tolerate every node taint, and later leaves an admitted pod only its planned devices.
func (r *reconciler) withholdDevices(ctx context.Context, plan *v1alpha1.Plan) error {
	rules, err := r.rulesFor(ctx, plan, placesOf(plan), (*cluster.Device).Overlaps)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		if err := r.client.Create(ctx, rule); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// rulesFor returns a rule for each device that matches a device of the places, or none if the cluster serves no rules.
func (r *reconciler) rulesFor(
	ctx context.Context, plan *v1alpha1.Plan, places []v1alpha1.Place, matches func(d, planned *cluster.Device) bool,
) (rules []*resourceapi.DeviceTaintRule, err error) {
	if !r.hasTaintRules {
		return nil, nil
	}
	err = r.viewer.WithView(ctx, func(view *model.View) {
		seen := sets.New[*cluster.Device]()
		devices, _ := devicesOf(view.Cluster, places...)
		for _, planned := range devices {
			for _, d := range planned.Node.Devices {
				if !seen.Has(d) && matches(d, planned) {
					seen.Insert(d)
					rules = append(rules, newRule(plan, d))
				}
			}
		}
	})
	return rules, err
}

func newRule(plan *v1alpha1.Plan, d *cluster.Device) *resourceapi.DeviceTaintRule {
	// The copy shares nothing with the view.
	rule := cordon.Rule(v1alpha1.TaintReserved, d).DeepCopy()
	rule.Name += "-" + plan.Name
	rule.Labels[v1alpha1.LabelRun] = plan.Name
	rule.Spec.Taint.Value = plan.Name
	rule.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.APIVersion, Kind: "Plan", Name: plan.Name, UID: plan.UID}}
	return rule
}

// sweep removes every taint that belongs to no live plan. It is the only way in which a plan's taints end,
// so it makes no difference whether the plan has finished, was deleted, or was left by a controller that was killed.
func (r *reconciler) sweep(ctx context.Context, plans history) error {
	keep := sets.New[string]()
	for _, plan := range plans {
		if live(plan) {
			keep.Insert(plan.Name)
		}
	}
	return errors.Join(r.sweepRules(ctx, keep), r.sweepNodes(ctx, keep))
}

func (r *reconciler) sweepRules(ctx context.Context, keep sets.Set[string]) error {
	if !r.hasTaintRules {
		return nil
	}
	var rules resourceapi.DeviceTaintRuleList
	if err := r.client.List(ctx, &rules, client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose}); err != nil {
		return err
	}
	owners := sets.New[string]()
	for _, rule := range rules.Items {
		owners.Insert(rule.Labels[v1alpha1.LabelRun])
	}
	for plan := range owners.Difference(keep) {
		labels := client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose, v1alpha1.LabelRun: plan}
		if err := r.client.DeleteAllOf(ctx, &resourceapi.DeviceTaintRule{}, labels); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) sweepNodes(ctx context.Context, keep sets.Set[string]) error {
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	stranded := func(node *corev1.Node) bool { return reservedBy(node) != "" && !keep.Has(reservedBy(node)) }
	var errs []error
	for i := range nodes.Items {
		if !stranded(&nodes.Items[i]) {
			continue
		}
		var node corev1.Node
		err := r.fresh.Get(ctx, client.ObjectKey{Name: nodes.Items[i].Name}, &node)
		if err == nil && stranded(&node) {
			err = r.setReservation(ctx, &node, "")
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}
