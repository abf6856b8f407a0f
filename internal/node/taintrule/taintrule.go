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

// ForPool returns the rules that keep new pods off some or all devices of a pool.
func (r Rules) ForPool(driver, pool string) Rules {
	return slices.DeleteFunc(slices.Clone(r), func(rule resourceapi.DeviceTaintRule) bool {
		// A rule without a selector selects nothing.
		selector := rule.Spec.DeviceSelector
		if selector == nil || rule.Spec.Taint.Effect == resourceapi.DeviceTaintEffectNone {
			return true
		}
		return !matches(selector.Driver, driver) || !matches(selector.Pool, pool)
	})
}

// Blocking returns the rules that keep new pods off a device.
func (r Rules) Blocking(driver, pool, device string) Rules {
	return slices.DeleteFunc(r.ForPool(driver, pool), func(rule resourceapi.DeviceTaintRule) bool {
		return !matches(rule.Spec.DeviceSelector.Device, device)
	})
}

// Blocks reports whether some rule keeps new pods off a device.
func (r Rules) Blocks(driver, pool, device string) bool {
	return len(r.Blocking(driver, pool, device)) > 0
}

// matches compares one field of a selector. A field that is left out matches everything.
func matches(selected *string, actual string) bool { return selected == nil || *selected == actual }
