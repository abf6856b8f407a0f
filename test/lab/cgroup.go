package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "kerf-lab-"
)

// A cgroup is the lab's own part of one hierarchy. It is a child of the
// caller's cgroup, so the caller's limits hold, and it is the root of the
// lab's cgroup namespace, so whatever the containers leave is below it.
type cgroup struct {
	// Mountpoint is where the hierarchy is mounted, on the host and in the lab.
	Mountpoint string `json:"mountpoint"`
	// Controllers is as in /proc/self/cgroup: "cpu,cpuacct", or "" for cgroup v2.
	Controllers string `json:"controllers"`
	// Dir is the cgroup's directory on the host.
	Dir string `json:"dir"`
}

// planCgroups names a cgroup in every hierarchy for the lab whose first process is pid.
func planCgroups(pid int) ([]cgroup, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(cgroupRoot))
	if err != nil {
		return nil, err
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	cgroups := placeCgroups(string(own), mounts, cgroupPrefix+strconv.Itoa(pid))
	if len(cgroups) == 0 {
		return nil, fmt.Errorf("no cgroup hierarchy is mounted under %s", cgroupRoot)
	}
	return cgroups, nil
}

// placeCgroups puts a child called name under each line of /proc/self/cgroup
// whose hierarchy is mounted.
func placeCgroups(own string, mounts []*mountinfo.Info, name string) []cgroup {
	var cgroups []cgroup
	for line := range strings.Lines(own) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, path, _ := strings.Cut(line, ":")
		for _, m := range mounts {
			rel, err := filepath.Rel(m.Root, path)
			if err == nil && filepath.IsLocal(rel) && mountsHierarchy(m, controllers) {
				cgroups = append(cgroups, cgroup{m.Mountpoint, controllers, filepath.Join(m.Mountpoint, rel, name)})
				break
			}
		}
	}
	return cgroups
}

func mountsHierarchy(m *mountinfo.Info, controllers string) bool {
	if controllers == "" {
		return m.FSType == "cgroup2"
	}
	first, _, _ := strings.Cut(controllers, ",")
	return m.FSType == "cgroup" && slices.Contains(strings.Split(m.VFSOptions, ","), first)
}

// create makes the cgroup and moves a process into it.
func (c cgroup) create(pid int) error {
	c.removeOrphanedSiblings()
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return fmt.Errorf("the lab needs writable cgroups: %w", err)
	}
	if slices.Contains(strings.Split(c.Controllers, ","), "cpuset") {
		// A new v1 cpuset is empty and accepts no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(c.Dir), file))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(c.Dir, file), value, 0); err != nil {
				return err
			}
		}
	}
	return joinCgroup(c.Dir, pid)
}

func joinCgroup(dir string, pid int) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
}

// removeOrphanedSiblings tidies up after labs that nobody will call Down on,
// such as those of a crashed test. That is a courtesy, so it may fail.
func (c cgroup) removeOrphanedSiblings() {
	parent := filepath.Dir(c.Dir)
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), cgroupPrefix)
		pid, err := strconv.Atoi(suffix)
		if !ours || err != nil {
			continue
		}
		if _, err := findProcess(pid); err != nil {
			_ = removeCgroupTree(filepath.Join(parent, entry.Name()))
		}
	}
}

// remove deletes the cgroup, which stays busy for a moment after its last process has gone.
func (c cgroup) remove() error {
	deadline := time.Now().Add(killTimeout)
	for {
		err := removeCgroupTree(c.Dir)
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pollInterval)
	}
}

func removeCgroupTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroupTree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove cgroup %s: %w", dir, err)
	}
	return nil
}

// mountCgroups repeats the host's layout of hierarchies inside the lab.
func mountCgroups(cgroups []cgroup) error {
	if !slices.ContainsFunc(cgroups, func(c cgroup) bool { return c.Mountpoint == cgroupRoot }) {
		if err := mountTmpfs(cgroupRoot); err != nil {
			return err
		}
	}
	for _, c := range cgroups {
		if err := os.MkdirAll(c.Mountpoint, 0o755); err != nil {
			return err
		}
		mountHierarchy := c.mountV1
		if c.Controllers == "" {
			mountHierarchy = c.mountV2
		}
		if err := mountHierarchy(); err != nil {
			return err
		}
	}
	return nil
}

func (c cgroup) mountV1() error {
	if err := mount("cgroup", c.Mountpoint, "cgroup", 0, c.Controllers); err != nil {
		return err
	}
	// Controllers that share a hierarchy are also looked up by their own names.
	if controllers := strings.Split(c.Controllers, ","); len(controllers) > 1 {
		for _, name := range controllers {
			if err := os.Symlink(c.Mountpoint, filepath.Join(cgroupRoot, name)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

func (c cgroup) mountV2() error {
	if err := mount("cgroup2", c.Mountpoint, "cgroup2", 0, ""); err != nil {
		return err
	}
	// A v2 cgroup that holds processes cannot hand controllers to children.
	leaf := filepath.Join(c.Mountpoint, "init")
	if err := os.Mkdir(leaf, 0o755); err != nil {
		return err
	}
	return joinCgroup(leaf, os.Getpid())
}
