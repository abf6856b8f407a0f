package dcmi

import (
	"errors"
	"math"
	"unsafe"
)

// ErrNoFigure is the result of a call that succeeds with a value that cannot be a measurement.
var ErrNoFigure = errors.New("DCMI has no valid figure")

// Unit is a part of a chip that has a utilisation.
type Unit uintptr

// The units that Kerf asks about.
const (
	AICores Unit = 2
	// WholeNPU includes the vector cores. Only a 910B and a 910C have it.
	WholeNPU Unit = 13
)

const (
	subVNPUActivity = 5
	// A sensor that has failed reads far outside this range.
	minCelsius, maxCelsius = -273, 1000
	// Power comes in tenths of a watt.
	milliwattsPerStep = 100
	// A card's controller answers 0x7ffd for a power that is not valid, and 0x7fff for one that it could not read.
	invalidPower = 0x7ffd
)

// Utilization returns a percentage.
func (c Chip) Utilization(unit Unit) (int32, error) {
	var rate uint32
	err := c.lib.call("dcmi_get_device_utilization_rate", c.card, c.index, uintptr(unit), uintptr(unsafe.Pointer(&rate)))
	return int32(rate), checked(err, rate <= 100)
}

// Celsius returns the chip's temperature.
func (c Chip) Celsius() (int32, error) {
	celsius, err := query[int32](c, "dcmi_get_device_temperature")
	return celsius, checked(err, celsius >= minCelsius && celsius <= maxCelsius)
}

// Milliwatts returns the chip's power.
func (c Chip) Milliwatts() (int64, error) {
	return milliwatts(query[int32](c, "dcmi_get_device_power_info"))
}

// CardMilliwatts returns the power of the chip's whole card, which the card's controller measures.
func (c Chip) CardMilliwatts() (int64, error) {
	var steps int32
	err := c.lib.call("dcmi_mcu_get_power_info", c.card, uintptr(unsafe.Pointer(&steps)))
	return milliwatts(steps, err)
}

// milliwatts converts the result of a query for power.
func milliwatts(steps int32, err error) (int64, error) {
	return int64(steps) * milliwattsPerStep, checked(err, steps >= 0 && steps < invalidPower)
}

// HBMUsed returns the bytes of high-bandwidth memory that are in use.
func (c Chip) HBMUsed() (int64, error) {
	memory, err := query[hbmInfo](c, "dcmi_get_device_hbm_info")
	return int64(memory.usedMiB) << 20, checked(err, isPartOf(memory.usedMiB, memory.mib))
}

// DDRUsed returns the bytes of ordinary memory that are in use.
func (c Chip) DDRUsed() (int64, error) {
	memory, err := query[memoryInfo](c, "dcmi_get_device_memory_info_v3")
	return int64(memory.mib-memory.availableMiB) << 20, checked(err, isPartOf(memory.availableMiB, memory.mib))
}

// VNPUActivity is how busy a vNPU is.
type VNPUActivity struct{ resource computingResource }

// VNPUActivity reads the activity of one vNPU. Only a 310P is known to answer.
func (c Chip) VNPUActivity(id int) (VNPUActivity, error) {
	one := vdevQuery{id: uint32(id)}
	err := info(c, mainVNPU, subVNPUActivity, &one)
	return VNPUActivity{one.computing}, err
}

// Utilization returns a percentage of the vNPU's AI cores.
func (a VNPUActivity) Utilization() (int32, error) {
	return int32(a.resource.utilization), checked(nil, a.resource.utilization <= 100)
}

// MemoryUsed returns bytes.
func (a VNPUActivity) MemoryUsed() (int64, error) {
	return int64(a.resource.totalKiB-a.resource.freeKiB) << 10, checked(nil, isPartOf(a.resource.freeKiB, a.resource.totalKiB))
}

// isPartOf reports whether two amounts of memory are plausible. A field that the driver has not filled in has all bits set.
func isPartOf(part, total uint64) bool { return total > 0 && total < math.MaxUint32 && part <= total }

// checked returns the error of a call, or ErrNoFigure if the call's value is not valid.
func checked(err error, valid bool) error {
	if err == nil && !valid {
		return ErrNoFigure
	}
	return err
}
