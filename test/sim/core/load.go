package core

import (
	"cmp"
	"errors"
	"fmt"
)

// WholeChip stands for the undivided chip where a partition's id is wanted.
const WholeChip = -1

// What a chip reports while no load says otherwise. Both figures are made up.
const (
	idleCelsius = 35
	idleWatts   = 60
)

// Load is work that a test puts on a chip, a partition or a process. It is figures only, and keeps nothing busy.
type Load struct {
	// Utilization is a percentage of the chip, or of the partition.
	Utilization int `json:",omitempty"`
	MemoryMiB   int `json:",omitempty"`
	// Celsius and Watts apply to a chip only. Zero stands for an idle chip's.
	Celsius int `json:",omitempty"`
	Watts   int `json:",omitempty"`
}

// Check says why a chip, or the partition with this id, cannot have the load.
func (l Load) Check(id, memoryMiB int) error {
	switch {
	case l.Utilization < 0 || l.Utilization > 100:
		return fmt.Errorf("the utilisation is %d: give a percentage from 0 to 100", l.Utilization)
	case l.MemoryMiB < 0 || l.MemoryMiB > memoryMiB:
		return fmt.Errorf("the memory is %d MiB: give from 0 to %d", l.MemoryMiB, memoryMiB)
	case l.Celsius < 0 || l.Watts < 0:
		return errors.New("neither the temperature nor the power can be negative")
	case id != WholeChip && l.HasSensors():
		return errors.New("only a chip has a temperature and a power: set them on the chip")
	}
	return nil
}

// HasWork reports whether the load takes compute or memory.
func (l Load) HasWork() bool { return l.Utilization > 0 || l.MemoryMiB > 0 }

// HasSensors reports whether the load sets a temperature or a power.
func (l Load) HasSensors() bool { return l.Celsius > 0 || l.Watts > 0 }

// Sensors returns what the sensors of a chip with this load read.
func (l Load) Sensors() (celsius, watts int) {
	return cmp.Or(l.Celsius, idleCelsius), cmp.Or(l.Watts, idleWatts)
}
