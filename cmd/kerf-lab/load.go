package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/test/sim"
)

func newLoadCommand(open opener) *cobra.Command {
	var (
		load      sim.Load
		memory    string
		partition int
	)
	cmd := &cobra.Command{
		Use:   "load CHIP|NAMESPACE/POD",
		Short: "Set how busy a chip, a partition or a pod is; without flags, end its load",
		Example: "  kerf-lab load gpu-0 --utilization 80 --memory 2Gi --watts 300\n" +
			"  kerf-lab load npu-0 --partition 100 --utilization 40\n  kerf-lab load default/trainer --utilization 25",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			const mib = 1 << 20
			bytes, err := resource.ParseQuantity(memory)
			if err != nil || bytes.Value()%mib != 0 {
				return fmt.Errorf("--memory is %q: give a whole number of MiB, such as 512Mi or 2Gi", memory)
			}
			load.MemoryMiB = int(bytes.Value() / mib)
			l, err := open()
			if err != nil {
				return err
			}
			if l.Node() == nil {
				return errors.New("this lab has no hardware")
			}
			namespace, pod, isPod := strings.Cut(args[0], "/")
			if !isPod {
				return l.Node().SetPartitionLoad(sim.Partition{Chip: args[0], ID: partition}, load)
			}
			if partition != sim.WholeChip {
				return errors.New("a pod's claims say which partitions it has: leave out --partition")
			}
			return l.SetPodLoad(cmd.Context(), namespace, pod, load)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&load.Utilization, "utilization", 0, "the percentage of the time in which there is work")
	flags.StringVar(&memory, "memory", "0", "the memory in use, such as 2Gi")
	flags.IntVar(&load.Celsius, "celsius", 0, "a chip's temperature (default: an idle chip's)")
	flags.IntVar(&load.Watts, "watts", 0, "a chip's power (default: an idle chip's)")
	flags.IntVar(&partition, "partition", sim.WholeChip, "the id of a partition of the chip; kerf-lab partitions has the ids")
	return cmd
}
