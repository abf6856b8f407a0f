package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/cleanup"
	"github.com/kerf-dra/kerf/internal/node/inventory"
)

const cleanedUpMessage = "Nothing of Kerf's is left on this node."

func cleanupCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove what Kerf left on this node, and restore the modes in which it found the chips",
		Long: "Remove what Kerf left on this node, and restore the modes in which it found the chips.\n" +
			"It refuses while claims are prepared or Kerf runs.",
		Args: cobra.NoArgs,
	}
	c := addClusterFlags(cmd.Flags(), vendors)
	linger := cmd.Flags().Bool("linger", false, "then wait to be ended, as a DaemonSet's pod must")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.complete(); err != nil {
			return err
		}
		if err := c.cleanUp(cmd.Context()); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), cleanedUpMessage)
		if *linger {
			<-cmd.Context().Done()
		}
		return err
	}
	return cmd
}

func (c *clusterFlags) cleanUp(ctx context.Context) error {
	options := cleanup.Options{KubeletDir: c.kubeletDir, StateDir: c.stateDir()}
	for _, vendor := range c.vendors {
		host := c.host(vendor)
		pool := c.newPool(vendor)
		defer pool.Close()
		openClaims := func() cleanup.Claims { return c.newManager(vendor, pool, inventory.OpenCatalog(host.PluginDir)) }
		options.Vendors = append(options.Vendors, cleanup.Vendor{Vendor: vendor, Host: host, OpenClaims: openClaims})
	}
	return cleanup.Run(ctx, options)
}
