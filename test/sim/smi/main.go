// Command smi is the simulator's nvidia-smi. It knows three commands, and serves
// the node in whose root it lies.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

const usage = `only these commands are simulated; to see the hardware, try: kerf-lab partitions
  -i UUID -c DEFAULT|EXCLUSIVE_PROCESS|PROHIBITED
  compute-policy -i UUID --set-timeslice N
  memory-limits -i UUID -n CGROUP --soft-limit MIB --hard-limit MIB|max`

var computeModes = map[string]nvidia.ComputeMode{
	"DEFAULT": nvidia.ComputeDefault, "EXCLUSIVE_PROCESS": nvidia.ComputeExclusiveProcess, "PROHIBITED": nvidia.ComputeProhibited,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "nvidia-smi:", err)
		os.Exit(2)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 4 && args[0] == "-i" && args[2] == "-c":
		return setComputeMode(args[1], args[3])
	case len(args) == 5 && args[0] == "compute-policy" && args[1] == "-i" && args[3] == "--set-timeslice":
		interval, err := strconv.Atoi(args[4])
		if err != nil {
			return err
		}
		return onGPU(args[2], func(gpu *nvidia.GPU) error { return gpu.SetTimeSlice(interval) })
	case len(args) > 0 && args[0] == "memory-limits":
		return setMemoryLimit(args[1:])
	}
	return errors.New(usage)
}

func setComputeMode(uuid, name string) error {
	mode, known := computeModes[name]
	if !known {
		return errors.New(usage)
	}
	return onGPU(uuid, func(gpu *nvidia.GPU) error { return gpu.Whole().SetComputeMode(mode) })
}

func setMemoryLimit(args []string) error {
	flags := flag.NewFlagSet("memory-limits", flag.ContinueOnError)
	uuid, cgroup := flags.String("i", "", "the GPU's UUID"), flags.String("n", "", "the cgroup's directory")
	softText, hardText := flags.String("soft-limit", "", "in MiB"), flags.String("hard-limit", "", "in MiB, or max")
	if err := flags.Parse(args); err != nil {
		return err
	}
	soft, softErr := parseLimit(*softText)
	hard, hardErr := parseLimit(*hardText)
	if err := errors.Join(softErr, hardErr); err != nil {
		return err
	}
	return onGPU(*uuid, func(gpu *nvidia.GPU) error { return gpu.SetMemoryLimit(*cgroup, soft, hard) })
}

func parseLimit(text string) (bytes uint64, err error) {
	if text == "max" {
		return nvidia.NoLimit, nil
	}
	mebibytes, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the limit %q is neither a number of MiB nor max", text)
	}
	return mebibytes * nvidia.MiB, nil
}

func onGPU(uuid string, do func(*nvidia.GPU) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	machine, err := core.Locate(self)
	if err != nil {
		return err
	}
	system, err := nvidia.Open(machine)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(system.GPUs, func(gpu *nvidia.GPU) bool { return gpu.UUID == uuid })
	if i < 0 {
		return fmt.Errorf("no GPU has the UUID %s", uuid)
	}
	return do(system.GPUs[i])
}
