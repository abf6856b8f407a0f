package e2e

import (
	"net"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/lab"
)

const secondNode = "kerf-lab-2"

// on returns the same cluster, with helpers that act on the named node.
func (c *cluster) on(node string) *cluster {
	c.t.Helper()
	l, err := c.On(node)
	require.NoError(c.t, err)
	return &cluster{l, c.t}
}

// carved lists the profiles of the node's partitions.
func (c *cluster) carved() (profiles []string) {
	c.t.Helper()
	for _, p := range c.partitions() {
		profiles = append(profiles, p.Profile)
	}
	return profiles
}

// poolsWithTaints names the pools that have a tainted device.
func (c *cluster) poolsWithTaints(t require.TestingT) map[string]bool {
	list, err := c.Client().ResourceV1().ResourceSlices().List(c.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	pools := map[string]bool{}
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			if len(d.Taints) > 0 {
				pools[slice.Spec.Pool.Name] = true
			}
		}
	}
	return pools
}

// Not parallel, so that no other lab changes the host meanwhile.
func TestLabOfTwoNodes(t *testing.T) {
	before := readHostState(t)
	cli := newLabCLI(t)
	cli.run("up", "--hardware", "l4", "--hardware", "h101").requireFailure(t, "node "+secondNode)
	require.NoDirExists(t, cli.dir)

	cli.run("up", "--hardware", "h100-80", "--hardware", "a100-40:2").requireSuccess(t)
	cli.run("partitions", "--node", "kerf-lab-3").requireFailure(t, "choose from kerf-lab, "+secondNode)
	cli.run("down", "--node", secondNode).requireFailure(t, "ends every node")
	l, err := lab.Open(cli.dir)
	require.NoError(t, err)
	first := &cluster{l, t}
	second := first.on(secondNode)
	require.ErrorContains(t, second.Start(t.Context(), lab.Scheduler), "runs on kerf-lab,")

	// Each profile exists on one of the two models.
	require.Subset(t, first.start("on-first", migRequest("3g.40gb")).DevicePaths(), first.partitions()[0].DeviceNodes)
	require.Subset(t, second.start("on-second", migRequest("1g.5gb")).DevicePaths(), second.partitions()[0].DeviceNodes)
	require.Equal(t, []string{"3g.40gb"}, first.carved())
	require.Equal(t, []string{"1g.5gb"}, second.carved())
	require.Contains(t, cli.run("partitions", "--node", secondNode).requireSuccess(t), "1g.5gb")
	require.Contains(t, cli.run("--node", secondNode, "kubectl", "get", "nodes").requireSuccess(t), secondNode)
	_, err = first.Dial(t.Context(), "tcp", net.JoinHostPort(second.pod("on-second").Status.PodIP, "80"))
	require.ErrorIs(t, err, syscall.ECONNREFUSED, "the pod answers, though it has no open port")
	firstPartitions, firstContainers := first.partitions(), first.pod("on-first").Status.ContainerStatuses

	cli.run("fault", "--node", secondNode, "lost", "gpu-0").requireSuccess(t)
	first.eventually(func(t *assert.CollectT) {
		require.Equal(t, map[string]bool{secondNode: true}, first.poolsWithTaints(t))
	})
	cli.run("fault", "--node", secondNode, "clear").requireSuccess(t)

	cli.run("reboot", "--node", secondNode).requireSuccess(t)
	second.waitForWarning("Node", secondNode, "Rebooted")
	second.start("after-reboot", migRequest("1g.5gb"))
	require.Equal(t, firstPartitions, first.partitions())
	require.Equal(t, firstContainers, first.pod("on-first").Status.ContainerStatuses)
	require.NoError(t, first.Running(t.Context(), lab.Driver))

	cli.run("reboot").requireSuccess(t)
	second.kubectl("exec", "after-reboot", "--", "probe", "-once")
	require.Equal(t, before, readHostState(t), "while the lab is up")

	// The second node ends with the first.
	secondCLI := labCLI{t, filepath.Join(cli.dir, secondNode)}
	footprints := []footprint{cli.footprint(), secondCLI.footprint()}
	require.NoError(t, syscall.Kill(footprints[0].Init.PID, syscall.SIGKILL))
	first.eventually(func(t *assert.CollectT) {
		_, err := first.On(secondNode)
		require.ErrorIs(t, err, lab.ErrNotUp)
	})
	cli.run("down").requireSuccess(t)
	for _, f := range footprints {
		f.requireGone(t)
	}
	require.NoDirExists(t, cli.dir)
	require.Equal(t, before, readHostState(t))
}
