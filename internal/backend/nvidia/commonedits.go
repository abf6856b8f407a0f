package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

const (
	// searchInterval is how long a search is trusted. It bounds the wait for a
	// new file in a directory that is not watched.
	searchInterval = time.Minute
	// missingFileTimeout is how long containers wait for a file of the driver that
	// has gone. After that, the file counts as uninstalled.
	missingFileTimeout = 5 * time.Minute
)

// essentialLibraries are those without which no container starts, however long
// they are away. The driver's version completes each name.
var essentialLibraries = []string{"libcuda.so.", "libnvidia-ml.so."}

// sockets come and go with the driver's daemons, so no container waits for one.
var sockets = []string{
	"run/nvidia-persistenced/socket", "var/run/nvidia-persistenced/socket",
	"run/nvidia-fabricmanager/socket", "var/run/nvidia-fabricmanager/socket",
}

// commonEdits caches the driver's files and hooks, which take nvcdi a search
// of the whole driver root to find.
type commonEdits struct {
	mu sync.Mutex
	// version is that of the loaded driver, and "" before the first search.
	version string
	// last is the last search that found a complete driver.
	last search
	// incomplete is the last search, if that found part of the driver missing.
	incomplete search
	// missingSince is when a file of last was first missed, or zero.
	missingSince time.Time
}

// search is the outcome of one look for the driver's files.
type search struct {
	time  time.Time
	edits cdispec.ContainerEdits
	// files are the sources of the mounts, as Kerf sees them.
	files []string
	// watched are the places where a new file would appear, and modified their
	// modification times just before the search.
	watched  []string
	modified []int64
}

// get returns the edits, and fails while part of the driver is missing.
func (c *commonEdits) get(b *backend, now time.Time) (cdispec.ContainerEdits, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last.isCurrent(now) {
		c.missingSince = time.Time{}
		return c.last.edits, nil
	}
	if c.version == "" {
		version, ret := b.nvml.SystemGetDriverVersion()
		if ret != nvml.SUCCESS {
			return cdispec.ContainerEdits{}, failure("read the driver's version", ret)
		}
		c.version = version
	}
	found := c.incomplete
	if !found.isCurrent(now) {
		var err error
		if found, err = b.search(c.version, now); err != nil {
			return cdispec.ContainerEdits{}, fmt.Errorf("find the driver's files under %s: %w; "+
				"check the driver's installation and --nvidia-driver-root", b.host.DriverRoot, err)
		}
	}
	if err := c.checkComplete(found, b.host, now); err != nil {
		c.incomplete = found
		return cdispec.ContainerEdits{}, err
	}
	c.last, c.incomplete, c.missingSince = found, search{}, time.Time{}
	return found.edits, nil
}

// checkComplete fails if a search lacks an essential library, or has only
// lately lost a file that earlier containers were given.
func (c *commonEdits) checkComplete(found search, host device.Host, now time.Time) error {
	for _, library := range essentialLibraries {
		if !mountsFile(found.edits.Mounts, library+c.version) {
			return device.Transient.Errorf("the NVIDIA driver under %s lacks %s, so no container can start; "+
				"this passes once the file is back: finish or repeat the driver's installation", host.DriverRoot, library+c.version)
		}
	}
	var missing []string
	for _, mount := range c.last.edits.Mounts {
		if !isSocket(mount.ContainerPath) && !mountsFile(found.edits.Mounts, filepath.Base(mount.ContainerPath)) {
			missing = append(missing, mount.HostPath)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if c.missingSince.IsZero() {
		c.missingSince = now
	}
	if now.Sub(c.missingSince) >= missingFileTimeout {
		return nil
	}
	return device.Transient.Errorf("the NVIDIA driver has lost %s; containers start once that is back, or without it after %.0f minutes",
		strings.Join(missing, ", "), missingFileTimeout.Minutes())
}

func isSocket(containerPath string) bool {
	return slices.Contains(sockets, strings.TrimPrefix(containerPath, "/"))
}

func (b *backend) search(version string, now time.Time) (search, error) {
	found := search{time: now}
	driverRoot, err := b.host.ResolvedDriverRoot()
	if err != nil {
		return found, err
	}
	firmware := []string{"lib/firmware/nvidia/" + version, "lib/firmware/updates/nvidia/" + version}
	for _, path := range slices.Concat(libraryDirs, programDirs, firmware, sockets) {
		found.watched = append(found.watched, filepath.Join(driverRoot, path))
	}
	found.modified = modificationTimes(found.watched)

	if found.edits, err = b.discoverCommon(driverRoot, version); err != nil {
		return found, err
	}
	for _, mount := range found.edits.Mounts {
		found.files = append(found.files, mount.HostPath)
	}
	// Only mounts move: the hooks already have the host's paths.
	toHost := root.New(root.WithRoot(filepath.Join(b.host.Root, "/")), root.WithTargetRoot("/"), root.WithRelativeTo("host"))
	return found, toHost.Transform(&cdispec.Spec{ContainerEdits: cdispec.ContainerEdits{Mounts: found.edits.Mounts}})
}

// isCurrent reports whether a new search would find the same. It costs one stat
// for each path, since it runs in every Prepare, and in each periodic check of a card.
func (s search) isCurrent(now time.Time) bool {
	return now.Sub(s.time) < searchInterval &&
		!slices.ContainsFunc(s.files, func(path string) bool { return !exists(path) }) &&
		slices.Equal(modificationTimes(s.watched), s.modified)
}

// modificationTimes has -1 for a path that does not exist. Zero is a real time
// in the images of immutable systems.
func modificationTimes(paths []string) []int64 {
	times := make([]int64, len(paths))
	for i, path := range paths {
		times[i] = -1
		if info, err := os.Stat(path); err == nil {
			times[i] = info.ModTime().UnixNano()
		}
	}
	return times
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
