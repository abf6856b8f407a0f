// Package holders finds the processes that have a chip open.
package holders

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// workerCommand starts the command line of each of Kerf's workers.
const workerCommand = "/proc/self/exe\x00worker\x00"

// Process is a process that has a chip open.
type Process struct {
	PID int
	// Name is the kernel's, which has at most 15 characters.
	Name string
}

// String quotes the name, since a process can choose any.
func (p Process) String() string { return fmt.Sprintf("%q (pid %d)", p.Name, p.PID) }

// Find lists the host's processes that have one of the device nodes open, by id.
// It leaves out Kerf's workers and the daemons, which may be nil. It also passes
// over processes that end meanwhile, or that it may not look into.
func Find(host device.Host, nodes, daemons *regexp.Regexp) []Process {
	// A pod's own procfs may show only the pod, so the host's comes first.
	if found := findIn(filepath.Join(host.Root, "proc"), nodes, daemons); len(found) > 0 {
		return found
	}
	return findIn(host.Proc, nodes, daemons)
}

func findIn(proc string, nodes, daemons *regexp.Regexp) (found []Process) {
	entries, _ := durable.Names(proc)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry)
		dir := filepath.Join(proc, entry)
		if err != nil || !hasOpen(dir, nodes) {
			continue
		}
		command, _ := os.ReadFile(filepath.Join(dir, "cmdline"))
		comm, _ := os.ReadFile(filepath.Join(dir, "comm"))
		name := strings.TrimSpace(string(comm))
		if strings.HasPrefix(string(command), workerCommand) || daemons != nil && daemons.MatchString(name) {
			continue
		}
		found = append(found, Process{PID: pid, Name: name})
	}
	slices.SortFunc(found, func(a, b Process) int { return cmp.Compare(a.PID, b.PID) })
	return found
}

func hasOpen(processDir string, nodes *regexp.Regexp) bool {
	fds, _ := durable.Names(filepath.Join(processDir, "fd"))
	return slices.ContainsFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(filepath.Join(processDir, "fd", fd))
		return nodes.MatchString(target)
	})
}

// Named returns the processes whose names match. A nil pattern matches none.
func Named(processes []Process, names *regexp.Regexp) []Process {
	return slices.DeleteFunc(slices.Clone(processes), func(p Process) bool { return names == nil || !names.MatchString(p.Name) })
}

// List names the first few processes, for a message.
func List(processes []Process) string { return list(processes, Process.String) }

// ListPIDs is List without the names, for a message that tenants can read.
func ListPIDs(processes []Process) string {
	return list(processes, func(p Process) string { return fmt.Sprint("pid ", p.PID) })
}

func list(processes []Process, describe func(Process) string) string {
	const most = 5
	var names []string
	for _, p := range processes[:min(len(processes), most)] {
		names = append(names, describe(p))
	}
	if len(processes) > most {
		names = append(names, fmt.Sprintf("and %d more", len(processes)-most))
	}
	return strings.Join(names, ", ")
}
