package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/test/lab"
)

func TestClaims(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80:2"})

	c.run("several devices, over two GPUs", func(t *testing.T, c *cluster) {
		report := c.start("several", request("mig", lab.MIGClass, 3, withProfile("3g.40gb")...))
		devices := c.allocated("several")
		require.Len(t, devices, 3)
		c.requireSees(report, devices...)
		c.requireCarved(devices...)
		c.stop("several")
		c.requireNothingLeft()
	})

	c.run("several requests, one for each container", func(t *testing.T, c *cluster) {
		c.createClaim("mixed",
			request("whole", lab.GPUClass, 1),
			request("small", lab.MIGClass, 1, withProfile("1g.10gb")...),
			request("large", lab.MIGClass, 1, withProfile("4g.40gb")...))
		containers := []string{"whole", "small", "large"}
		c.createPod("mixed", "mixed", containers...)
		for i, container := range containers {
			c.requireSees(c.probeContainer("mixed", container), c.allocated("mixed")[i])
		}
		require.Equal(t, []string{"", "1g.10gb", "4g.40gb"}, profilesOf(c.allocated("mixed")))
		c.requireCarved(c.allocated("mixed")...)
		c.stop("mixed")
		c.requireNothingLeft()
	})

	c.run("firstAvailable", func(t *testing.T, c *cluster) {
		// A GPU has room for one 4g, so the third pod must fall back.
		either := resourceapi.DeviceRequest{Name: "mig", FirstAvailable: []resourceapi.DeviceSubRequest{
			{Name: "preferred", DeviceClassName: lab.MIGClass, Selectors: withProfile("4g.40gb")},
			{Name: "fallback", DeviceClassName: lab.MIGClass, Selectors: withProfile("2g.20gb")},
		}}
		names := []string{"first", "second", "third"}
		var held []device
		for _, name := range names {
			c.createClaim(name, either)
			// The container names the request, and the allocation its subrequest.
			c.createPod(name, name, either.Name)
			c.requireSees(c.probe(name), c.allocated(name)...)
			held = append(held, c.allocated(name)...)
		}
		require.Equal(t, []string{"4g.40gb", "4g.40gb", "2g.20gb"}, profilesOf(held))
		c.requireCarved(held...)
		c.stop(names...)
		c.requireNothingLeft()
	})

	c.run("one claim shared by several pods", func(t *testing.T, c *cluster) {
		c.createClaim("shared", migRequest("2g.20gb"))
		c.createPod("a", "shared")
		c.createPod("b", "shared")
		c.requireSees(c.probe("a"), c.allocated("shared")...)
		c.requireSees(c.probe("b"), c.allocated("shared")...)
		c.requireCarved(c.allocated("shared")...)
		before := c.partitions()

		c.deletePods("a")
		c.createPod("latecomer", "shared")
		c.requireSees(c.probe("latecomer"), c.allocated("shared")...)
		c.deletePods("b")
		require.Equal(t, before, c.partitions())

		c.deletePods("latecomer")
		c.requireNothingLeft()
		c.deleteClaims("shared")
	})

	c.run("at least 19Gi gets the smallest partition that has it", func(t *testing.T, c *cluster) {
		enough := selecting(`device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("19Gi")) >= 0`)
		c.requireSees(c.start("memory", request("mig", lab.MIGClass, 1, enough...)), c.allocated("memory")...)
		require.Equal(t, []string{"1g.20gb"}, profilesOf(c.allocated("memory")))
		c.stop("memory")
		c.requireNothingLeft()
	})
}
