package mps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Daemon describes one control daemon.
type Daemon struct {
	// Program is nvidia-cuda-mps-control, and LibraryDir has the driver's libraries. Both pods see them at these paths.
	Program    string `json:"program"`
	LibraryDir string `json:"libraryDir"`
	// Devices are the names of the daemon's devices. Clients see the devices in this order, unless OrderByUUID is set.
	Devices     []string `json:"devices"`
	OrderByUUID bool     `json:"orderByUUID,omitempty"`
	Settings    Settings `json:"settings"`
}

// Settings hold for all clients of a daemon. A limit applies to each process, and zero means none.
type Settings struct {
	// MultiUser lets one server take the clients of all users.
	MultiUser        bool  `json:"multiUser,omitempty"`
	ThreadPercentage int   `json:"threadPercentage,omitempty"`
	MemoryMiB        int64 `json:"memoryMiB,omitempty"`
	// DeviceMemoryMiB replaces MemoryMiB for the devices that it names, by ordinal or by UUID.
	DeviceMemoryMiB map[string]int64 `json:"deviceMemoryMiB,omitempty"`
}

// launch is all that it takes to start a daemon.
type launch struct {
	Daemon
	uuids []string
}

// combine puts the requests for one daemon together. It also returns the devices that no request has.
func combine(requests []Request) (l launch, missing []string) {
	l.Daemon = requests[0].Daemon
	uuids := map[string]string{}
	for _, request := range requests {
		maps.Copy(uuids, request.UUIDs)
	}
	for _, name := range l.Devices {
		if uuid, found := uuids[name]; found {
			l.uuids = append(l.uuids, uuid)
		} else {
			missing = append(missing, name)
		}
	}
	if l.OrderByUUID {
		slices.Sort(l.uuids)
	}
	return l, missing
}

// commands returns the commands that set the daemon's limits. They name devices by
// ordinal, since some drivers ignore a limit that names a UUID.
func (l launch) commands() (commands []string, err error) {
	limits := make([]int64, len(l.uuids))
	for _, key := range slices.Sorted(maps.Keys(l.Settings.DeviceMemoryMiB)) {
		ordinal, err := strconv.Atoi(key)
		if err != nil {
			ordinal = slices.Index(l.uuids, key)
		}
		if ordinal < 0 || ordinal >= len(l.uuids) {
			return nil, fmt.Errorf("defaultPerDevicePinnedMemoryLimit names the device %q; write an index below %d, or one of %v",
				key, len(l.uuids), l.uuids)
		}
		limits[ordinal] = l.Settings.DeviceMemoryMiB[key]
	}
	if percentage := l.Settings.ThreadPercentage; percentage > 0 {
		commands = append(commands, fmt.Sprint("set_default_active_thread_percentage ", percentage))
	}
	for ordinal, own := range limits {
		if limit := cmp.Or(own, l.Settings.MemoryMiB); limit > 0 {
			commands = append(commands, fmt.Sprintf("set_default_device_pinned_mem_limit %d %dM", ordinal, limit))
		}
	}
	return commands, nil
}
