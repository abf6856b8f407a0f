// Package taint decides which devices to taint, and tells the operator why.
package taint

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// The values of the taint v1alpha1.TaintWithheld. Each is a reason why devices of
// a healthy chip should not be allocated.
const (
	devicePlugin = "device-plugin"
	unchecked    = "unchecked"
	unavailable  = "unavailable"
	modeBlocked  = "mode-blocked"
	occupied     = "occupied"
	releasing    = "releasing"
	carveFailed  = "carve-failed"
	noID         = "no-id"
	missing      = "missing"
	inUse        = "in-use"
	retiring     = "retiring"
)

// Taint is one device taint, with its cause and the devices that get it.
type Taint struct {
	resourceapi.DeviceTaint
	// Chips names the chips concerned, and Message gives the cause and the remedy.
	Chips, Message string
	// Devices names every device concerned, since the scheduler does not extend a
	// taint to other devices that share the tainted one's counters.
	Devices []string
}

func noSchedule(key, value string) resourceapi.DeviceTaint {
	return resourceapi.DeviceTaint{Key: key, Value: value, Effect: resourceapi.DeviceTaintEffectNoSchedule}
}

func withheld(value string) resourceapi.DeviceTaint { return noSchedule(v1alpha1.TaintWithheld, value) }

// ByDevice has the taints of each tainted device, by the device's name.
type ByDevice map[string][]resourceapi.DeviceTaint

// PerDevice gives each device its first taint of each key. The API allows no second.
func PerDevice(taints []Taint) ByDevice {
	byDevice := ByDevice{}
	for _, taint := range taints {
		sameKey := func(other resourceapi.DeviceTaint) bool { return other.Key == taint.Key }
		for _, name := range taint.Devices {
			if !slices.ContainsFunc(byDevice[name], sameKey) {
				byDevice[name] = append(byDevice[name], taint.DeviceTaint)
			}
		}
	}
	return byDevice
}

// Unschedulable returns the devices whose taints keep new claims off them.
func (b ByDevice) Unschedulable() sets.Set[string] {
	names := sets.New[string]()
	for name, taints := range b {
		for _, taint := range taints {
			if taint.Effect != resourceapi.DeviceTaintEffectNone {
				names.Insert(name)
			}
		}
	}
	return names
}
