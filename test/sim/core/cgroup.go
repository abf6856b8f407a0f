package core

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// CgroupDir is a node's cgroup v2 hierarchy, to which sys/fs/cgroup links. It is
// a plain directory, unless a lab has mounted its real hierarchy there. It lies
// with the state so that it follows the state into a container.
const CgroupDir = StateDir + "/cgroup"

// Cgroup is one lifetime of a cgroup.
type Cgroup struct {
	// Path is from the top of the hierarchy, which is "/".
	Path string
	// Inode tells the cgroup from a later one with the same path.
	Inode uint64
}

// Contains reports whether other is this cgroup, or lies below it.
func (c Cgroup) Contains(other Cgroup) bool {
	return c == other || strings.HasPrefix(other.Path, strings.TrimSuffix(c.Path, "/")+"/")
}

// Cgroups adds an empty cgroup v2 hierarchy.
func (t *Tree) Cgroups() {
	t.File(CgroupDir+"/cgroup.controllers", "cpu memory pids\n")
	t.Symlink("sys/fs/cgroup", "../../"+CgroupDir)
}

// OpenCgroup returns the cgroup that has the given directory.
func (m *Machine) OpenCgroup(dir string) (Cgroup, error) {
	top, err := filepath.EvalSymlinks(filepath.Join(m.root, CgroupDir))
	if err != nil {
		return Cgroup{}, err
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return Cgroup{}, err
	}
	path, err := filepath.Rel(top, resolved)
	if err != nil || !filepath.IsLocal(path) {
		return Cgroup{}, fmt.Errorf("%s is not a cgroup of the simulated node", dir)
	}
	return m.cgroupAt(filepath.Join("/", path))
}

// HasCgroup reports whether a cgroup still exists.
func (m *Machine) HasCgroup(c Cgroup) bool {
	present, err := m.cgroupAt(c.Path)
	return err == nil && present == c
}

// CgroupOf returns the cgroup that lists a process, or the top one if none does.
// Unlike /proc/self/cgroup, the answer is the same in every cgroup namespace.
func (m *Machine) CgroupOf(pid int) (Cgroup, error) {
	hierarchy, found := os.DirFS(filepath.Join(m.root, CgroupDir)), "/"
	err := fs.WalkDir(hierarchy, ".", func(path string, entry fs.DirEntry, err error) error {
		var members []byte
		if err == nil && entry.Name() == "cgroup.procs" {
			members, err = fs.ReadFile(hierarchy, path)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENODEV): // The cgroup has just been removed.
			return nil
		case slices.Contains(strings.Fields(string(members)), strconv.Itoa(pid)):
			found = filepath.Dir("/" + path)
			return fs.SkipAll
		}
		return err
	})
	if err != nil {
		return Cgroup{}, err
	}
	return m.cgroupAt(found)
}

func (m *Machine) cgroupAt(path string) (Cgroup, error) {
	// The dot makes this fail for anything but a directory.
	info, err := os.Stat(filepath.Join(m.root, CgroupDir, path) + "/.")
	if err != nil {
		return Cgroup{}, err
	}
	return Cgroup{Path: path, Inode: info.Sys().(*syscall.Stat_t).Ino}, nil
}
