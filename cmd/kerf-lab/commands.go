package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

const defaultHardware = "h100-80:2"

func hardwareUsage() string {
	return `the simulated hardware, like "gb200:4", "h100-80:2,910b3:8", "a100-80:2:mig=off", "none" or a model file; ` +
		`the models are ` + strings.Join(sim.Models(), ", ")
}

func withStdio(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

func newBuildCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "build",
		Short: "Build Kubernetes and the cluster's other programs, and print the cache's directory",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			programs, err := lab.FindPrograms()
			if err != nil {
				return err
			}
			if err := programs.Build(cmd.Context(), os.Stderr, lab.AllPrograms()); err != nil {
				return err
			}
			_, err = fmt.Println(programs.Cache())
			return err
		},
	}
}

func newExecCommand() *cobra.Command {
	var hardware string
	cmd := &cobra.Command{
		Use:     "exec [--hardware H] -- COMMAND [ARG...]",
		Short:   "Run a command on a throwaway simulated node, with no cluster",
		Example: "  kerf-lab exec --hardware gb200:4 -- bin/kerf inspect",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			bin, err := binDir()
			if err != nil {
				return err
			}
			return asChildError(lab.Exec(withStdio(exec.Command(args[0], args[1:]...)), hardware, bin))
		},
	}
	cmd.Flags().StringVar(&hardware, "hardware", defaultHardware, hardwareUsage())
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func newUpCommand(dir *string) *cobra.Command {
	opts := lab.Options{Progress: os.Stderr}
	var hardware []string
	cmd := &cobra.Command{
		Use:   "up [--hardware H]...",
		Short: "Start a cluster with Kerf running on simulated hardware, one node for each --hardware",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			opts.Dir, opts.Hardware, opts.MoreNodes = *dir, hardware[0], hardware[1:]
			if opts.BinDir, err = binDir(); err != nil {
				return err
			}
			l, err := lab.Up(cmd.Context(), opts)
			if err != nil {
				return err
			}
			if err := l.Detach(cmd.Context()); err != nil {
				return errors.Join(err, l.Down())
			}
			cmd.PrintErrf("The lab is up on %s. Its logs are in %s\n", strings.Join(hardware, " and "), l.LogDir())
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&hardware, "hardware", []string{defaultHardware}, hardwareUsage()+"; repeat it for more nodes")
	flags.StringVar(&opts.DriverConfig, "config", "", "Kerf's configuration file")
	flags.StringArrayVar(&opts.DriverEnv, "driver-env", nil, "NAME=value for Kerf's environment; may be repeated")
	flags.BoolVar(&opts.NoDriver, "no-driver", false, "do not start Kerf")
	flags.BoolVar(&opts.Controller, "controller", true, "run kerf-controller")
	flags.Var(cliflag.NewMapStringBool(&opts.FeatureGates), "feature-gates", "Kubernetes' feature gates, like DRAPartitionableDevices=false")
	return cmd
}

func newDownCommand(dir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "End the cluster and remove all that it made",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("node") {
				return errors.New("down ends every node: leave out --node")
			}
			switch err := lab.Down(cmd.Context(), *dir); {
			case errors.Is(err, lab.ErrNotUp):
				cmd.PrintErrln("Nothing to do:", err)
			case err != nil:
				return err
			default:
				cmd.PrintErrln("The lab is down.")
			}
			return nil
		},
	}
}

// newToolCommand passes its arguments on to one of the cluster's clients.
func newToolCommand(open opener, name string, tool func(*lab.Lab, context.Context, ...string) *exec.Cmd) *cobra.Command {
	return &cobra.Command{
		Use:                name + " [ARG...]",
		Short:              "Run " + name + " against the cluster",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			l, err := open()
			if err != nil {
				return err
			}
			// Foreground passes signals on, so the context need not kill it.
			return asChildError(lab.Foreground(withStdio(tool(l, context.WithoutCancel(cmd.Context()), args...)), l.StartCommand))
		},
	}
}

func newPartitionsCommand(open opener) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "partitions [-o table|json]",
		Short: "List the partitions that exist, asking the simulated hardware and not Kerf",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			write := lab.WritePartitionTable
			switch output {
			case "table":
			case "json":
				write = lab.WritePartitionJSON
			default:
				return fmt.Errorf("unknown output format %q: use table or json", output)
			}
			l, err := open()
			if err != nil {
				return err
			}
			partitions, err := l.Partitions()
			if err != nil {
				return err
			}
			return write(os.Stdout, partitions)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	return cmd
}
