package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/lab/probe"
)

func TestPodsWrittenForHAMiShareAnL4(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "l4:driver=615", Controller: true})
	const holds4Gi = "args: [-allocate, 4Gi]"
	// Each tenant has a namespace of its own. The L4 has 23034 MiB and 58 multiprocessors.
	tenants := []struct {
		foreignPod
		mib, multiprocessors int64
	}{
		{foreignPod{namespace: "a", limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 6144, nvidia.com/gpucores: 20"}, 6144, 10},
		{foreignPod{namespace: "b", limits: "nvidia.com/gpumem: 5000", spec: "schedulerName: hami-scheduler"}, 5000, 58},
		{foreignPod{namespace: "c", limits: "nvidia.com/gpumem-percentage: 25, nvidia.com/gpucores: 50"}, 5758, 28},
		{foreignPod{namespace: "d", limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 5000", annotations: "nvidia.com/use-gputype: 'T4,L4'",
			spec: "initContainers: [" + containerWith("first", "nvidia.com/gpumem: 2000", "args: [-allocate, 1Gi, -once]") + "]"}, 5000, 58},
	}
	fifth := foreignPod{namespace: "e", limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 4500", container: holds4Gi}
	everywhere := func(kinds string) string { return c.kubectl("get", kinds, "--all-namespaces", "--output=name") }
	awaitReady := func(namespace string) {
		c.kubectl("wait", "--namespace", namespace, "--timeout", patience.String(), "--for=condition=Ready", "pod/tenant")
	}
	c.createNamespace(fifth.namespace, "")
	c.awaitOutcome(fifth, "gpu-1x-4500mi-0c")

	for _, tenant := range tenants {
		c.createNamespace(tenant.namespace, "")
		tenant.container = holds4Gi
		c.apply(tenant.manifest("tenant"))
	}
	for _, tenant := range tenants {
		awaitReady(tenant.namespace)
		var holding probe.Allocation
		c.eventually(func(t *assert.CollectT) {
			report, err := probe.Parse(c.kubectl("logs", "--namespace", tenant.namespace, "tenant", "--container=main"))
			require.NoError(t, err)
			holding = *report.CUDA
		})
		require.True(t, holding.Granted(), "%+v", holding)
		assert.EqualValues(t, tenant.mib, holding.TotalMiB, tenant.namespace)
		assert.EqualValues(t, tenant.multiprocessors, holding.Multiprocessors, tenant.namespace)
	}
	require.Len(t, strings.Fields(everywhere("resourceclaimtemplates")), len(tenants), "the dry runs have made none")

	for _, tenant := range tenants {
		allocate := func(mib int64) result {
			return c.inLab(c.Kubectl(t.Context(), "exec", "--namespace", tenant.namespace, "tenant", "--container=main", "--",
				"probe", "-once", "-allocate", fmt.Sprint(mib, "Mi")))
		}
		// Each of the two processes has a context of 256 MiB.
		rest := tenant.mib - 4096 - 2*256
		allocate(rest).requireSuccess(t)
		assert.Contains(t, allocate(rest+2).stdout, "CUDA_ERROR_OUT_OF_MEMORY", tenant.namespace)
	}

	c.apply(fifth.manifest("tenant"))
	require.Contains(t, c.awaitCause(explain.Full, "--namespace", fifth.namespace, "tenant"), "too little memory left")
	c.kubectl("delete", "--namespace", tenants[0].namespace, "pod/tenant")
	awaitReady(fifth.namespace)

	c.kubectl("delete", "pods", "--all-namespaces", "--field-selector=metadata.name=tenant")
	c.eventually(func(t *assert.CollectT) { require.Empty(t, everywhere("resourceclaims,resourceclaimtemplates")) })
	c.requireNothingLeft()
}
