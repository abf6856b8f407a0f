package dcmi

import (
	"structs"
	"unsafe"
)

// These mirror the library's structs, with unused fields left blank. amd64 and
// arm64 lay them out alike: both are LP64 with natural alignment.

type chipInfo struct {
	_       structs.HostLayout
	_       [32]byte
	name    [32]byte
	_       [32]byte
	aiCores uint32
	// Only dcmi_chip_info_v2 has this; the older struct is a prefix of it.
	_ [32]byte
}

type boardInfo struct {
	_  structs.HostLayout
	id uint32
	_  [3]uint32
}

type pcieInfo struct {
	_                           structs.HostLayout
	_                           [4]uint32
	domain, bus, slot, function uint32
	_                           [32]byte
}

type hbmInfo struct {
	_       structs.HostLayout
	mib     uint64
	_       [8]byte
	usedMiB uint64
	_       [8]byte
}

type memoryInfo struct {
	_            structs.HostLayout
	mib          uint64
	availableMiB uint64
	_            [96]byte
}

type computingResource struct {
	_       structs.HostLayout
	aiCores float32
	_       [56]byte
	// Only the query of a vNPU's activity fills in these three.
	utilization       uint32
	totalKiB, freeKiB uint64
	_                 [16]byte
}

type totalResource struct {
	_         structs.HostLayout
	count     uint32
	ids       [32]uint32
	_         [76]byte
	computing computingResource
	_         [56]byte
}

type vdevQuery struct {
	_         structs.HostLayout
	id        uint32
	_         [4]byte
	name      [16]byte
	_         [88]byte
	computing computingResource
	_         [56]byte
}

type createRequest struct {
	_         structs.HostLayout
	id, group uint32
	template  [32]byte
	_         [64]byte
}

// cores reads an unset float, which is NaN and admits no comparison, as 0.
func (r computingResource) cores() int64 {
	if r.aiCores > 0 {
		return int64(r.aiCores)
	}
	return 0
}

type processInfo [2]uint64

type createResult [13]uint32

type superPodInfo struct {
	_  structs.HostLayout
	_  [2]uint32
	id uint32
	_  [9]uint32
}

// Each index is out of range, and stops the build for any architecture, unless
// the size or offset is the library's.
var (
	exactly = [1]struct{}{}

	_ = exactly[unsafe.Sizeof(chipInfo{})-132]
	_ = exactly[unsafe.Offsetof(chipInfo{}.name)-32]
	_ = exactly[unsafe.Offsetof(chipInfo{}.aiCores)-96]
	_ = exactly[unsafe.Sizeof(boardInfo{})-16]
	_ = exactly[unsafe.Offsetof(boardInfo{}.id)]
	_ = exactly[unsafe.Sizeof(pcieInfo{})-64]
	_ = exactly[unsafe.Offsetof(pcieInfo{}.domain)-16]
	_ = exactly[unsafe.Offsetof(pcieInfo{}.function)-28]
	_ = exactly[unsafe.Sizeof(hbmInfo{})-32]
	_ = exactly[unsafe.Offsetof(hbmInfo{}.mib)]
	_ = exactly[unsafe.Offsetof(hbmInfo{}.usedMiB)-16]
	_ = exactly[unsafe.Sizeof(memoryInfo{})-112]
	_ = exactly[unsafe.Offsetof(memoryInfo{}.mib)]
	_ = exactly[unsafe.Offsetof(memoryInfo{}.availableMiB)-8]
	_ = exactly[unsafe.Sizeof(computingResource{})-96]
	_ = exactly[unsafe.Offsetof(computingResource{}.aiCores)]
	_ = exactly[unsafe.Offsetof(computingResource{}.utilization)-60]
	_ = exactly[unsafe.Offsetof(computingResource{}.totalKiB)-64]
	_ = exactly[unsafe.Offsetof(computingResource{}.freeKiB)-72]
	_ = exactly[unsafe.Sizeof(totalResource{})-360]
	_ = exactly[unsafe.Offsetof(totalResource{}.ids)-4]
	_ = exactly[unsafe.Offsetof(totalResource{}.computing)-208]
	_ = exactly[unsafe.Sizeof(vdevQuery{})-264]
	_ = exactly[unsafe.Offsetof(vdevQuery{}.name)-8]
	_ = exactly[unsafe.Offsetof(vdevQuery{}.computing)-112]
	_ = exactly[unsafe.Sizeof(processInfo{})-16]
	_ = exactly[unsafe.Sizeof(createRequest{})-104]
	_ = exactly[unsafe.Offsetof(createRequest{}.group)-4]
	_ = exactly[unsafe.Offsetof(createRequest{}.template)-8]
	_ = exactly[unsafe.Sizeof(createResult{})-52]
	_ = exactly[unsafe.Sizeof(superPodInfo{})-48]
	_ = exactly[unsafe.Offsetof(superPodInfo{}.id)-8]
)
