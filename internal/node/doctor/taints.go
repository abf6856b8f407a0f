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

// taints reports what keeps new pods off this node's devices.
func (e *examination) taints(ctx context.Context) {
	before := len(e.findings)
	e.publishedTaints(ctx)
	e.taintRules(ctx)
	if len(e.findings) == before {
		e.note(OK, taintsCheck, "no published device has one")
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

// publishedTaints repeats what a running Kerf has found, such as an XID, which
// a process that starts now cannot see.
func (e *examination) publishedTaints(ctx context.Context) {
	selector := fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, e.NodeName)
	list, err := e.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		e.note(Warn, taintsCheck, "not checked: %v; allow listing ResourceSlices", err)
		return
	}
	byTaint := map[string]tally{}
	for _, v := range e.present {
		chipsOf := map[string][]string{}
		for _, dev := range v.knownOffers() {
			chipsOf[dev.DeviceName] = dev.Chips
		}
		for _, slice := range list.Items {
			if slice.Spec.Driver != v.Driver {
				continue
			}
			for _, d := range slice.Spec.Devices {
				for _, taint := range d.Taints {
					name := taint.Key + "=" + taint.Value
					byTaint[name] = byTaint[name].with(chipsOf[d.Name])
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
		e.note(verdict, taintsCheck, "%d devices have %s; `kubectl describe node %s` shows the cause and the remedy",
			tainted.devices, taint, e.NodeName)
	}
}

// taintRules reports the taints that come from DeviceTaintRules. The scheduler
// applies those by itself, so they are in no ResourceSlice.
func (e *examination) taintRules(ctx context.Context) {
	rules, err := taintrule.List(ctx, e.Client, metav1.ListOptions{})
	if err != nil {
		e.note(Warn, taintsCheck, "cordons are not checked: %v; allow listing DeviceTaintRules", err)
		return
	}
	byAdvice := map[string]tally{}
	for _, v := range e.present {
		for _, dev := range v.knownOffers() {
			advice := sets.New[string]()
			for _, rule := range rules.Blocking(v.Driver, e.NodeName, dev.DeviceName) {
				advice.Insert(e.adviseOn(rule, dev))
			}
			for text := range advice {
				byAdvice[text] = byAdvice[text].with(dev.Chips)
			}
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(byAdvice)) {
		e.note(Warn, taintsCheck, "%d devices of %s %s", byAdvice[advice].devices, byAdvice[advice].chipNames(), advice)
	}
}

// adviseOn says what a rule does to devices, and how to undo it.
func (e *examination) adviseOn(rule resourceapi.DeviceTaintRule, dev device.AllocatableDevice) string {
	chip, byPlugin := rule.Labels[v1alpha1.LabelChip]
	switch {
	case byPlugin && rule.Spec.Taint.Key == v1alpha1.TaintCordoned && slices.Contains(dev.Chips, chip):
		return fmt.Sprintf("are cordoned; `kubectl kerf uncordon %s/%s` lifts that", e.NodeName, chip)
	case byPlugin && rule.Spec.Taint.Key == v1alpha1.TaintDefrag:
		return fmt.Sprintf("are held by `kubectl kerf defrag`; if none is running, `kubectl delete devicetaintrules -l %s=%s` frees them",
			v1alpha1.LabelPurpose, rule.Labels[v1alpha1.LabelPurpose])
	default:
		return fmt.Sprintf("have %s from a rule; `kubectl delete devicetaintrule %s` lifts that", rule.Spec.Taint.Key, rule.Name)
	}
}
