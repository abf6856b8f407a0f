package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestConfigurationAppliesLive(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80,910b3"))
	pod := c.driverPod().UID
	awaitProfiles := func(c *cluster, chip string, want ...string) {
		c.t.Helper()
		c.eventually(func(t *assert.CollectT) {
			on := slices.DeleteFunc(c.publishedDevices(t), func(d device) bool { return d.chip() != chip })
			require.Equal(t, want, slices.Compact(slices.Sorted(slices.Values(profilesOf(on)))))
		})
	}

	c.run("a twin shrinks only after its last share", testTwinShrinksAfterItsLastShare)

	c.run("a profile is disallowed while a pod holds it", func(t *testing.T, c *cluster) {
		c.start("holder", migRequest("4g.40gb"))
		held := c.allocated("holder")[0]
		c.configure(`{match: {models: ["*H100*"]}, profiles: [1g.10gb, 7g.80gb]}`)
		c.awaitChipsWithTaints("gpu-0 retiring")
		c.awaitSyncRounds(8) // a device that no claim has is retired in four
		require.Equal(t, held.ConsumesCounters, c.device(held.Name).ConsumesCounters)

		c.requireSees(c.start("beside", request("mig", lab.MIGClass, 3, withProfile("1g.10gb")...)), c.allocated("beside")...)
		for pod, profile := range map[string]string{"on-top": "1g.10gb", "over-all": "7g.80gb"} {
			c.createClaim(pod, migRequest(profile))
			c.createPod(pod, pod)
			require.Contains(t, c.waitForWarning("Pod", pod, "FailedScheduling"), "cannot allocate all claims")
		}
		c.stop("over-all", "holder")
		awaitProfiles(c, "gpu-0", "", "1g.10gb", "7g.80gb")
		c.awaitChipsWithTaints()
		c.requireSees(c.probe("on-top"), c.allocated("on-top")...)
		c.stop("beside", "on-top")
		c.requireNothingLeft()
	})

	c.run("a bad edit keeps the last good configuration", func(t *testing.T, c *cluster) {
		c.awaitMetric("kerf_config_valid 1")
		c.configure(`{profils: [1g.10gb]}`)
		require.Contains(t, c.waitForWarning("Node", lab.NodeName, "InvalidConfig"), "rules[0].profils")
		c.awaitMetric("kerf_config_valid 0")
		c.killComponent(lab.Driver)
		c.startComponent(lab.Driver)
		c.awaitMetric("kerf_config_valid 0")
		c.awaitChipsWithTaints()
		awaitProfiles(c, "gpu-0", "", "1g.10gb", "7g.80gb")

		c.configure(`{match: {chips: [gpu-0]}, profiles: [1g.11gb]}`)
		require.Contains(t, c.waitForWarning("Node", lab.NodeName, "CardProblem"), `profile "1g.11gb"`)
		c.awaitMetric("kerf_config_valid 0")
		awaitProfiles(c, "gpu-0", "", "1g.10gb", "7g.80gb")
	})

	c.run("relabelling", func(_ *testing.T, c *cluster) {
		c.configure(`{match: {chips: [gpu-*]}, profiles: [3g.40gb]}, {match: {nodeLabels: {npus: spare}, chips: [npu-*]}, ignore: true}`)
		awaitProfiles(c, "gpu-0", "", "3g.40gb")
		c.awaitMetric("kerf_config_valid 1")
		c.kubectl("label", "node", lab.NodeName, "npus=spare")
		awaitProfiles(c, "npu-0")
		c.kubectl("label", "node", lab.NodeName, "npus-")
		awaitProfiles(c, "npu-0", "", "vir05_1c_16g", "vir10_3c_32g")
	})

	c.run("static mode", func(t *testing.T, c *cluster) {
		var made []sim.Partition
		for _, p := range []sim.Partition{{Chip: "gpu-0", Profile: "1g.10gb", Start: 2}, {Chip: "npu-0", Profile: "vir05_1c_16g", Start: -1}} {
			p, err := c.Node().Carve(p.Chip, p.Profile, p.Start)
			require.NoError(t, err)
			made = append(made, p)
		}
		c.configure(`{mode: static}`)
		awaitProfiles(c, "gpu-0", "1g.10gb")
		awaitProfiles(c, "npu-0", "vir05_1c_16g")
		c.awaitChipsWithTaints()
		require.NotContains(t, strings.ToLower(c.kubectl("get", "resourceslices", "-o", "json")), "counters")
		c.startResidents("mig", "vnpu")
		c.stop("mig", "vnpu")
		require.Equal(t, made, c.partitions())
	})
	require.Equal(t, pod, c.driverPod().UID)
}

// The label and its values are those of NVIDIA's k8s-driver-manager.
func TestGPUOperatorUpgradesTheDriver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80"))
	chart, err := lab.ChartDir()
	require.NoError(t, err)
	label := func(value string) {
		c.kubectl("label", "node", lab.NodeName, "--overwrite", "nvidia.com/gpu.deploy.operator-validator="+value)
	}
	label("true")
	c.upgrade("--values", chart+"/values-gpu-operator.yaml", "--set-literal", "nvidia.driverRoot="+c.Node().Root())
	c.startResidents("old-mig")
	require.ErrorIs(t, c.Node().UnloadDriver("nvidia"), sim.ErrAttached)

	label("paused-for-driver-upgrade")
	c.awaitChipsWithTaints("gpu-0 unavailable")
	c.stop("old-mig")
	c.eventually(func(t *assert.CollectT) { require.NoError(t, c.Node().UnloadDriver("nvidia")) })
	// The manager restores the label before the new driver is installed.
	label("true")
	require.NoError(t, c.Node().LoadDriver("nvidia", "590.44.01"))
	c.awaitChipsWithTaints()
	c.eventually(func(t *assert.CollectT) {
		require.Equal(t, "590.44.1", *c.device("gpu-0").Attributes["driverVersion"].VersionValue)
	})
	c.startResidents("new-mig")
	c.stop("new-mig")
	c.requireNothingLeft()
}
