package dcmi

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Commands of dcmi_get_device_info.
const (
	mainSuperPod = 12
	subSuperPod  = 1
	mainVNPU     = 52
	subOneVNPU   = 0
	subTotals    = 1
)

// Chip is one NPU, or one die of a 910C.
type Chip struct {
	lib         *Library
	card, index uintptr
	// Physical is the N of /dev/davinciN. The logic id, which differs by
	// mount namespace, never leaves this package.
	Physical int
}

// Card returns the id of the chip's card.
func (c Chip) Card() int32 { return int32(c.card) }

// query calls a function that takes the chip and fills in one result.
func query[T any](c Chip, function string) (result T, err error) {
	err = c.lib.call(function, c.card, c.index, uintptr(unsafe.Pointer(&result)))
	return result, err
}

// info runs a command of dcmi_get_device_info, which fills in the buffer.
func info[T any](c Chip, main, sub uintptr, buffer *T) error {
	size := uint32(unsafe.Sizeof(*buffer))
	return c.lib.call("dcmi_get_device_info", c.card, c.index, main, sub, uintptr(unsafe.Pointer(buffer)), uintptr(unsafe.Pointer(&size)))
}

// Model returns the chip's name, such as 910B3, and its AI cores or 0.
func (c Chip) Model() (name string, aiCores int64, err error) {
	chip, err := query[chipInfo](c, "dcmi_get_device_chip_info_v2")
	if errors.Is(err, NotSupported) {
		chip, err = query[chipInfo](c, "dcmi_get_device_chip_info")
	}
	if err != nil {
		return "", 0, err
	}
	name = unix.ByteSliceToString(chip.name[:])
	if chip.aiCores != 0 && chip.aiCores != unset {
		return name, int64(chip.aiCores), nil
	}
	var totals totalResource
	err = info(c, mainVNPU, subTotals, &totals)
	// A vNPU that a virtual machine was given answers NotPermitted.
	if errors.Is(err, NotSupported) || errors.Is(err, NotPermitted) && IsVNPU(name) {
		return name, 0, nil
	}
	return name, totals.computing.cores(), err
}

// IsVNPU reports whether a name from Model is that of a vNPU, seen from the
// virtual machine that has it.
func IsVNPU(name string) bool { return strings.Contains(name, "vir") }

// BoardID returns the number of the kind of board that the chip is on.
func (c Chip) BoardID() (uint32, error) {
	board, err := query[boardInfo](c, "dcmi_get_device_board_info")
	return board.id, err
}

// HBM returns the MiB of high-bandwidth memory, which the 910 family has.
func (c Chip) HBM() (int64, error) {
	memory, err := query[hbmInfo](c, "dcmi_get_device_hbm_info")
	return max(int64(memory.mib), 0), err
}

// DDR returns the MiB of ordinary memory.
func (c Chip) DDR() (int64, error) {
	memory, err := query[memoryInfo](c, "dcmi_get_device_memory_info_v3")
	return max(int64(memory.mib), 0), err
}

// PCI returns the chip's address. The chips of one card can share it.
func (c Chip) PCI() (domain, bus, slot, function uint32, err error) {
	address, err := query[pcieInfo](c, "dcmi_get_device_pcie_info_v2")
	return address.domain, address.bus, address.slot, address.function, err
}

// UUID returns the id of the chip's virtual die, spelt as Huawei's tools do.
func (c Chip) UUID() (string, error) {
	const virtualDie = 1
	var die [5]uint32
	err := c.lib.call("dcmi_get_device_die_v2", c.card, c.index, virtualDie, uintptr(unsafe.Pointer(&die)))
	return fmt.Sprintf("%08X-%08X-%08X-%08X-%08X", die[0], die[1], die[2], die[3], die[4]), err
}

// SuperPod returns the id of the chip's super pod, if it is in one.
func (c Chip) SuperPod() (id int64, ok bool, err error) {
	var pod superPodInfo
	err = info(c, mainSuperPod, subSuperPod, &pod)
	return int64(pod.id), err == nil && pod.id != unset, err
}

// Symmetric reports whether a 910A's card is in SMP mode.
func (c Chip) Symmetric() (bool, error) {
	var mode uint8
	err := c.lib.call("dcmi_get_npu_work_mode", c.card, uintptr(unsafe.Pointer(&mode)))
	return mode == 1, err
}

// LinkedByHCCS reports whether HCCS joins the chip to the one with a physical id.
func (c Chip) LinkedByHCCS(physical int) (bool, error) {
	const direct, switched = 3, 7
	other, err := c.lib.Chip(physical)
	if err != nil {
		return false, err
	}
	var link int32
	err = c.lib.call("dcmi_get_topo_info_by_device_id", c.card, c.index, other.card, other.index, uintptr(unsafe.Pointer(&link)))
	return link == direct || link == switched, err
}

// Grade is how healthy a chip says it is.
type Grade uint32

// The grades on either side of the line between a usable chip and a faulty one.
const (
	MinorAlarm Grade = 1
	MajorAlarm Grade = 2
)

func (g Grade) String() string {
	if names := []string{"normal", "minor", "major", "critical"}; int(g) < len(names) {
		return names[g]
	}
	return "absent"
}

// Health returns the chip's grade.
func (c Chip) Health() (Grade, error) { return query[Grade](c, "dcmi_get_device_health") }

// FaultCode is the id of an event, which Huawei's manuals write in hexadecimal.
type FaultCode uint32

func (f FaultCode) String() string { return fmt.Sprintf("%08X", uint32(f)) }

// FaultCodes returns the events that stand on the chip now.
func (c Chip) FaultCodes() ([]FaultCode, error) {
	const maxCodes = 128
	var codes [maxCodes]FaultCode
	var count int32
	err := c.lib.call("dcmi_get_device_errorcode_v2", c.card, c.index,
		uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&codes)), maxCodes)
	if err != nil {
		return nil, err
	}
	if count < 0 || count > maxCodes {
		return nil, fmt.Errorf("DCMI reports %d fault codes", count)
	}
	return codes[:count], nil
}

// Processes returns how many processes compute on the chip.
func (c Chip) Processes() (int, error) {
	// The call takes no capacity, so the array is far larger than any chip needs.
	var processes [4096]processInfo
	var count int32
	err := c.lib.call("dcmi_get_device_resource_info", c.card, c.index, uintptr(unsafe.Pointer(&processes)), uintptr(unsafe.Pointer(&count)))
	return int(count), err
}
