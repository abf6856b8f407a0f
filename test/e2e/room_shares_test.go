package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/test/lab"
)

// specWithShare is the spec of a pod that has a claim from a template, which this writes with `kubectl kerf claim`.
func (c *cluster) specWithShare(memory, priorityClass string) string {
	c.t.Helper()
	template := "share-" + priorityClass + "-" + strings.ToLower(memory)
	c.apply(c.plugin("claim", "--share", "--memory", memory, "--compute", "20", "--name", template).requireSuccess(c.t))
	return fmt.Sprintf(`{priorityClassName: %s, terminationGracePeriodSeconds: 1,
		resourceClaims: [{name: gpu, resourceClaimTemplateName: %s}],
		containers: [{name: probe, image: kerf.local/probe, resources: {claims: [{name: gpu}]}}]}`, priorityClass, template)
}

func (c *cluster) submitWithShare(pod, memory, priorityClass string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}`, pod, c.specWithShare(memory, priorityClass)))
}

func TestControllerMakesRoomAmongShares(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "l4:2", Controller: true})
	c.apply(`
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}`)

	c.submitWithShare("tenant", "8Gi", "normal")
	c.probe("tenant")
	c.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: mover}, spec: {replicas: 0,
		selector: {matchLabels: {app: mover}}, template: {metadata: {labels: {app: mover, kerf.dev/movable: "true"}}, spec: %s}}}`,
		c.specWithShare("6Gi", "low")))
	// While a filler is beside the tenant, the movers must go to the other GPU.
	fragment := func(c *cluster) {
		c.submitWithShare("filler", "14Gi", "normal")
		c.probe("filler")
		c.kubectl("scale", "deployment/mover", "--replicas=2")
		c.awaitRunningPods("app=mover", 2)
		c.deletePods("filler")
	}

	c.run("defrag empties a shared GPU", func(t *testing.T, c *cluster) {
		fragment(c)
		require.Contains(t, c.plugin("defrag", "--profile", "whole", "--priority", "10", "--apply").requireSuccess(t), "default/mover-")
		require.Regexp(t, `whole +\S+ +1 +1 `, c.plugin("free").requireSuccess(t))
		c.kubectl("scale", "deployment/mover", "--replicas=0")
		c.eventually(func(t *assert.CollectT) { require.NotContains(t, c.plugin("claims").stdout, "mover") })
	})

	c.run("the controller empties a shared GPU", func(t *testing.T, c *cluster) {
		fragment(c)
		c.submit(urgentPod("whole", "nvidia.com/gpu"))
		plan := c.requireFirstPlanWins("whole")
		require.Len(t, plan.Spec.Evictions, 2)
		for _, eviction := range plan.Spec.Evictions {
			require.Equal(t, v1alpha1.EvictionMove, eviction.Kind)
			require.EqualValues(t, 6<<30, eviction.Destination.Devices[0].Share[v1alpha1.CapacityMemory])
		}
		c.awaitRunningPods("app=mover", 2)
		require.Regexp(t, `(?s)\[shared whole .* 3 shares\n.*default/tenant has 8Gi and 20% compute`, c.plugin("map").requireSuccess(t))
	})

	c.run("a share preempts one share", func(t *testing.T, c *cluster) {
		c.submitWithShare("urgent", "8Gi", "urgent")
		victims := victimsOf(c.requireFirstPlanWins("urgent"))
		require.Len(t, victims, 1)
		require.Contains(t, victims[0], "mover-")
		c.awaitRunningPods("app=mover", 1)
		require.Nil(t, c.pod("tenant").DeletionTimestamp)
		require.Contains(t, c.awaitCause(explain.Full, "deployment/mover"), "6Gi and 20% compute (held whole; too little memory left)")
	})

	c.run("a drain lists the shares", func(t *testing.T, c *cluster) {
		twin := c.plansFor(t, "urgent")[0].Spec.Room.Devices[0].Device
		chip := lab.NodeName + "/" + strings.TrimSuffix(twin, v1alpha1.TwinSuffix)
		require.Regexp(t, `(?s)default/urgent has 8Gi.*evicting default/mover-.*evicting default/tenant.*evicting default/urgent`,
			c.plugin("drain", chip, "--dry-run", "--force").requireSuccess(t))
		require.Contains(t, c.plugin("cordon", chip).requireSuccess(t), "default/tenant has 8Gi")
		require.Contains(t, c.kubectl("get", "devicetaintrules", "-o", "name"), twin)
	})
}
