package ascend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/test/sim/core"
)

const (
	// Library is the name by which programs load DCMI.
	Library = "libdcmi.so"
	// LibraryPath is where a node has it, relative to its root.
	LibraryPath = driverDir + "/lib64/driver/" + Library

	driverDir = "usr/local/Ascend/driver"
)

// On hardware the kernel picks the majors when the modules load.
const (
	chipMajor = 400 + iota
	vnpuMajor
	managerMajor
	svmMajor
	hdcMajor
	mediaMajor
)

// access keeps the device nodes to the driver's user, HwHiAiUser.
var access = core.Ownership{UID: 1000, GID: 1000, Mode: 0o660}

const (
	placeholder = "This file stands in for a part of the Ascend driver that is not simulated.\n"
	npuSMI      = "#!/bin/sh\necho 'npu-smi is not simulated; try: kerf-lab partitions' >&2\nexit 1\n"
	installInfo = "UserName=HwHiAiUser\nUserGroup=HwHiAiUser\nDriver_Install_Path_Param=/usr/local/Ascend\n"
)

// optionalCalls are the functions that an old driver lacks.
var optionalCalls = []string{
	"dcmi_get_device_chip_info_v2",
	"dcmi_get_multi_die_policy",
	"dcmi_get_topo_info_by_device_id",
	"dcmi_get_vdevice_mode",
}

// layOut adds what an installed and loaded driver shows on a host.
func layOut(tree *core.Tree, inv inventory, library []byte) (err error) {
	if inv.Host.OldDriver {
		if library, err = core.HideSymbols(library, optionalCalls); err != nil {
			return fmt.Errorf("make an old %s: %w", Library, err)
		}
	}
	layOutUserSpace(tree, inv.Host.DriverVersion(), library)
	layOutKernel(tree, inv.Boards)
	var hccn strings.Builder
	for i, b := range inv.Boards {
		if !b.Model.SoC && (i == 0 || b.PCI != inv.Boards[i-1].PCI) {
			tree.PCI(b.PCI)
		}
		if b.Model.Family.HasRoCE() && !inv.Host.NoAddresses {
			fmt.Fprintf(&hccn, "address_%d=192.0.2.%d\nnetmask_%[1]d=255.255.255.0\n", b.Physical, 100+b.Physical)
		}
	}
	if !inv.Host.NoRuntime {
		tree.File("etc/ascend-docker-runtime.d/base.list", "/"+driverDir+"/lib64\n")
	}
	tree.File("etc/hccn.conf", hccn.String())
	return tree.Err()
}

func layOutUserSpace(tree *core.Tree, version string, library []byte) {
	tree.Executable(LibraryPath, library)
	tree.File(driverDir+"/lib64/driver/libascend_hal.so", placeholder)
	tree.File(driverDir+"/lib64/common/libc_sec.so", placeholder)
	tree.File(driverDir+"/include/README", placeholder)
	tree.File(driverDir+"/topo/README", placeholder)
	tree.File(driverDir+"/version.info", "Version="+version+"\n")
	tree.Symlink("usr/local/dcmi/"+Library, "../Ascend/driver/lib64/driver/"+Library)
	tree.Executable("usr/local/bin/npu-smi", []byte(npuSMI))
	tree.Dir("var/queue_schedule")
	tree.File("etc/ascend_install.info", installInfo)
	tree.File("etc/hccl_rootinfo.json", "{}\n")
}

func layOutKernel(tree *core.Tree, boards []Board) {
	tree.CharMajor(chipMajor, "devdrv-cdev")
	tree.CharMajor(vnpuMajor, "vdevdrv-cdev")
	shared := func(name string, major int) {
		tree.CharMajor(major, name)
		tree.OwnedCharDevice("dev/"+name, major, 0, access)
	}
	shared("davinci_manager", managerMajor)
	if slices.ContainsFunc(boards, func(b Board) bool { return b.Model.Family != Family310B }) {
		shared("devmm_svm", svmMajor)
		shared("hisi_hdc", hdcMajor)
	}
	if slices.ContainsFunc(boards, func(b Board) bool { return b.Model.Family == Family310B }) {
		for minor, node := range nodesOf310B {
			tree.OwnedCharDevice(node, mediaMajor, minor, access)
		}
	}
	for _, b := range boards {
		tree.OwnedCharDevice(fmt.Sprintf("dev/davinci%d", b.Physical), chipMajor, b.Physical, access)
	}
}

func vnpuNode(id uint32) string { return fmt.Sprintf("dev/vdavinci%d", id) }

func (n *NPU) addDeviceNodes(vnpus []VNPU) error {
	tree := n.machine.Tree()
	for _, v := range vnpus {
		tree.OwnedCharDevice(vnpuNode(v.ID), vnpuMajor, int(v.ID), access)
	}
	return tree.Err()
}

func (n *NPU) pruneDeviceNodes(keep []VNPU) error {
	tree := n.machine.Tree()
	for _, id := range n.ids() {
		if !slices.ContainsFunc(keep, func(v VNPU) bool { return v.ID == id }) {
			tree.Remove(vnpuNode(id))
		}
	}
	return tree.Err()
}
