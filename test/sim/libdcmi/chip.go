package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
)

const lastDieKind = 2

func describe(npu *ascend.NPU) C.chip_t {
	chip := C.chip_t{cores: C.uint32_t(npu.Model.Total.AICores)}
	setText(chip.kind[:], "Ascend")
	setText(chip.name[:], npu.Model.ChipName)
	setText(chip.version[:], "V1")
	return chip
}

//export dcmi_get_device_chip_info
func dcmi_get_device_chip_info(card, device C.int, out *C.chip_t) C.int {
	return query("dcmi_get_device_chip_info", at(card, device), out, func(_ node, npu *ascend.NPU) (C.chip_t, error) {
		return describe(npu), nil
	})
}

//export dcmi_get_device_chip_info_v2
func dcmi_get_device_chip_info_v2(card, device C.int, out *C.chip_v2_t) C.int {
	return query("dcmi_get_device_chip_info_v2", at(card, device), out, func(_ node, npu *ascend.NPU) (C.chip_v2_t, error) {
		info := C.chip_v2_t{chip: describe(npu)}
		setText(info.npuName[:], npu.Model.NPUName)
		return info, nil
	})
}

//export dcmi_get_device_type
func dcmi_get_device_type(card, device C.int, out *C.int) C.int {
	return query("dcmi_get_device_type", at(card, 0), out, func(n node, npu *ascend.NPU) (C.int, error) {
		// The device id after the last chip's is the card's MCU, of type 1.
		mcu := C.int(len(n.Card(npu.Card)))
		if device < 0 || device > mcu {
			return 0, ascend.ErrBadDeviceID
		}
		return flag(device == mcu), nil
	})
}

//export dcmi_get_device_board_info
func dcmi_get_device_board_info(card, device C.int, out *C.board_t) C.int {
	return query("dcmi_get_device_board_info", at(card, device), out, func(_ node, npu *ascend.NPU) (C.board_t, error) {
		return C.board_t{board: C.uint32_t(npu.Model.BoardID), slot: C.uint32_t(npu.Card)}, nil
	})
}

//export dcmi_get_product_type
func dcmi_get_product_type(card, device C.int, buffer *C.char, size C.int) C.int {
	return onChip("dcmi_get_product_type", at(card, device), core.Reads, func(_ node, npu *ascend.NPU) error {
		if npu.Model.Product == "" {
			return ascend.ErrNotSupported
		}
		return putText(buffer, int(size), 32, npu.Model.Product)
	})
}

//export dcmi_get_device_hbm_info
func dcmi_get_device_hbm_info(card, device C.int, out *C.hbm_t) C.int {
	return query("dcmi_get_device_hbm_info", at(card, device), out, func(_ node, npu *ascend.NPU) (C.hbm_t, error) {
		load, err := npu.Load()
		hbm := C.hbm_t{sizeMiB: C.uint64_t(npu.MemoryMiB()), usedMiB: C.uint64_t(load.MemoryMiB)}
		return hbm, cmp.Or(err, supportedIf(npu.Model.Family.HasHBM()))
	})
}

//export dcmi_get_device_memory_info_v3
func dcmi_get_device_memory_info_v3(card, device C.int, out *C.ddr_t) C.int {
	return query("dcmi_get_device_memory_info_v3", at(card, device), out, func(_ node, npu *ascend.NPU) (C.ddr_t, error) {
		// Beside its HBM a 910A has DDR, which is not the memory to publish.
		if npu.Model.Family == ascend.Family910A {
			return C.ddr_t{sizeMiB: 15079, availableMiB: 15079}, nil
		}
		size := C.uint64_t(npu.MemoryMiB())
		load, err := npu.Load()
		return C.ddr_t{sizeMiB: size, availableMiB: size - C.uint64_t(load.MemoryMiB)}, cmp.Or(err, supportedIf(!npu.Model.Family.HasHBM()))
	})
}

//export dcmi_get_device_pcie_info_v2
func dcmi_get_device_pcie_info_v2(card, device C.int, out *C.pci_t) C.int {
	return query("dcmi_get_device_pcie_info_v2", at(card, device), out, func(_ node, npu *ascend.NPU) (C.pci_t, error) {
		return C.pci_t{
			vendor: C.uint32_t(npu.PCI.Vendor), device: C.uint32_t(npu.PCI.Device),
			domain: C.int32_t(npu.PCI.Domain), bus: C.uint32_t(npu.PCI.Bus),
		}, supportedIf(!npu.Model.SoC)
	})
}

//export dcmi_get_device_die_v2
func dcmi_get_device_die_v2(card, device, kind C.int, out *C.die_t) C.int {
	return query("dcmi_get_device_die_v2", at(card, device), out, func(_ node, npu *ascend.NPU) (die C.die_t, _ error) {
		if kind < 0 || kind > lastDieKind {
			return die, ascend.ErrBadParameter
		}
		for i, word := range npu.DieID(int(kind)) {
			die.words[i] = C.uint32_t(word)
		}
		return die, nil
	})
}

//export dcmi_get_device_health
func dcmi_get_device_health(card, device C.int, out *C.uint) C.int {
	return query("dcmi_get_device_health", at(card, device), out, func(_ node, npu *ascend.NPU) (C.uint, error) {
		health, err := npu.Health()
		return C.uint(health), err
	})
}

//export dcmi_get_device_errorcode_v2
func dcmi_get_device_errorcode_v2(card, device C.int, count *C.int, list *C.uint, capacity C.uint) C.int {
	return onChip("dcmi_get_device_errorcode_v2", at(card, device), core.Reads, func(_ node, npu *ascend.NPU) error {
		codes, err := npu.FaultCodes()
		if err != nil {
			return err
		}
		if list == nil || capacity == 0 || int(capacity) < len(codes) {
			return ascend.ErrBadParameter
		}
		copy(unsafe.Slice((*uint32)(list), capacity), codes)
		return put(count, C.int(len(codes)))
	})
}
