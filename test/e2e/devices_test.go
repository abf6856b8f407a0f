package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/lab/probe"
	"github.com/kerf-dra/kerf/test/sim"
)

var (
	chipName       = regexp.MustCompile(`^[gn]pu-\d+`)
	trailingNumber = regexp.MustCompile(`\d+$`)
	// controlNodes belong to no GPU, and every container gets them.
	controlNodes = []string{"/dev/nvidiactl", "/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}
)

// A device is a published device, read as a user would read it.
type device struct{ resourceapi.Device }

func (d device) chip() string { return chipName.FindString(d.Name) }

// profile is empty for a whole GPU.
func (d device) profile() string {
	if profile := d.Attributes["profile"].StringValue; profile != nil {
		return *profile
	}
	return ""
}

func (d device) isTwin() bool { return strings.HasSuffix(d.Name, "-shared") }

// hardwareName is the device's name, or that of the device whose twin it is.
func (d device) hardwareName() string { return strings.TrimSuffix(d.Name, "-shared") }

func (d device) multiprocessors() int {
	capacity := d.Capacity["multiprocessors"].Value
	return int(capacity.Value())
}

func (d device) is(p sim.Partition) bool {
	return p.Chip == d.chip() && p.Profile == d.profile() && strconv.Itoa(p.Start) == trailingNumber.FindString(d.hardwareName())
}

func profilesOf(devices []device) []string {
	profiles := make([]string, len(devices))
	for i, d := range devices {
		profiles[i] = d.profile()
	}
	return profiles
}

func (c *cluster) devices() []device {
	c.t.Helper()
	var devices []device
	for _, slice := range c.slices() {
		for _, d := range slice.Spec.Devices {
			devices = append(devices, device{d})
		}
	}
	return devices
}

func (c *cluster) device(name string) device {
	c.t.Helper()
	devices := c.devices()
	i := slices.IndexFunc(devices, func(d device) bool { return d.Name == name })
	require.GreaterOrEqual(c.t, i, 0, "device %s is not published", name)
	return devices[i]
}

// batches deals devices into groups that can each be held at once, going by
// the published counters.
func (c *cluster) batches(devices []device) [][]device {
	c.t.Helper()
	type counter struct{ set, name string }
	limits := map[counter]int64{}
	for _, slice := range c.slices() {
		for _, set := range slice.Spec.SharedCounters {
			for name, limit := range set.Counters {
				limits[counter{set.Name, name}] = limit.Value.Value()
			}
		}
	}
	fit := func(batch []device) bool {
		used := map[counter]int64{}
		for _, d := range batch {
			for _, consumption := range d.ConsumesCounters {
				for name, cost := range consumption.Counters {
					key := counter{consumption.CounterSet, name}
					if used[key] += cost.Value.Value(); used[key] > limits[key] {
						return false
					}
				}
			}
		}
		return true
	}
	var batches [][]device
	for _, d := range devices {
		if i := slices.IndexFunc(batches, func(batch []device) bool { return fit(append([]device{d}, batch...)) }); i >= 0 {
			batches[i] = append(batches[i], d)
		} else {
			batches = append(batches, []device{d})
		}
	}
	return batches
}

// partitionOf returns what the hardware holds for a MIG device, which must
// deliver the multiprocessors that the device advertises.
func (c *cluster) partitionOf(d device) sim.Partition {
	c.t.Helper()
	partitions := c.partitions()
	i := slices.IndexFunc(partitions, d.is)
	require.GreaterOrEqual(c.t, i, 0, "%s is not among the partitions %+v", d.Name, partitions)
	require.Equal(c.t, c.device(d.hardwareName()).multiprocessors(), partitions[i].ComputeUnits, "multiprocessors of %s", d.Name)
	return partitions[i]
}

// requireCarved asserts that the hardware holds these devices and nothing else.
func (c *cluster) requireCarved(devices ...device) {
	c.t.Helper()
	var want []sim.Partition
	for _, d := range devices {
		if d.profile() != "" {
			want = append(want, c.partitionOf(d))
			continue
		}
		mig, pending, err := c.Node().MIGMode(d.chip())
		require.NoError(c.t, err)
		require.False(c.t, mig || pending, "%s is held whole, but MIG is on", d.Name)
	}
	require.ElementsMatch(c.t, want, c.partitions())
}

// requireSees asserts that a container has the nodes of these devices and of no other.
func (c *cluster) requireSees(report probe.Report, devices ...device) {
	c.t.Helper()
	want := slices.Clone(controlNodes)
	for _, d := range devices {
		want = append(want, "/dev/nvidia"+strings.TrimPrefix(d.chip(), "gpu-"))
		if d.profile() != "" {
			want = append(want, c.partitionOf(d).DeviceNodes...)
		}
	}
	slices.Sort(want)
	require.ElementsMatch(c.t, slices.Compact(want), report.DevicePaths())

	// A name grants nothing: the numbers behind it must be the hardware's.
	for _, node := range report.Devices {
		require.Equal(c.t, "c", node.Type, node.Path)
		require.NotZero(c.t, node.Mode&0o004, "%s is not readable by every user", node.Path)
		got := fmt.Sprintf("%d:%d", node.Major, node.Minor)
		require.Equal(c.t, c.deviceNumber(node.Path), got, node.Path)
	}
}

// deviceNumber returns the major and minor of a node on the simulated host.
func (c *cluster) deviceNumber(path string) string {
	c.t.Helper()
	if strings.HasPrefix(path, "/dev/nvidia-caps/") {
		// As on real hosts, these nodes need not exist.
		devices, err := os.ReadFile(filepath.Join(c.Node().Root(), "proc/devices"))
		require.NoError(c.t, err)
		major := regexp.MustCompile(`(?m)(\d+) nvidia-caps$`).FindSubmatch(devices)
		require.NotNil(c.t, major, "no nvidia-caps in %s", devices)
		return string(major[1]) + ":" + trailingNumber.FindString(path)
	}
	var stat unix.Stat_t
	require.NoError(c.t, unix.Stat(filepath.Join(c.Node().Root(), path), &stat), path)
	return fmt.Sprintf("%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
}
