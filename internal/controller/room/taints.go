package room

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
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
func (r *reconciler) setReservation(ctx context.Context, node *corev1.Node, plan string, options ...client.PatchOption) error {
	if reservedBy(node) == plan {
		return nil
	}
	changed := node.DeepCopy()
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, isReservation)
	if plan != "" {
		taint := corev1.Taint{Key: v1alpha1.TaintReserved, Value: plan, Effect: corev1.TaintEffectNoSchedule}
		changed.Spec.Taints = append(changed.Spec.Taints, taint)
	}
	patch := client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})
	if err := r.client.Patch(ctx, changed, patch, options...); err != nil {
		return fmt.Errorf("change the taints of node %s: %w", node.Name, err)
	}
	return nil
}

// tryClosing taints a plan's nodes in a dry run.
func (r *reconciler) tryClosing(ctx context.Context, plan *v1alpha1.Plan) error {
	for _, name := range nodesOf(plan) {
		var node corev1.Node
		if err := r.fresh.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		if err := r.setReservation(ctx, &node, plan.Name, client.DryRunAll); err != nil {
			return err
		}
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

// holdNodes closes those of a plan's nodes on which tainted devices do not hold enough, and reports whether the scheduler
// has had time to see that. A node stays closed, since the need for a victim's CPU no longer shows once the victim has gone.
func (r *reconciler) holdNodes(ctx context.Context, plan *v1alpha1.Plan, plans history) (settled bool, err error) {
	if !r.hasTaintRules {
		return r.closeNodes(ctx, plan, nodesOf(plan))
	}
	nodes := sets.New(plan.Status.ClosedNodes...)
	if err := r.viewer.WithView(ctx, func(view *model.View) {
		nodes = nodes.Union(crowdedNodes(view.Cluster, plan, plans.beside(plan)))
		for victim := range pendingOf(view.Cluster, plan).Victims {
			// A further pod can join a named claim, whatever the taints of its devices.
			if slices.ContainsFunc(victim.Claims, func(claim *cluster.Claim) bool { return !metav1.IsControlledBy(claim, victim) }) {
				nodes.Insert(plan.Spec.Room.Node)
			}
		}
	}); err != nil {
		return false, err
	}
	return r.closeNodes(ctx, plan, sets.List(nodes))
}

// closeNodes makes some nodes the plan's ClosedNodes, and reports whether the scheduler has had time to see their taints.
// It leaves it to sweep to reopen the others.
func (r *reconciler) closeNodes(ctx context.Context, plan *v1alpha1.Plan, nodes []string) (settled bool, err error) {
	status := plan.Status
	status.ClosedNodes = nodes
	for _, name := range nodes {
		var node corev1.Node
		switch err := r.fresh.Get(ctx, client.ObjectKey{Name: name}, &node); {
		case apierrors.IsNotFound(err):
			continue
		case err != nil:
			return false, err
		}
		// A node has one such taint at most. Any plan's keeps pods out, and only the plan that lets pods in needs its own.
		holder := reservedBy(&node)
		needsTaint := holder == "" || admitting(plan) && holder != plan.Name
		if needsTaint {
			if err := r.setReservation(ctx, &node, plan.Name); err != nil {
				return false, err
			}
		}
		if needsTaint || !slices.Contains(plan.Status.ClosedNodes, name) {
			status.ClosedAt = metav1.NewMicroTime(r.clock.Now())
		}
	}
	if !equality.Semantic.DeepEqual(status, plan.Status) {
		err = r.storeStatus(ctx, plan, status)
	}
	return err == nil && r.clock.Since(status.ClosedAt.Time) >= settleTime, err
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

// reservationRules returns the rules of all plans.
func (r *reconciler) reservationRules(ctx context.Context) (rules []*resourceapi.DeviceTaintRule, err error) {
	if r.hasTaintRules {
		err = model.List(ctx, r.client, &resourceapi.DeviceTaintRuleList{}, &rules, client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose})
	}
	return rules, err
}

// rulesOn returns the rules of all plans for the places' devices. No plan needs another's place, since their places fit together.
func (r *reconciler) rulesOn(ctx context.Context, places []v1alpha1.Place) ([]*resourceapi.DeviceTaintRule, error) {
	rules, err := r.reservationRules(ctx)
	return slices.DeleteFunc(rules, func(rule *resourceapi.DeviceTaintRule) bool {
		selector := ptr.Deref(rule.Spec.DeviceSelector, resourceapi.DeviceTaintSelector{})
		device := v1alpha1.DeviceReference{
			Driver: ptr.Deref(selector.Driver, ""), Pool: ptr.Deref(selector.Pool, ""), Device: ptr.Deref(selector.Device, ""),
		}
		return !slices.ContainsFunc(places, func(place v1alpha1.Place) bool { return slices.Contains(place.Devices, device) })
	}), err
}

// withholdDevices taints the planned devices and every device that competes with one, if the cluster serves rules.
// That holds the room, and later leaves an admitted pod only its planned devices.
func (r *reconciler) withholdDevices(ctx context.Context, plan *v1alpha1.Plan) error {
	if !r.hasTaintRules {
		return nil
	}
	var rules []*resourceapi.DeviceTaintRule
	if err := r.viewer.WithView(ctx, func(view *model.View) {
		for _, d := range competingDevices(view.Cluster, plan) {
			rules = append(rules, newRule(plan, d))
		}
	}); err != nil {
		return err
	}
	for _, rule := range rules {
		if err := r.client.Create(ctx, rule); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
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

// sweep removes every taint that no live plan wants. It is the only way in which a node is reopened, so it makes
// no difference whether the plan has finished, was deleted, or was left by a controller that was killed.
func (r *reconciler) sweep(ctx context.Context, plans history) error {
	return errors.Join(r.sweepRules(ctx, plans), r.sweepNodes(ctx, plans))
}

func (r *reconciler) sweepRules(ctx context.Context, plans history) error {
	rules, err := r.reservationRules(ctx)
	if err != nil {
		return err
	}
	stranded := sets.New[string]()
	for _, rule := range rules {
		stranded.Insert(rule.Labels[v1alpha1.LabelRun])
	}
	for _, plan := range plans {
		if live(plan) {
			stranded.Delete(plan.Name)
		}
	}
	for _, plan := range sets.List(stranded) {
		labels := client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose, v1alpha1.LabelRun: plan}
		if err := r.client.DeleteAllOf(ctx, &resourceapi.DeviceTaintRule{}, labels); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) sweepNodes(ctx context.Context, plans history) error {
	var nodes []*corev1.Node
	if err := model.List(ctx, r.client, &corev1.NodeList{}, &nodes); err != nil {
		return err
	}
	var errs []error
	for _, cached := range nodes {
		if reservedBy(cached) == plans.holderOf(cached) {
			continue
		}
		var node corev1.Node
		err := r.fresh.Get(ctx, client.ObjectKey{Name: cached.Name}, &node)
		if err == nil {
			err = r.setReservation(ctx, &node, plans.holderOf(&node))
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

// holderOf returns the plan whose taint a tainted node should have: the present one while that keeps the node closed,
// or else another that does, or "".
func (h history) holderOf(node *corev1.Node) (holder string) {
	present := reservedBy(node)
	if present == "" {
		return ""
	}
	for _, plan := range h {
		if live(plan) && slices.Contains(plan.Status.ClosedNodes, node.Name) && holder != present {
			holder = plan.Name
		}
	}
	return holder
}
