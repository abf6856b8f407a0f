package room

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// rulePurpose is the label LabelPurpose of a plan's DeviceTaintRules. Their label LabelRun is the plan's name.
const rulePurpose = "reserved"

// reservationRules returns the rules of all plans.
func (r *reconciler) reservationRules(ctx context.Context) (rules []*resourceapi.DeviceTaintRule, err error) {
	if r.hasTaintRules {
		err = model.List(ctx, r.client, &resourceapi.DeviceTaintRuleList{}, &rules, client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose})
	}
	return rules, err
}

// rulesOn returns the rules of all plans for the places' devices. No plan needs another's place, since their places fit together.
// Only a shared device can be in the places of several plans, and those plans keep its node closed. See shares.go.
func (r *reconciler) rulesOn(ctx context.Context, places []v1alpha1.Place) ([]*resourceapi.DeviceTaintRule, error) {
	rules, err := r.reservationRules(ctx)
	return slices.DeleteFunc(rules, func(rule *resourceapi.DeviceTaintRule) bool {
		selector := ptr.Deref(rule.Spec.DeviceSelector, resourceapi.DeviceTaintSelector{})
		device := v1alpha1.DeviceReference{
			Driver: ptr.Deref(selector.Driver, ""), Pool: ptr.Deref(selector.Pool, ""), Device: ptr.Deref(selector.Device, ""),
		}
		return !slices.ContainsFunc(places, func(place v1alpha1.Place) bool { return hasDevice(place, device) })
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
	rule.Annotations = map[string]string{v1alpha1.AnnotationReservedFor: string(plan.Spec.Pod.UID)}
	rule.Spec.Taint.Value = plan.Name
	rule.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.APIVersion, Kind: "Plan", Name: plan.Name, UID: plan.UID}}
	return rule
}
