package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/health"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

func clearCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear [VENDOR/]CHIP",
		Short: "Forget a chip's alarm and put the chip back in service",
		Args:  cobra.ExactArgs(1),
	}
	node := addNodeFlags(cmd.Flags(), vendors)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return clearAlarm(cmd.OutOrStdout(), node, chipArg(args[0]))
	}
	return cmd
}

func clearAlarm(out io.Writer, node *nodeFlags, arg chipArg) error {
	if err := node.complete(); err != nil {
		return err
	}
	vendors, err := node.withState(node.known)
	if err != nil {
		return err
	}
	published := device.CardsByVendor{}
	for _, vendor := range vendors {
		published[vendor.Name] = inventory.OpenCatalog(node.host(vendor).PluginDir).Snapshot().Cards
	}
	chip, err := arg.find(vendors, published)
	if err != nil {
		return err
	}
	cleared, err := health.Clear(node.host(chip.vendor), chip.name)
	if err != nil {
		return err
	}
	alarm := cmp.Or(chip.vendor.AlarmName, "alarm")
	if cleared {
		fmt.Fprintf(out, "Forgot the %s of %s. It stays tainted only if the hardware still reports a fault.\n", alarm, arg)
	} else {
		fmt.Fprintf(out, "%s has no %s on record.\n", arg, alarm)
	}
	return nil
}
