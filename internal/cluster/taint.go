package cluster

import (
	"cmp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Taint is a device's taint, without its effect.
type Taint struct{ Key, Value string }

func (t Taint) String() string {
	if t.Value == "" {
		return t.Key
	}
	return t.Key + "=" + t.Value
}

// MarshalText writes the taint as key=value.
func (t Taint) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (t *Taint) UnmarshalText(text []byte) error {
	t.Key, t.Value, _ = strings.Cut(string(text), "=")
	return nil
}

// IsFault reports whether the taint is for a fault of the hardware.
func (t Taint) IsFault() bool { return t.Key == v1alpha1.TaintUnhealthy }

// Tolerates reports whether a request with these tolerations may have a device with the taint.
func Tolerates(tolerations []resourceapi.DeviceToleration, taint resourceapi.DeviceTaint) bool {
	if taint.Effect != resourceapi.DeviceTaintEffectNoSchedule && taint.Effect != resourceapi.DeviceTaintEffectNoExecute {
		return true
	}
	return slices.ContainsFunc(tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
}

// UntoleratedTaints returns the taints that keep a request with these tolerations off the device.
func (d *Device) UntoleratedTaints(tolerations []resourceapi.DeviceToleration) (taints []Taint) {
	for _, taint := range d.Taints {
		if !Tolerates(tolerations, taint) {
			taints = append(taints, Taint{taint.Key, taint.Value})
		}
	}
	return taints
}

// Taints returns the taints that keep ordinary requests off any of the chip's devices, sorted.
func (c *Chip) Taints() (taints []Taint) {
	for _, d := range c.Devices {
		taints = append(taints, d.UntoleratedTaints(nil)...)
	}
	slices.SortFunc(taints, func(a, b Taint) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(taints)
}

// ChipsCausing returns the chips on whose account the device has a taint. For a cordon those are the device's
// cordoned chips. For any other taint they are all of the device's chips.
func (d *Device) ChipsCausing(taint Taint) (chips []*Chip) {
	for _, chip := range d.Chips {
		if taint.Key != v1alpha1.TaintCordoned || chip.Cordoned {
			chips = append(chips, chip)
		}
	}
	return chips
}
