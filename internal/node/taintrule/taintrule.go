// Package taintrule reads DeviceTaintRules, and matches them to devices. The
// scheduler applies such rules by itself, so their taints are in no ResourceSlice.
package taintrule

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// Rules are DeviceTaintRules.
type Rules []resourceapi.DeviceTaintRule

// List returns the cluster's rules. A cluster that lacks their API, as before
// Kubernetes 1.37, has none.
func List(ctx context.Context, client kubernetes.Interface, options metav1.ListOptions) (Rules, error) {
	list, err := client.ResourceV1().DeviceTaintRules().List(ctx, options)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Blocking returns the rules that keep new pods off a device.
func (r Rules) Blocking(driver, pool, device string) Rules {
	var blocking Rules
	for _, rule := range r {
		if blocks(rule.Spec, driver, pool, device) {
			blocking = append(blocking, rule)
		}
	}
	return blocking
}

// Blocks reports whether some rule keeps new pods off a device.
func (r Rules) Blocks(driver, pool, device string) bool {
	return slices.ContainsFunc(r, func(rule resourceapi.DeviceTaintRule) bool { return blocks(rule.Spec, driver, pool, device) })
}

// blocks matches as the scheduler does: a rule without a selector selects nothing,
// and a field that the selector leaves out matches everything.
func blocks(rule resourceapi.DeviceTaintRuleSpec, driver, pool, device string) bool {
	selector := rule.DeviceSelector
	if selector == nil || rule.Taint.Effect == resourceapi.DeviceTaintEffectNone {
		return false
	}
	return ptr.Deref(selector.Driver, driver) == driver &&
		ptr.Deref(selector.Pool, pool) == pool &&
		ptr.Deref(selector.Device, device) == device
}
