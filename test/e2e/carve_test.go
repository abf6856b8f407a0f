package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/lab/probe"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestContainersOnTwoGPUs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80:2"})
	c.run("every device is prepared and released", testEveryDevice)
	c.run("a container gets the driver's libraries", testDriverLibraries)
	c.run("a container allocates on its own device", testContainersAllocate)
}

func TestPodsTakeTurnsOnOneGPU(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80"})
	c.run("the whole GPU, then MIG, then the whole GPU", testModeFollowsPods)
	c.run("a running partition is untouched by its neighbours", testNeighboursComeAndGo)
}

func testEveryDevice(t *testing.T, c *cluster) {
	// The second GPU, so that a stray zero cannot pass for its number.
	devices := slices.DeleteFunc(c.devices(), func(d device) bool { return d.chip() != "gpu-1" || d.isTwin() })
	require.Len(t, devices, 26, "the whole H100 and its 25 placements")

	for _, batch := range c.batches(devices) {
		var names []string
		for _, d := range batch {
			names = append(names, d.Name)
			c.createClaimOn(d.Name, d)
			c.createPod(d.Name, d.Name)
		}
		t.Log(names)
		for _, d := range batch {
			c.requireSees(c.probe(d.Name), d)
		}
		c.requireCarved(batch...)
		journal, cdi := c.driverFiles()
		require.Len(t, journal, len(batch))
		require.Len(t, cdi, len(batch))

		c.stop(names...)
		c.requireNothingLeft()
	}
}

func testModeFollowsPods(_ *testing.T, c *cluster) {
	// Each pod is created while its predecessor holds the GPU, so the
	// handover is as quick as the cluster can make it.
	c.requireSees(c.start("first", gpuRequest()), c.device("gpu-0"))
	c.requireCarved(c.device("gpu-0"))

	c.createClaim("second", migRequest("3g.40gb"))
	c.createPod("second", "second")
	c.waitForWarning("Pod", "second", "FailedScheduling")
	c.stop("first")
	c.requireSees(c.probe("second"), c.allocated("second")...)
	c.requireCarved(c.allocated("second")...)

	c.createClaim("third", gpuRequest())
	c.createPod("third", "third")
	c.waitForWarning("Pod", "third", "FailedScheduling")
	c.stop("second")
	c.requireSees(c.probe("third"), c.device("gpu-0"))
	c.requireCarved(c.device("gpu-0"))

	c.stop("third")
	c.requireNothingLeft()
}

func testNeighboursComeAndGo(t *testing.T, c *cluster) {
	report := c.start("resident", migRequest("1g.10gb"))
	resident := c.allocated("resident")[0]
	partition := c.partitionOf(resident)
	container := c.pod("resident").Status.ContainerStatuses[0].ContainerID

	for _, profiles := range [][]string{{"4g.40gb", "2g.20gb"}, {"1g.10gb", "3g.40gb", "1g.10gb+me"}} {
		held := []device{resident}
		var names []string
		for _, profile := range profiles {
			name := strings.NewReplacer(".", "-", "+", "-").Replace(profile)
			c.requireSees(c.start(name, migRequest(profile)), c.allocated(name)...)
			names, held = append(names, name), append(held, c.allocated(name)...)
		}
		c.requireCarved(held...)
		c.stop(names...)
		require.Equal(t, []sim.Partition{partition}, c.partitions(), "same serial, so never remade")
	}

	require.Equal(t, container, c.pod("resident").Status.ContainerStatuses[0].ContainerID)
	now, err := probe.Parse(c.kubectl("exec", "resident", "--", "probe", "-once"))
	require.NoError(t, err)
	require.Equal(t, report, now)
	c.stop("resident")
	c.requireNothingLeft()
}

func testDriverLibraries(t *testing.T, c *cluster) {
	c.createClaim("both", migRequest("1g.10gb"), gpuRequest())
	c.createPod("both", "both", "mig", "gpu")

	for _, container := range []string{"mig", "gpu"} {
		report := c.probeContainer("both", container)
		for _, library := range []string{"libcuda.so", "libnvidia-ml.so"} {
			mounted := func(path string) bool { return strings.HasPrefix(filepath.Base(path), library+".") }
			require.True(t, slices.ContainsFunc(report.Mounts, mounted), "%s is not mounted:\n%s", library, report)
		}
		for _, path := range report.Mounts {
			require.NotContains(t, path, c.Node().Root(), "the driver's root shows in the container")
		}
		linked := func(link probe.Link) bool { return filepath.Base(link.Path) == "libcuda.so" }
		require.True(t, slices.ContainsFunc(report.Links, linked), "create-symlinks did not run:\n%s", report)
		require.True(t, report.LDCache, "update-ldcache did not run")
		require.Contains(t, report.Env, "NVIDIA_VISIBLE_DEVICES=void")
	}
}
