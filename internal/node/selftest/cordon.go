package selftest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/taintrule"
)

// CheckCordoned fails unless the scheduler keeps new pods off a published card:
// its node is cordoned, or DeviceTaintRules cover all its devices.
func CheckCordoned(ctx context.Context, client kubernetes.Interface, driver, nodeName string, card device.Card) error {
	node, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil || node.Spec.Unschedulable {
		return err
	}
	rules, err := taintrule.List(ctx, client, metav1.ListOptions{})
	allocatable := func(dev device.AllocatableDevice) bool { return !rules.Blocks(driver, nodeName, dev.DeviceName) }
	if err == nil && !slices.ContainsFunc(card.Devices, allocatable) {
		return nil
	}
	var commands []string
	for _, chip := range card.Chips {
		commands = append(commands, fmt.Sprintf("`kubectl kerf cordon %s/%s`", nodeName, chip.Name))
	}
	return fmt.Errorf("pods could be given %s during the test; run %s, or `kubectl cordon %s` for the whole node, "+
		"or set ignore for the chip in the config file", card.ChipNames(), strings.Join(commands, " and "), nodeName)
}
