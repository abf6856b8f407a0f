package probe

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// What every container gets. Listing this, and not what vendors add, means
// that nothing unexpected can go unseen.
var (
	usualDevices = []string{
		"/dev/console", "/dev/full", "/dev/null", "/dev/ptmx", "/dev/pts", "/dev/random",
		"/dev/termination-log", "/dev/tty", "/dev/urandom", "/dev/zero",
	}
	usualMounts = []string{"/dev", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/proc", "/sys", "/var/run/secrets"}
	// simulatorMounts stand in for a kernel driver, and are nothing that Kerf gives.
	simulatorMounts = []string{"/" + core.StateDir}
	usualEnv        = []string{"HOME=", "HOSTNAME=", "KUBERNETES_", "PATH=", "TERM="}
)

// Collect reports on the calling process's container.
func Collect() (r Report, err error) {
	if r.Devices, err = devices(); err != nil {
		return Report{}, err
	}
	if r.Mounts, err = mounts(); err != nil {
		return Report{}, err
	}
	if r.Links, err = linksBeside(r.Mounts); err != nil {
		return Report{}, err
	}
	_, err = os.Stat(ldCachePath)
	r.LDCache = err == nil
	r.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(usualEnv, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	slices.Sort(r.Env)
	return r, nil
}

func devices() ([]Device, error) {
	var found []Device
	err := filepath.WalkDir("/dev", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&fs.ModeDevice == 0 || within(path, usualDevices) {
			return err
		}
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		d := Device{
			Path:  path,
			Type:  "b",
			Major: unix.Major(stat.Rdev),
			Minor: unix.Minor(stat.Rdev),
			UID:   stat.Uid,
			GID:   stat.Gid,
			Mode:  fs.FileMode(stat.Mode).Perm(),
		}
		if entry.Type()&fs.ModeCharDevice != 0 {
			d.Type = "c"
		}
		found = append(found, d)
		return nil
	})
	return found, err
}

func mounts() ([]string, error) {
	all, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, m := range all {
		if m.Mountpoint != "/" && !within(m.Mountpoint, usualMounts) && !within(m.Mountpoint, simulatorMounts) {
			paths = append(paths, m.Mountpoint)
		}
	}
	slices.Sort(paths)
	return paths, nil
}

func linksBeside(mounts []string) ([]Link, error) {
	var dirs []string
	for _, path := range mounts {
		if dir := filepath.Dir(path); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	var links []Link
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink == 0 {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			target, err := os.Readlink(path)
			if err != nil {
				return nil, err
			}
			links = append(links, Link{path, target})
		}
	}
	return links, nil
}

// within reports whether path is one of roots or below one.
func within(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
}
