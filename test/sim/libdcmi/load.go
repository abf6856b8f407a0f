package main

// #include "abi.h"
import "C"

import "github.com/kerf-dra/kerf/test/sim/ascend"

// The simulated kinds of dcmi_get_device_utilization_rate.
const (
	aiCoreRate  = 2
	overallRate = 13
)

// Power comes in tenths of a watt, and a vNPU's memory in KiB.
const (
	stepsPerWatt = 10
	kibPerMiB    = 1024
)

//export dcmi_get_device_utilization_rate
func dcmi_get_device_utilization_rate(card, device, kind C.int, out *C.uint) C.int {
	return query("dcmi_get_device_utilization_rate", at(card, device), out, func(n node, npu *ascend.NPU) (C.uint, error) {
		family := npu.Model.Family
		hasOverall := (family == ascend.Family910B || family == ascend.Family910C) && !n.Host.OldDriver
		if kind != aiCoreRate && (kind != overallRate || !hasOverall) {
			return 0, ascend.ErrNotSupported
		}
		load, err := npu.Load()
		return C.uint(load.Utilization), err
	})
}

//export dcmi_get_device_temperature
func dcmi_get_device_temperature(card, device C.int, out *C.int) C.int {
	return query("dcmi_get_device_temperature", at(card, device), out, func(_ node, npu *ascend.NPU) (C.int, error) {
		load, err := npu.Load()
		celsius, _ := load.Sensors()
		return C.int(celsius), err
	})
}

//export dcmi_get_device_power_info
func dcmi_get_device_power_info(card, device C.int, out *C.int) C.int {
	return query("dcmi_get_device_power_info", at(card, device), out, func(_ node, npu *ascend.NPU) (C.int, error) {
		if npu.Model.Family == ascend.Family310P {
			return 0, ascend.ErrNotSupported
		}
		return powerOf(npu)
	})
}

//export dcmi_mcu_get_power_info
func dcmi_mcu_get_power_info(card C.int, out *C.int) C.int {
	return query("dcmi_mcu_get_power_info", at(card, 0), out, func(n node, npu *ascend.NPU) (C.int, error) {
		if npu.Model.Family != ascend.Family310P {
			return 0, ascend.ErrNotSupported
		}
		return powerOf(n.Card(npu.Card)...)
	})
}

func powerOf(npus ...*ascend.NPU) (steps C.int, _ error) {
	for _, npu := range npus {
		load, err := npu.Load()
		if err != nil {
			return 0, err
		}
		_, watts := load.Sensors()
		steps += C.int(watts * stepsPerWatt)
	}
	return steps, nil
}

func fillActivity(npu *ascend.NPU, out *C.vnpu_t) error {
	v, err := npu.VNPU(uint32(out.id))
	if err != nil {
		return err
	}
	total := npu.ShareMiB(v.AICores)
	*out = allOnes[C.vnpu_t]()
	out.id, out.resources.utilization = C.uint32_t(v.ID), C.uint32_t(v.Load.Utilization)
	out.resources.totalKiB, out.resources.freeKiB = C.uint64_t(total*kibPerMiB), C.uint64_t((total-v.Load.MemoryMiB)*kibPerMiB)
	return nil
}
