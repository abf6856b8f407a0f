package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-dra/kerf/test/sim"
)

var healthGrades = map[string]uint32{"ok": 0, "minor": 1, "major": 2, "critical": 3}

func (f faults) ascendCommands() []*cobra.Command {
	return []*cobra.Command{
		f.health(), f.faultCode(),
		f.toggle("link NPU", "Pull the cable from an NPU's RoCE port", (*sim.Node).SetLinkDown),
	}
}

func (f faults) faultCode() *cobra.Command {
	var (
		gradeName string
		undo      bool
	)
	cmd := f.command("code NPU CODE", "Make an NPU report a fault code", cobra.ExactArgs(2), func(node *sim.Node, args []string) error {
		code, err := strconv.ParseUint(strings.TrimPrefix(args[1], "0x"), 16, 32)
		if err != nil {
			return fmt.Errorf("the fault code %q is not a hexadecimal number of up to 8 digits, such as 80C98008", args[1])
		}
		if undo {
			return node.ClearFaultCode(args[0], uint32(code))
		}
		grade, err := choose(healthGrades, gradeName)
		if err != nil {
			return err
		}
		return node.RaiseFaultCode(args[0], uint32(code), grade)
	})
	cmd.Flags().StringVar(&gradeName, "grade", "minor", "the health that the NPU then reports: "+choices(healthGrades))
	cmd.Flags().BoolVar(&undo, "undo", false, "end the fault")
	cmd.Example = "  kerf-lab fault code npu-0 80C98008"
	return cmd
}

func (f faults) health() *cobra.Command {
	return f.command("health NPU "+choices(healthGrades), "Set the health that an NPU reports", cobra.ExactArgs(2),
		func(node *sim.Node, args []string) error {
			grade, err := choose(healthGrades, args[1])
			if err != nil {
				return err
			}
			return node.SetHealth(args[0], grade)
		})
}
