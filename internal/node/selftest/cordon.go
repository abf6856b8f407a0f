package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/device"
)

// CheckCordoned fails unless the scheduler keeps new pods off a published card:
// its node is cordoned, or DeviceTaintRules cover all its devices.
func CheckCordoned(ctx context.Context, client kubernetes.Interface, driver, nodeName string, card device.Card) error {
	node, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil || node.Spec.Unschedulable {
		return err
	}
	rules, err := client.ResourceV1().DeviceTaintRules().List(ctx, metav1.ListOptions{})
	if err == nil && !slices.ContainsFunc(card.Devices, func(dev device.AllocatableDevice) bool {
		return !slices.ContainsFunc(rules.Items, func(rule resourceapi.DeviceTaintRule) bool { return Bars(rule.Spec, driver, nodeName, dev.DeviceName) })
	}) {
		return nil
	}
	var commands []string
	for _, chip := range card.Chips {
		commands = append(commands, fmt.Sprintf("`kubectl kerf cordon %s/%s`", nodeName, chip.Name))
	}
	return fmt.Errorf("pods could be given %s during the test; run %s, or `kubectl cordon %s` for the whole node, "+
		"or set ignore for the chip in the config file", card.ChipNames(), strings.Join(commands, " and "), nodeName)
}

// Bars reports whether a rule keeps new pods off the named device.
func Bars(rule resourceapi.DeviceTaintRuleSpec, driver, pool, name string) bool {
	admits := func(wanted *string, actual string) bool { return wanted == nil || *wanted == actual }
	s := rule.DeviceSelector
	return s != nil && rule.Taint.Effect != resourceapi.DeviceTaintEffectNone && admits(s.Driver, driver) && admits(s.Pool, pool) && admits(s.Device, name)
}
