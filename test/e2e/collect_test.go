package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestCollectionOfAbandonedClaims(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80,910b3:2"))

	c.run("not while the kubelet lists a claim that the API server has lost", func(_ *testing.T, c *cluster) {
		r := c.startResidents("unclaimed-mig", "unclaimed-vnpu")
		for _, claim := range r.pods {
			c.kubectl("patch", "resourceclaim", claim, "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`)
		}
		c.deleteClaims(r.pods...)
		c.requireOutlastsGrace(r.partitions)
		c.deletePods(r.pods...)
		c.requireNothingLeft()
	})

	// These stay throughout. The kubelet does not list the init containers' claims.
	initializing := []string{"init-mig", "init-vnpu"}
	c.startInitContainers(initializing...)
	keepers := c.startResidents("idle-mig", "idle-vnpu")
	require.Len(t, keepers.partitions, 4)

	// A kubelet that remembers a claim releases it in the end. With this
	// checkpoint it knows only the keepers', so no Unprepare ever comes.
	checkpointFile := c.Path(lab.KubeletDir + "/dra_manager_state")
	checkpoint, err := os.ReadFile(checkpointFile)
	require.NoError(t, err)
	abandon := func(c *cluster, r residents) {
		c.forceDeleteResidents(r.pods...)
		c.deleteClaims(r.pods...)
	}
	startForgetfulKubelet := func(c *cluster) {
		require.NoError(c.t, os.WriteFile(checkpointFile, checkpoint, 0o600))
		c.startComponent(lab.Kubelet)
	}
	requireCollected := func(c *cluster, r residents) {
		for _, claim := range r.pods {
			c.waitForWarning("ResourceClaim", claim, "ClaimCollected")
		}
		c.eventually(func(t *assert.CollectT) {
			journal, cdi := c.driverFiles()
			require.Len(t, journal, len(keepers.partitions))
			require.Len(t, cdi, len(keepers.partitions))
		})
		c.requireResidentsUntouched(keepers)
	}

	c.run("deleted while Kerf was down", func(_ *testing.T, c *cluster) {
		r := c.startResidents("first-mig", "first-vnpu")
		c.killComponent(lab.Driver)
		abandon(c, r)
		c.killComponent(lab.Kubelet)
		startForgetfulKubelet(c)
		c.startComponent(lab.Driver)
		requireCollected(c, r)
	})

	c.run("deleted while the kubelet was down", func(_ *testing.T, c *cluster) {
		r := c.startResidents("second-mig", "second-vnpu")
		c.killComponent(lab.Kubelet)
		abandon(c, r)
		c.requireOutlastsGrace(r.partitions)
		startForgetfulKubelet(c)
		requireCollected(c, r)
	})

	c.run("not while the API server is away", func(t *testing.T, c *cluster) {
		r := c.startResidents("third-mig", "third-vnpu")
		c.killComponent(lab.Kubelet)
		abandon(c, r)
		c.killComponent(lab.APIServer)
		require.NoError(t, os.WriteFile(checkpointFile, checkpoint, 0o600))
		before, err := c.Log(lab.Driver)
		require.NoError(t, err)
		started := make(chan error, 1)
		go func() { started <- c.Start(t.Context(), lab.Kubelet) }()
		c.eventually(func(t *assert.CollectT) {
			log, err := c.Log(lab.Driver)
			require.NoError(t, err)
			require.Contains(t, log[len(before):], "Cannot collect claims")
		})
		c.requireOutlastsGrace(r.partitions)

		c.startComponent(lab.APIServer)
		require.NoError(t, <-started)
		requireCollected(c, r)
	})

	c.run("the others are released by the kubelet", func(t *testing.T, c *cluster) {
		c.deletePods(append(initializing, keepers.pods...)...)
		c.requireNothingLeft()
		require.Len(t, c.warningsOfReason(t, "ClaimCollected"), 6)
	})
}

// startInitContainers runs pods whose claim only an endless init container uses.
func (c *cluster) startInitContainers(pods ...string) {
	c.t.Helper()
	for _, name := range pods {
		c.createClaim(name, residentRequest(name))
		pod := probePod(name, name)
		pod.Spec.InitContainers = pod.Spec.Containers
		pod.Spec.Containers = []corev1.Container{{Name: "main", Image: lab.ProbeImage}}
		c.submit(pod)
	}
	c.eventually(func(t *assert.CollectT) {
		for _, name := range pods {
			pod, err := c.Client().CoreV1().Pods(namespace).Get(c.t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			require.NotEmpty(t, pod.Status.InitContainerStatuses)
			require.NotNil(t, pod.Status.InitContainerStatuses[0].State.Running)
		}
	})
}

// requireOutlastsGrace gives Kerf ample time to collect what it must not.
func (c *cluster) requireOutlastsGrace(partitions []sim.Partition) {
	c.t.Helper()
	time.Sleep(briskGrace + 4*briskInterval)
	require.Equal(c.t, partitions, c.partitions())
	require.NoError(c.t, c.Running(c.t.Context(), lab.Driver))
}
