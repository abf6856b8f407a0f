package cluster

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// taintRules are by the pool that they select, with "" for all.
type taintRules map[string][]resourceapi.DeviceTaintRuleSpec

func indexRules(rules []*resourceapi.DeviceTaintRule) taintRules {
	byPool := taintRules{}
	for _, rule := range rules {
		if selector := rule.Spec.DeviceSelector; selector != nil {
			pool := ptr.Deref(selector.Pool, "")
			byPool[pool] = append(byPool[pool], rule.Spec)
		}
	}
	return byPool
}

// apply returns the slice as the scheduler sees it.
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
			if s := rule.DeviceSelector; ptr.Deref(s.Driver, slice.Spec.Driver) == slice.Spec.Driver && ptr.Deref(s.Device, d.Name) == d.Name {
				d.Taints = append(slices.Clip(d.Taints), rule.Taint)
			}
		}
	}
	return &patched
}
