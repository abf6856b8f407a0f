// Command smi is the simulator's nvidia-smi. It knows one command, and serves
// the node in whose usr/bin it lies.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "nvidia-smi:", err)
		os.Exit(2)
	}
}

func run(args []string) error {
	// NVIDIA's DRA driver sets this compute mode along with a time slice.
	if len(args) == 4 && args[0] == "-i" && args[2] == "-c" && args[3] == "DEFAULT" {
		return nil
	}
	if len(args) != 5 || args[0] != "compute-policy" || args[1] != "-i" || args[3] != "--set-timeslice" {
		return errors.New("only `compute-policy -i UUID --set-timeslice N` is simulated; try: kerf-lab partitions")
	}
	interval, err := strconv.Atoi(args[4])
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	machine, err := core.Open(filepath.Join(self, "../../.."))
	if err != nil {
		return err
	}
	chips, err := nvidia.Chips(machine)
	for _, chip := range chips {
		if gpu := chip.(*nvidia.GPU); gpu.UUID == args[2] {
			return gpu.SetTimeSlice(interval)
		}
	}
	return errors.Join(err, fmt.Errorf("no GPU has the UUID %s", args[2]))
}
