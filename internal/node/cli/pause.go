package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
)

const pauseTimeout = time.Minute

func pauseCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{Use: "pause [VENDOR...]", Short: "Let go of a vendor's driver, so that it can be unloaded or a chip reset"}
	runPerVendor(cmd, vendors, worker.Pause, "Kerf has let go of the %s driver, until `kerf resume` or a reboot.\n")
	return cmd
}

func resumeCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{Use: "resume [VENDOR...]", Short: "Undo pause"}
	resume := func(_ context.Context, host device.Host) error { return worker.Resume(host) }
	runPerVendor(cmd, vendors, resume, "Kerf uses the %s driver again.\n")
	return cmd
}

// runPerVendor makes a command act on the vendors that its arguments name, or on all
// that have state on this node. doneFormat is printed with each vendor's name.
func runPerVendor(cmd *cobra.Command, vendors []device.Vendor, act func(context.Context, device.Host) error, doneFormat string) {
	cmd.Args = cobra.OnlyValidArgs
	for _, vendor := range vendors {
		cmd.ValidArgs = append(cmd.ValidArgs, vendor.Name)
	}
	node := addNodeFlags(cmd.Flags(), vendors)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := node.complete(); err != nil {
			return err
		}
		unnamed := func(vendor device.Vendor) bool { return len(names) > 0 && !slices.Contains(names, vendor.Name) }
		chosen, err := node.withState(slices.DeleteFunc(slices.Clone(vendors), unnamed))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), pauseTimeout)
		defer cancel()
		for _, vendor := range chosen {
			if err := act(ctx, node.host(vendor)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), doneFormat, vendor.Name)
		}
		return nil
	}
}
