package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

const cleanedUp = "Nothing of Kerf's is left on this node."

func cleanupCommand(vendors []device.Vendor) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove what Kerf left on this node, and restore the MIG modes that it found",
		Long:  "Remove what Kerf left on this node, and restore the MIG modes that it found.\nIt refuses while claims are prepared or Kerf runs.",
		Args:  cobra.NoArgs,
	}
	c := addClusterFlags(cmd.Flags(), vendors)
	linger := cmd.Flags().Bool("linger", false, "then wait to be ended, as a DaemonSet's pod must")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.complete(); err != nil {
			return err
		}
		if err := c.cleanup(cmd.Context()); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), cleanedUp)
		if *linger {
			<-cmd.Context().Done()
		}
		return err
	}
	return cmd
}

func (c *clusterFlags) cleanup(ctx context.Context) error {
	// All is checked before anything is touched.
	var managers []*claims.Manager
	var hosts []device.Host
	var refusals error
	for _, vendor := range c.vendors {
		host := c.host(vendor)
		if used, err := driver.HasState(host); err != nil {
			return fmt.Errorf("%w; run as root", err)
		} else if !used {
			continue
		}
		// The plugin directory and the CDI files would be the rival's too.
		if err := kubelet.CheckNoRival(ctx, c.kubeletDir, vendor.Driver); err != nil {
			return err
		}
		backend := c.backend(vendor)
		defer backend.Close()
		manager := c.manager(vendor, backend, inventory.OpenCatalog(host.PluginDir))
		managers, hosts = append(managers, manager), append(hosts, host)
		refusals = errors.Join(refusals, manager.CheckIdle(ctx))
		unlock, stopped, err := driver.Exclude(host)
		if stopped {
			defer unlock()
		} else {
			refusals = errors.Join(refusals, cmp.Or(err, fmt.Errorf("a Kerf still serves %s here; stop it first", vendor.Driver)))
		}
	}
	if refusals != nil {
		return refusals
	}
	for i, manager := range managers {
		if err := errors.Join(worker.Resume(hosts[i]), worker.SetPausedByLabel(hosts[i], false)); err != nil {
			return err
		}
		if err := manager.CleanUp(ctx); err != nil {
			return err
		}
	}
	// The state goes only once nothing can fail that would need it again.
	for _, host := range hosts {
		if err := driver.RemoveState(host, c.kubeletDir); err != nil {
			return err
		}
	}
	for _, vendor := range c.vendors {
		removePlaceholders(vendor, c.host(vendor))
	}
	return os.RemoveAll(c.stateDir())
}

// removePlaceholders removes the empty files and directories that the kubelet
// made in order to mount them. Those that the vendor's library has used stay.
func removePlaceholders(vendor device.Vendor, host device.Host) {
	for _, path := range vendor.WritablePaths {
		if info, err := os.Lstat(host.DriverPath(path)); err == nil && (info.IsDir() || info.Size() == 0) {
			_ = os.Remove(host.DriverPath(path)) // fails for a directory that is not empty
		}
	}
}
