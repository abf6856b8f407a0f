package main

import (
	"context"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/test/lab"
)

// labAction returns a command that does one thing to the running lab, and says so.
func labAction(open opener, use, short, done string, do func(context.Context, *lab.Lab) error) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := open()
			if err != nil {
				return err
			}
			if err := do(cmd.Context(), l); err != nil {
				return err
			}
			cmd.PrintErrln(done)
			return nil
		},
	}
}

func newDriverCommand(open opener) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "driver kill|start",
		Short: "Kill Kerf, or start it again",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		labAction(open, "kill", "End Kerf with SIGKILL, leaving the pods running", "Kerf is killed.",
			func(ctx context.Context, l *lab.Lab) error { return l.Stop(ctx, lab.Driver, syscall.SIGKILL) }),
		labAction(open, "start", "Start Kerf and wait until the kubelet knows it", "Kerf is running.",
			func(ctx context.Context, l *lab.Lab) error { return l.Start(ctx, lab.Driver) }),
	)
	return cmd
}

func newRebootCommand(open opener) *cobra.Command {
	var opts lab.RebootOptions
	cmd := labAction(open, "reboot", "Cut the node's power and start it again; the control plane goes on", "The node has rebooted.",
		func(ctx context.Context, l *lab.Lab) error { return l.Reboot(ctx, opts) })
	cmd.Flags().BoolVar(&opts.NoReplay, "no-replay", false, "the host does not make its vNPUs again")
	cmd.Flags().BoolVar(&opts.NoDriver, "no-driver", false, "do not start Kerf")
	return cmd
}
