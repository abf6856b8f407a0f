package cluster

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// taintRules are DeviceTaintRules by the name of the pool that they select. The rules for every pool are under "".
type taintRules map[string][]resourceapi.DeviceTaintRuleSpec

func indexTaintRules(rules []*resourceapi.DeviceTaintRule) taintRules {
	byPool := taintRules{}
	for _, rule := range rules {
		if selector := rule.Spec.DeviceSelector; selector != nil {
			pool := ptr.Deref(selector.Pool, "")
			byPool[pool] = append(byPool[pool], rule.Spec)
		}
	}
	return byPool
}

// apply returns the slice as the scheduler sees it, with the rules' taints on its devices. The given slice is not changed.
func (r taintRules) apply(slice *resourceapi.ResourceSlice) *resourceapi.ResourceSlice {
	rules := slices.Concat(r[""], r[slice.Spec.Pool.Name])
	if len(rules) == 0 {
		return slice
	}
	patched := *slice
	patched.Spec.Devices = slices.Clone(slice.Spec.Devices)
	for i := range patched.Spec.Devices {
		d := &patched.Spec.Devices[i]
		for _, rule := range rules {
			if selects(rule.DeviceSelector.Driver, slice.Spec.Driver) && selects(rule.DeviceSelector.Device, d.Name) {
				d.Taints = append(slices.Clip(d.Taints), rule.Taint)
			}
		}
	}
	return &patched
}

// selects reports whether a field of a rule's selector matches a value. A field that is not set matches every value.
func selects(field *string, value string) bool { return field == nil || *field == value }

// markCordonedChips sets Chip.Cordoned from the labels of the cordon rules.
func (c *Cluster) markCordonedChips(rules []*resourceapi.DeviceTaintRule) {
	for _, rule := range rules {
		selector := rule.Spec.DeviceSelector
		if rule.Spec.Taint.Key != v1alpha1.TaintCordoned || selector == nil {
			continue
		}
		d := c.Device(resourceapi.DeviceRequestAllocationResult{
			Driver: ptr.Deref(selector.Driver, ""), Pool: ptr.Deref(selector.Pool, ""), Device: ptr.Deref(selector.Device, ""),
		})
		if d == nil {
			continue
		}
		if chip := d.Node.Chip(d.Driver(), rule.Labels[v1alpha1.LabelChip]); chip != nil {
			chip.Cordoned = true
			chip.CordonReason = rule.Annotations[v1alpha1.AnnotationReason]
		}
	}
}
