// Package dcmi binds Huawei's libdcmi.so, which it loads at run time. It needs
// neither the vendor's headers nor a C compiler. The library is not
// thread-safe: make one call at a time in a process.
package dcmi

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

const maxCards = 64

// Library is a loaded and initialised libdcmi.so.
type Library struct{ handle uintptr }

// Open loads the library at path. It sees the chips that are there now.
func Open(path string) (*Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, err
	}
	l := &Library{handle: handle}
	return l, l.call("dcmi_init")
}

// call calls a function of the library. It looks the function up only now, since older
// libraries lack some. The directive keeps what the arguments point to in place until it returns.
//
//go:uintptrescapes
func (l *Library) call(name string, args ...uintptr) error {
	function, err := purego.Dlsym(l.handle, name)
	if err != nil {
		return NotSupported
	}
	result, _, _ := purego.SyscallN(function, args...)
	if Code(result) != 0 {
		return Code(result)
	}
	return nil
}

// Cards returns the card ids. They follow the slots, so they can have gaps.
func (l *Library) Cards() ([]int32, error) {
	var count int32
	var ids [maxCards]int32
	if err := l.call("dcmi_get_card_list", uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&ids)), maxCards); err != nil {
		return nil, err
	}
	if count < 0 || count > maxCards {
		return nil, fmt.Errorf("DCMI reports %d cards", count)
	}
	return ids[:count], nil
}

// Chips returns the chips of a card.
func (l *Library) Chips(card int32) ([]Chip, error) {
	var count int32
	if err := l.call("dcmi_get_device_num_in_card", uintptr(card), uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	var chips []Chip
	for index := range count {
		chip := Chip{lib: l, card: uintptr(card), index: uintptr(index)}
		var logic, physical uint32
		if err := l.call("dcmi_get_device_logic_id", uintptr(unsafe.Pointer(&logic)), chip.card, chip.index); err != nil {
			return nil, err
		}
		if err := l.call("dcmi_get_device_phyid_from_logicid", uintptr(logic), uintptr(unsafe.Pointer(&physical))); err != nil {
			return nil, err
		}
		chip.Physical = int(physical)
		chips = append(chips, chip)
	}
	return chips, nil
}

// Chip returns the chip with a physical id.
func (l *Library) Chip(physical int) (Chip, error) {
	var card, index int32
	err := l.call("dcmi_get_card_id_device_id_from_phyid", uintptr(unsafe.Pointer(&card)), uintptr(unsafe.Pointer(&index)), uintptr(physical))
	return Chip{lib: l, card: uintptr(card), index: uintptr(index), Physical: physical}, err
}

// SlicesForVMs reports whether the host's vNPUs are for virtual machines.
func (l *Library) SlicesForVMs() (bool, error) {
	var mode int32
	err := l.call("dcmi_get_vdevice_mode", uintptr(unsafe.Pointer(&mode)))
	return mode == 1, err
}

// IndependentDies reports whether a container may have one die of a 910C.
func (l *Library) IndependentDies() (bool, error) {
	var policy int32
	err := l.call("dcmi_get_multi_die_policy", uintptr(unsafe.Pointer(&policy)))
	return policy == 1, err
}
