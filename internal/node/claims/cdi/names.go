package cdi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
)

// A CDI id has these parts. The last two are there only for a share, and for a partition that has an id.
//
//	k8s.<driver>/claim=<claim UID>-<device name>_<share ID>.<partition id>
//	|------ kind -----|            |--- allocated name ---|
//	                               |--------------- name ----------------|
//	                   |------------------ entry name -------------------|
//
// The hardware does not know who owns a partition. If the journal is lost, the partition
// id in the name is all that ties the partition to its claim.

// idSeparator cannot be part of a device's name.
const idSeparator = "."

// uidLength is the length of the UUIDs that the API server gives out.
const uidLength = 36

func cdiName(allocatedName string, partitionID int) string {
	if partitionID == 0 {
		return allocatedName
	}
	return fmt.Sprintf("%s%s%d", allocatedName, idSeparator, partitionID)
}

func withoutPartitionID(name string) string {
	before, _, _ := strings.Cut(name, idSeparator)
	return before
}

func entryName(uid types.UID, name string) string { return string(uid) + "-" + name }

func (f *Files) kind() string { return f.vendor + "/claim" }

// ID returns the id by which the kubelet asks for a claim's partition.
func (f *Files) ID(uid types.UID, p device.Partition) string {
	return f.kind() + "=" + entryName(uid, cdiName(p.AllocatedName(), p.ID))
}

// ParseID reads a CDI id. It reports false if the id is not one of this driver's.
func (f *Files) ParseID(id string) (DeviceRef, bool) {
	entry, ours := strings.CutPrefix(id, f.kind()+"=")
	if !ours || len(entry) < uidLength {
		return DeviceRef{}, false
	}
	return parseEntryName(types.UID(entry[:uidLength]), entry)
}

func parseEntryName(uid types.UID, entry string) (DeviceRef, bool) {
	name, ok := strings.CutPrefix(entry, entryName(uid, ""))
	if !ok {
		return DeviceRef{}, false
	}
	allocatedName, id, hasID := strings.Cut(name, idSeparator)
	ref := DeviceRef{UID: uid}
	ref.Device, ref.Share.ID = device.SplitAllocatedName(allocatedName)
	if !hasID {
		return ref, true
	}
	var err error
	ref.ID, err = strconv.Atoi(id)
	return ref, err == nil
}

// NamesDevice reports whether one of the names, as Device.Names returns them, has this
// allocated name in it.
func NamesDevice(names []string, allocatedName string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return withoutPartitionID(name) == allocatedName })
}
