// Command kerf-controller does for devices what the cluster's scheduler does not.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kerf-dra/kerf/internal/controller"
	"github.com/kerf-dra/kerf/internal/version"
)

func main() {
	// The caches and the model are most of the heap and live to the end, so the default would double the memory.
	debug.SetGCPercent(50)
	var options controller.Options
	cmd := &cobra.Command{
		Use:           "kerf-controller",
		Short:         "Run Kerf's cluster controller",
		Args:          cobra.NoArgs,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := ctrl.GetConfig()
			if err != nil {
				return fmt.Errorf("%w; run kerf-controller in a pod, or set --kubeconfig", err)
			}
			return controller.Run(cmd.Context(), config, options)
		},
	}
	options.AddFlags(cmd.Flags())
	klog.InitFlags(flag.CommandLine)
	for _, name := range []string{"kubeconfig", "v"} {
		cmd.Flags().AddGoFlag(flag.Lookup(name))
	}
	ctrl.SetLogger(klog.Background())
	if err := cmd.ExecuteContext(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "kerf-controller:", err)
		os.Exit(1)
	}
}
