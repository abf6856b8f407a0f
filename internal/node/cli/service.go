package cli

import (
	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/internal/device"
)

// serviceAnnotation marks the commands that run a vendor's service.
const serviceAnnotation = "service"

// serviceCommand returns the command that runs a vendor's service.
func serviceCommand(vendor device.Vendor) *cobra.Command {
	cmd := &cobra.Command{
		Use: vendor.Service.Name, Short: vendor.Service.Summary, Args: cobra.NoArgs,
		Annotations: map[string]string{serviceAnnotation: vendor.Name},
	}
	var n nodeFlags
	n.addKubeletDirFlag(cmd.Flags())
	cmd.Run = func(cmd *cobra.Command, _ []string) { vendor.Service.Run(cmd.Context(), n.pluginDir(vendor)) }
	return cmd
}
