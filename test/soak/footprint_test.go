package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// enoughToMeasure is the number of steps from which a leak stands out from warming up.
const enoughToMeasure = 10_000

// These are how much a process may grow without a leak. The test's usage depends on how
// many workers and claims it has at that moment, and a worker's on its garbage collector.
const (
	heapSlackKiB, workerSlackKiB = 1 << 10, 8 << 10
	testFileSlack                = 12
	goroutineSlack               = 20
)

// usage is what one process holds.
type usage struct{ memoryKiB, files int }

// footprint is the test's live heap, and each worker's anonymous memory, which
// includes what C and the vendor's library have allocated.
type footprint struct {
	test       usage
	goroutines int
	workers    map[int]usage
}

func (f footprint) String() string {
	return fmt.Sprintf("test %+v with %d goroutines, workers %+v", f.test, f.goroutines, f.workers)
}

func measure(w *world) footprint {
	stepping.Lock()
	defer stepping.Unlock()
	// Files first: the collector would close those that were leaked.
	f := footprint{test: usage{files: openFiles(os.Getpid())}, goroutines: runtime.NumGoroutine(), workers: map[int]usage{}}
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	f.test.memoryKiB = int(stats.HeapAlloc >> 10)
	for _, pid := range workers(w) {
		// A spare worker may end at any moment.
		if u := (usage{files: openFiles(pid), memoryKiB: status(pid, "RssAnon")}); u.memoryKiB > 0 {
			f.workers[pid] = u
		}
	}
	return f
}

func requireFlatTest(t *testing.T, before, after footprint) {
	assert.LessOrEqual(t, after.test.memoryKiB, before.test.memoryKiB+heapSlackKiB, "KiB of heap")
	assert.LessOrEqual(t, after.test.files, before.test.files+testFileSlack, "file descriptors")
	assert.LessOrEqual(t, after.goroutines, before.goroutines+goroutineSlack, "goroutines")
}

func requireFlatWorkers(t *testing.T, before, after footprint) {
	compared := 0
	for pid, late := range after.workers {
		if early, ok := before.workers[pid]; ok {
			compared++
			assert.LessOrEqual(t, late.memoryKiB, early.memoryKiB+workerSlackKiB, "KiB of memory in a worker")
			assert.LessOrEqual(t, late.files, early.files, "file descriptors in a worker")
		}
	}
	require.NotZero(t, compared, "workers that lived long enough to be compared")
}

// workers returns the test's children that serve a world.
func workers(w *world) (pids []int) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(w.t, err)
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if status(pid, "PPid") != os.Getpid() {
			continue
		}
		if arguments, _ := os.ReadFile(dir + "/cmdline"); strings.Contains(string(arguments), w.Host.PluginDir) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// status returns a number from /proc/<pid>/status, or 0 if the process has gone.
func status(pid int, field string) (value int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func openFiles(pid int) int {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return len(entries)
}
