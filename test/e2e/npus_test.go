package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/lab/probe"
	"github.com/kerf-dra/kerf/test/sim"
)

const hccnConf = "/etc/hccn.conf"

// sharedNPUNodes belong to no NPU, and every container gets them.
var sharedNPUNodes = []string{"/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"}

func withNPUAttribute(name, value string) resourceapi.DeviceSelector {
	return selecting(fmt.Sprintf("device.attributes[%q].%s == %q", lab.NPUDriver, name, value))[0]
}

func withNPUMemory(atLeast string) resourceapi.DeviceSelector {
	return selecting(fmt.Sprintf("device.capacity[%q].memory.compareTo(quantity(%q)) >= 0", lab.NPUDriver, atLeast))[0]
}

func (c *cluster) uuidOf(chip string) string {
	c.t.Helper()
	uuid := c.device(chip).Attributes["uuid"].StringValue
	require.NotNil(c.t, uuid, "%s has no uuid", chip)
	return *uuid
}

// createUnprivilegedPod is createPod for a user who has no capability, and
// neither owns the host's device nodes nor is in their group.
func (c *cluster) createUnprivilegedPod(name string, requests ...string) {
	c.t.Helper()
	pod := probePod(name, name, requests...)
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].SecurityContext = &corev1.SecurityContext{
			RunAsUser: new(int64(4242)), RunAsGroup: new(int64(4242)),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	c.submit(pod)
}

// requireSeesVNPU asserts that a container has one vNPU, which is on the
// hardware as the device advertises it.
func (c *cluster) requireSeesVNPU(report probe.Report, d device) {
	c.t.Helper()
	partitions := c.partitions()
	i := slices.IndexFunc(partitions, func(p sim.Partition) bool { return slices.Contains(report.DevicePaths(), p.DeviceNodes[0]) })
	require.GreaterOrEqual(c.t, i, 0, "the container has none of %+v:\n%s", partitions, report)
	p, cores := partitions[i], d.Capacity["aiCores"].Value
	require.Equal(c.t, []any{d.chip(), d.profile(), int(cores.Value())}, []any{p.Chip, p.Profile, p.ComputeUnits}, d.Name)

	c.requireNPUContainer(report, map[string]string{p.DeviceNodes[0]: fmt.Sprintf("/dev/vdavinci%d", p.ID)})
	require.NotContains(c.t, report.Mounts, hccnConf, "a vNPU has no part in distributed jobs")
}

// requireSeesNPUs asserts that a container has these whole chips and no other.
func (c *cluster) requireSeesNPUs(report probe.Report, chips ...string) {
	c.t.Helper()
	nodes := map[string]string{}
	for _, chip := range chips {
		node := "/dev/davinci" + strings.TrimPrefix(chip, "npu-")
		nodes[node] = node
	}
	c.requireNPUContainer(report, nodes)
	require.Contains(c.t, report.Mounts, hccnConf)
}

// requireNPUContainer takes the host's device nodes by their container paths.
func (c *cluster) requireNPUContainer(report probe.Report, nodes map[string]string) {
	c.t.Helper()
	for _, node := range sharedNPUNodes {
		nodes[node] = node
	}
	require.Len(c.t, report.Devices, len(nodes), "%s", report)
	for _, node := range report.Devices {
		require.Contains(c.t, nodes, node.Path)
		require.Equal(c.t, "c "+c.deviceNumber(nodes[node.Path]), fmt.Sprintf("%s %d:%d", node.Type, node.Major, node.Minor), node.Path)
		require.EqualValues(c.t, 0o666, node.Mode, "%s must be open to every user", node.Path)
	}
	const driver = "/usr/local/Ascend/driver"
	require.Subset(c.t, report.Mounts, []string{path.Join(driver, "lib64"), path.Join(driver, "version.info"), "/usr/local/bin/npu-smi"})
	// Any other of Huawei's variables would make its runtime add chips or carve.
	require.Equal(c.t, []string{"ASCEND_VISIBLE_DEVICES=void"}, report.Env)
}
