package main

// #include "abi.h"
import "C"

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/kerf-dra/kerf/test/sim/ascend"
	"github.com/kerf-dra/kerf/test/sim/core"
)

// address picks a chip by one of its kinds of id.
type address func(*ascend.NPU) bool

func at(card, device C.int) address {
	return func(npu *ascend.NPU) bool { return npu.Card == int(card) && npu.Device == int(device) }
}

func logic(id C.uint) address {
	return func(npu *ascend.NPU) bool { return npu.Logic == int(id) }
}

func physical(id C.uint) address {
	return func(npu *ascend.NPU) bool { return npu.Physical == int(id) }
}

func (n node) find(at address) (*ascend.NPU, error) {
	i := slices.IndexFunc(n.NPUs, at)
	if i < 0 {
		return nil, ascend.ErrBadDeviceID
	}
	return n.NPUs[i], nil
}

//export dcmi_get_card_list
func dcmi_get_card_list(count, ids *C.int, capacity C.int) C.int {
	return listCards("dcmi_get_card_list", count, ids, capacity)
}

//export dcmi_get_card_num_list
func dcmi_get_card_num_list(count, ids *C.int, capacity C.int) C.int {
	return listCards("dcmi_get_card_num_list", count, ids, capacity)
}

func listCards(name string, count, ids *C.int, capacity C.int) C.int {
	return onNode(name, func(n node) error {
		var cards []C.int
		for _, npu := range n.NPUs {
			if npu.Device == 0 {
				cards = append(cards, C.int(npu.Card))
			}
		}
		if ids == nil || int(capacity) < len(cards) {
			return ascend.ErrBadParameter
		}
		copy(unsafe.Slice(ids, capacity), cards)
		return put(count, C.int(len(cards)))
	})
}

//export dcmi_get_device_num_in_card
func dcmi_get_device_num_in_card(card C.int, count *C.int) C.int {
	return query("dcmi_get_device_num_in_card", at(card, 0), count, func(n node, npu *ascend.NPU) (C.int, error) {
		return C.int(len(n.Card(npu.Card))), nil
	})
}

//export dcmi_get_device_id_in_card
func dcmi_get_device_id_in_card(card C.int, count, mcu, cpu *C.int) C.int {
	return onChip("dcmi_get_device_id_in_card", at(card, 0), core.Reads, func(n node, npu *ascend.NPU) error {
		chips := C.int(len(n.Card(npu.Card)))
		return errors.Join(put(count, chips), put(mcu, chips), put(cpu, -1))
	})
}

//export dcmi_get_device_logic_id
func dcmi_get_device_logic_id(id *C.int, card, device C.int) C.int {
	return query("dcmi_get_device_logic_id", at(card, device), id, func(_ node, npu *ascend.NPU) (C.int, error) {
		return C.int(npu.Logic), nil
	})
}

//export dcmi_get_device_phyid_from_logicid
func dcmi_get_device_phyid_from_logicid(id C.uint, out *C.uint) C.int {
	return query("dcmi_get_device_phyid_from_logicid", logic(id), out, func(_ node, npu *ascend.NPU) (C.uint, error) {
		return C.uint(npu.Physical), nil
	})
}

//export dcmi_get_device_logicid_from_phyid
func dcmi_get_device_logicid_from_phyid(id C.uint, out *C.uint) C.int {
	return query("dcmi_get_device_logicid_from_phyid", physical(id), out, func(_ node, npu *ascend.NPU) (C.uint, error) {
		return C.uint(npu.Logic), nil
	})
}

//export dcmi_get_card_id_device_id_from_logicid
func dcmi_get_card_id_device_id_from_logicid(card, device *C.int, id C.uint) C.int {
	return locate("dcmi_get_card_id_device_id_from_logicid", logic(id), card, device)
}

//export dcmi_get_card_id_device_id_from_phyid
func dcmi_get_card_id_device_id_from_phyid(card, device *C.int, id C.uint) C.int {
	return locate("dcmi_get_card_id_device_id_from_phyid", physical(id), card, device)
}

func locate(name string, at address, card, device *C.int) C.int {
	return onChip(name, at, core.Reads, func(_ node, npu *ascend.NPU) error {
		return errors.Join(put(card, C.int(npu.Card)), put(device, C.int(npu.Device)))
	})
}
