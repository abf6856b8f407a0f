package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGPUsOnDriver535(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:2:driver=535")
	options.DriverConfig = configWithRules(t, `
- {match: {chips: [gpu-1]}, migMode: "on"}`)
	c := startCluster(t, options)
	awaitDevices := func(c *cluster, chip string, count int) {
		c.eventually(func(t *assert.CollectT) {
			require.Len(t, slices.DeleteFunc(c.publishedDevices(t), func(d device) bool { return d.chip() != chip }), count)
		})
	}

	c.run("partitions appear once MIG has been on", func(t *testing.T, c *cluster) {
		awaitDevices(c, "gpu-1", 25)
		awaitDevices(c, "gpu-0", 2)
		require.Regexp(t, `warn +nvidia mode switch +gpu-0: This GPU has MIG.*driver 550`, c.kerf("doctor").stdout)

		require.NoError(t, c.Node().SetMIGMode("gpu-0", true))
		awaitDevices(c, "gpu-0", 27)
		c.awaitChipsWithTaints()
	})

	c.run("doctor names a monitoring agent and a fabric that is down", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Node().SetMIGMode("gpu-0", false))
		c.fault("monitor", "gpu-1").requireSuccess(t)
		c.fault("fabric", "gpu-0", "down").requireSuccess(t)
		report := c.kerf("doctor").stdout
		require.Regexp(t, `warn +nvidia mode switch +the monitoring agent "dcgm-exporter"`, report)
		require.Regexp(t, `FAIL .*gpu-0.*NVLink fabric.*nvidia-fabricmanager`, report)

		c.fault("clear").requireSuccess(t)
		c.fault("xid", "gpu-1", "94", "--instance", "3").requireFailure(t, "no GPU instance has id 3")
		require.NotRegexp(t, "dcgm|fabric", c.kerf("doctor").stdout)
	})
}
