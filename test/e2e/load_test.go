package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// testNodeReportsLoad needs the pod "mig" on a partition, and a free H100.
func testNodeReportsLoad(t *testing.T, c *cluster, partition sim.Partition) {
	for _, name := range []string{"working", "resting"} {
		c.createClaim(name, tenantRequest("gpu", "1Gi"))
		c.createPod(name, name)
	}
	c.probe("working")
	c.probe("resting")
	require.NoError(t, c.SetPodLoad(t.Context(), namespace, "working", sim.Load{Utilization: 30, MemoryMiB: 100}))
	require.NoError(t, c.Node().SetPartitionLoad(partition, sim.Load{Utilization: 40, MemoryMiB: 512}))
	require.NoError(t, c.Node().SetLoad("npu-0", sim.Load{Watts: 250}))

	driver := c.driverPod().Name
	c.eventually(func(t *assert.CollectT) {
		text, err := c.Client().CoreV1().Pods(lab.Namespace).ProxyGet("http", driver, "8080", v1alpha1.NodeLoadPath, nil).DoRaw(c.t.Context())
		require.NoError(t, err)
		var report v1alpha1.NodeLoad
		require.NoError(t, json.Unmarshal(text, &report))
		var holders []string
		for _, chip := range report.Chips {
			for _, dev := range chip.Devices {
				if dev.UtilizationPercent != nil && dev.MemoryUsedBytes != nil {
					holders = append(holders,
						fmt.Sprintf("%s %d%% %dMiB idle=%t", dev.Pods, *dev.UtilizationPercent, *dev.MemoryUsedBytes>>20, dev.IdleSince != nil))
				}
			}
		}
		want := []string{"[mig] 40% 512MiB idle=false", "[working] 30% 100MiB idle=false", "[resting] 0% 0MiB idle=true"}
		require.ElementsMatch(t, want, holders)
	})
	c.awaitMetric(`kerf_chip_power_watts{chip="npu-0",driver="npu.huawei.com"} 250`)
	require.NoError(t, c.SetPodLoad(t.Context(), namespace, "working", sim.Load{}))
	c.stop("working", "resting")
}
