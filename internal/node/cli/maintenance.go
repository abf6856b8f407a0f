package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/health"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

const pauseTimeout = time.Minute

// vendorCommand acts on the vendors that its arguments name, or on all that
// Kerf serves on this node.
func vendorCommand(vendors []device.Vendor, use, short, done string, act func(context.Context, device.Host) error) *cobra.Command {
	cmd := &cobra.Command{Use: use + " [VENDOR...]", Short: short, Args: cobra.OnlyValidArgs}
	for _, vendor := range vendors {
		cmd.ValidArgs = append(cmd.ValidArgs, vendor.Name)
	}
	node := addNodeFlags(cmd.Flags(), vendors)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		served, err := node.served(slices.DeleteFunc(slices.Clone(vendors), func(v device.Vendor) bool {
			return len(names) > 0 && !slices.Contains(names, v.Name)
		}))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), pauseTimeout)
		defer cancel()
		for _, vendor := range served {
			if err := act(ctx, node.host(vendor)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), done+"\n", vendor.Name)
		}
		return nil
	}
	return cmd
}

// served returns the vendors that have state on this node.
func (n *nodeFlags) served(vendors []device.Vendor) ([]device.Vendor, error) {
	if err := n.complete(); err != nil {
		return nil, err
	}
	vendors = slices.DeleteFunc(slices.Clone(vendors), func(vendor device.Vendor) bool {
		_, err := os.Stat(n.host(vendor).PluginDir)
		return err != nil
	})
	if len(vendors) == 0 {
		return nil, fmt.Errorf("no state of Kerf's is under %s; run this as root where Kerf runs, or set --kubelet-dir", n.kubeletDir)
	}
	return vendors, nil
}

func pauseCommand(vendors []device.Vendor) *cobra.Command {
	return vendorCommand(vendors, "pause", "Let go of a vendor's driver, so that it can be unloaded or a chip reset",
		"Kerf has let go of the %s driver, until `kerf resume` or a reboot.", worker.Pause)
}

func resumeCommand(vendors []device.Vendor) *cobra.Command {
	return vendorCommand(vendors, "resume", "Undo pause", "Kerf uses the %s driver again.",
		func(_ context.Context, host device.Host) error { return worker.Resume(host) })
}

func clearCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{Use: "clear CHIP", Short: "Forget a chip's XID and put it back in service", Args: cobra.ExactArgs(1)}
	node := addNodeFlags(cmd.Flags(), vendors)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		served, err := node.served(vendors)
		if err != nil {
			return err
		}
		chip := args[0]
		for _, vendor := range served {
			host := node.host(vendor)
			if !slices.ContainsFunc(inventory.OpenCatalog(host.PluginDir).Snapshot().Cards, func(card device.Card) bool { return card.HasChip(chip) }) {
				continue
			}
			message := "%s has no XID on record.\n"
			if cleared, err := health.Clear(host, chip); err != nil {
				return err
			} else if cleared {
				message = "Forgot the XID of %s. It stays tainted only if the hardware still reports a fault.\n"
			}
			fmt.Fprintf(cmd.OutOrStdout(), message, chip)
			return nil
		}
		return fmt.Errorf("this node has no chip %q; `kerf inspect` lists them", chip)
	}
	return cmd
}
