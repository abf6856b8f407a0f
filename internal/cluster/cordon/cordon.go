// Package cordon takes devices out of service through DeviceTaintRules. Taints
// do not pass through counters, and a rule names one device or all of a pool,
// so a chip takes a rule for each of its devices.
package cordon

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
)

// Rule returns a rule that gives one device a NoSchedule taint, so running pods stay. The rule's name and labels are
// stored in clusters, and must stay as they are for later versions to recognize the rule.
func Rule(key string, d *cluster.Device) *resourceapi.DeviceTaintRule {
	driver, pool := d.Driver(), d.ID.Pool.String()
	// The hash tells apart the devices of different drivers and nodes. A pool's name could be too long for a rule's name.
	hash := sha256.Sum256([]byte(driver + "/" + pool))
	rule := &resourceapi.DeviceTaintRule{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("kerf-%s-%x-%s", path.Base(key), hash[:6], d.Name)},
		Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: &driver, Pool: &pool, Device: &d.Name},
			Taint:          resourceapi.DeviceTaint{Key: key, Effect: resourceapi.DeviceTaintEffectNoSchedule},
		},
	}
	rule.Labels = map[string]string{v1alpha1.LabelPurpose: path.Base(key)}
	if d.IsAccelerator() {
		rule.Labels[v1alpha1.LabelChip] = d.Chips[0].Name
	}
	return rule
}

// Rules returns the rules that cordon a chip. A device that spans several chips
// gets a rule from each, so it stays cordoned for as long as any of its chips is.
func Rules(chip *cluster.Chip) (rules []*resourceapi.DeviceTaintRule) {
	for _, d := range chip.Devices {
		rule := Rule(v1alpha1.TaintCordoned, d)
		if len(d.Chips) > 1 {
			rule.Name += "-" + chip.Name
			rule.Labels[v1alpha1.LabelChip] = chip.Name
		}
		rules = append(rules, rule)
	}
	return rules
}

// RulesToLift returns those of the stored rules that must be deleted to uncordon a chip. They include the rules
// for devices, and for a chip, that are no longer published. It fails unless the reference means exactly one chip.
func RulesToLift(stored []*resourceapi.DeviceTaintRule, c *cluster.Cluster, ref cluster.ChipRef) ([]*resourceapi.DeviceTaintRule, error) {
	cordons := cordonsOnNode(stored, c, ref.Node)
	var cordonedDrivers []string
	for _, rule := range cordons {
		if chipOf(rule) == ref.Name && driverOf(rule) != "" {
			cordonedDrivers = append(cordonedDrivers, driverOf(rule))
		}
	}
	ref, err := c.Qualify(ref, cordonedDrivers...)
	if err != nil {
		return nil, err
	}

	sharedDevices := devicesBySharedRule(c, ref)
	var lifted, shared []*resourceapi.DeviceTaintRule
	staysCordoned := map[string]bool{}
	for _, rule := range cordons {
		switch {
		case driverOf(rule) != "" && driverOf(rule) != ref.Driver:
			// The rule is for another driver's chips.
		case sharedDevices[rule.Name] != nil:
			shared = append(shared, rule)
		case chipOf(rule) == ref.Name:
			lifted = append(lifted, rule)
		default:
			staysCordoned[chipOf(rule)] = true
		}
	}
	for _, rule := range shared {
		if !slices.ContainsFunc(sharedDevices[rule.Name].Chips, func(chip *cluster.Chip) bool { return staysCordoned[chip.Name] }) {
			lifted = append(lifted, rule)
		}
	}
	return lifted, nil
}

// devicesBySharedRule returns those of a chip's devices that span several chips, by the name of their shared rule.
// The first release gave such a device one rule for all of its chips, labelled with the first chip.
// A shared rule is lifted with the last cordon on the device's chips.
func devicesBySharedRule(c *cluster.Cluster, ref cluster.ChipRef) map[string]*cluster.Device {
	chip, err := c.FindChip(ref)
	if err != nil {
		return nil // The chip is no longer published.
	}
	devices := map[string]*cluster.Device{}
	for _, d := range chip.Devices {
		if len(d.Chips) > 1 {
			devices[Rule(v1alpha1.TaintCordoned, d).Name] = d
		}
	}
	return devices
}

// cordonsOnNode returns the cordon rules that select a pool of the node.
func cordonsOnNode(stored []*resourceapi.DeviceTaintRule, c *cluster.Cluster, node string) (rules []*resourceapi.DeviceTaintRule) {
	// Kerf names its pools after the node, so its rules are found even after the slices have gone.
	pools := []string{node}
	if n := c.Node(node); n != nil {
		for _, slice := range n.Slices {
			pools = append(pools, slice.Spec.Pool.Name)
		}
	}
	for _, rule := range stored {
		selector := rule.Spec.DeviceSelector
		if rule.Spec.Taint.Key == v1alpha1.TaintCordoned && selector != nil && slices.Contains(pools, ptr.Deref(selector.Pool, "")) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func chipOf(rule *resourceapi.DeviceTaintRule) string { return rule.Labels[v1alpha1.LabelChip] }

// driverOf returns the driver that a rule selects, or "" if the rule selects every driver.
func driverOf(rule *resourceapi.DeviceTaintRule) string {
	return ptr.Deref(rule.Spec.DeviceSelector.Driver, "")
}
