package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/taintrule"
)

const taintsCheck = "taints"

// checkTaints reports what keeps new pods off this node's devices.
func (d *diagnosis) checkTaints(ctx context.Context) {
	before := len(d.findings)
	d.checkPublishedTaints(ctx)
	d.checkTaintRules(ctx)
	if len(d.findings) == before {
		d.report(OK, taintsCheck, "no published device has one")
	}
}

// tally counts devices, and collects the chips that they are on.
type tally struct {
	devices int
	chips   sets.Set[string]
}

func (t tally) with(chips []string) tally {
	return tally{t.devices + 1, sets.New(chips...).Union(t.chips)}
}

func (t tally) chipNames() string { return strings.Join(sets.List(t.chips), ", ") }

// checkPublishedTaints repeats what a running Kerf has found, such as an
// alarm, which a process that starts now cannot see.
func (d *diagnosis) checkPublishedTaints(ctx context.Context) {
	selector := fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, d.NodeName)
	list, err := d.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		d.report(Warn, taintsCheck, "not checked: %v; allow listing ResourceSlices", err)
		return
	}
	byTaint := map[string]tally{}
	for _, v := range d.present {
		chipsOf := map[string][]string{}
		for _, dev := range v.knownDevices() {
			chipsOf[dev.DeviceName] = d.chipNames(v, dev)
		}
		for _, slice := range list.Items {
			if slice.Spec.Driver != v.Driver {
				continue
			}
			for _, published := range slice.Spec.Devices {
				for _, taint := range published.Taints {
					name := taint.Key + "=" + taint.Value
					byTaint[name] = byTaint[name].with(chipsOf[published.Name])
				}
			}
		}
	}
	for _, taint := range slices.Sorted(maps.Keys(byTaint)) {
		verdict, tainted := Warn, byTaint[taint]
		if strings.HasPrefix(taint, v1alpha1.TaintUnhealthy) {
			verdict = Fail
		}
		if len(tainted.chips) > 0 {
			taint += ", on " + tainted.chipNames()
		}
		d.report(verdict, taintsCheck, "%d devices have %s; `kubectl describe node %s` shows the cause and the remedy",
			tainted.devices, taint, d.NodeName)
	}
}

// checkTaintRules reports the taints that come from DeviceTaintRules. The scheduler
// applies those by itself, so they are in no ResourceSlice.
func (d *diagnosis) checkTaintRules(ctx context.Context) {
	rules, err := taintrule.List(ctx, d.Client, metav1.ListOptions{})
	if err != nil {
		d.report(Warn, taintsCheck, "cordons are not checked: %v; allow listing DeviceTaintRules", err)
		return
	}
	byAdvice := map[string]tally{}
	for _, v := range d.present {
		for _, dev := range v.knownDevices() {
			advice := sets.New[string]()
			for _, rule := range rules.Blocking(v.Driver, d.NodeName, dev.DeviceName) {
				advice.Insert(d.adviseOn(rule, v, dev))
			}
			for text := range advice {
				byAdvice[text] = byAdvice[text].with(d.chipNames(v, dev))
			}
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(byAdvice)) {
		d.report(Warn, taintsCheck, "%d devices of %s %s", byAdvice[advice].devices, byAdvice[advice].chipNames(), advice)
	}
}

// chipNames returns a device's chips, with their vendor where the names alone are ambiguous.
func (d *diagnosis) chipNames(v presentVendor, dev device.AllocatableDevice) (names []string) {
	for _, chip := range dev.Chips {
		names = append(names, d.cards.DisplayName(v.Name, chip))
	}
	return names
}

// adviseOn says what a rule does to devices, and how to undo it.
func (d *diagnosis) adviseOn(rule resourceapi.DeviceTaintRule, v presentVendor, dev device.AllocatableDevice) string {
	chip, byPlugin := rule.Labels[v1alpha1.LabelChip]
	switch {
	case byPlugin && rule.Spec.Taint.Key == v1alpha1.TaintCordoned && slices.Contains(dev.Chips, chip):
		if d.cards.DisplayName(v.Name, chip) != chip {
			chip = v.Driver + "/" + chip // the plugin knows vendors by their driver names
		}
		return fmt.Sprintf("are cordoned; `kubectl kerf uncordon %s/%s` lifts that", d.NodeName, chip)
	case byPlugin && rule.Spec.Taint.Key == v1alpha1.TaintDefrag:
		return fmt.Sprintf("are held by `kubectl kerf defrag`; if none is running, `kubectl delete devicetaintrules -l %s=%s` frees them",
			v1alpha1.LabelPurpose, rule.Labels[v1alpha1.LabelPurpose])
	default:
		return fmt.Sprintf("have %s from a rule; `kubectl delete devicetaintrule %s` lifts that", rule.Spec.Taint.Key, rule.Name)
	}
}
