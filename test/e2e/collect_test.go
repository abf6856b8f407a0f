package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/harness"
	"github.com/kerf-dra/kerf/test/lab"
)

// collectionGrace must outlast a kubelet's first seconds, in which it lists no pods. A
// claim that the API server has lost looks abandoned for that long.
const collectionGrace = 10 * time.Second

func TestCollectionOfAbandonedClaims(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80,910b3:2")
	options.DriverEnv = append(options.DriverEnv, "KERF_GRACE_PERIOD="+collectionGrace.String())
	c := startCluster(t, options)

	// These pods must keep their devices throughout, while the claims of others are
	// collected. The kubelet does not list the init containers' claims, and the API
	// server has lost the unclaimed pods' claims.
	initializing, unclaimed := []string{"init-mig", "init-vnpu"}, []string{"unclaimed-mig", "unclaimed-vnpu"}
	c.startInitContainers(initializing...)
	keepers := c.startResidents(append([]string{"idle-mig", "idle-vnpu"}, unclaimed...)...)
	require.Len(t, keepers.partitions, 6)
	for i, driver := range []string{lab.GPUDriver, lab.NPUDriver} {
		claim, held := unclaimed[i], c.allocated(unclaimed[i])[0].Name
		c.kubectl("patch", "resourceclaim", claim, "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`)
		c.deleteClaims(claim)
		// Without another claim on the device, the scheduler would give it to the next pod.
		_, err := harness.Allocate(t.Context(), c.Client(), driver, held)
		require.NoError(t, err)
	}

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
		// Taints are not compared: Kerf rightly withholds the unclaimed pods' devices once
		// it has noticed that their claims are gone.
		c.eventually(func(t *assert.CollectT) { require.Equal(t, keepers.partitions, c.partitions()) })
		require.Equal(c.t, keepers.containers, c.residentContainers(keepers.pods))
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

	c.run("deleted while the kubelet was down", func(t *testing.T, c *cluster) {
		r := c.startResidents("second-mig", "second-vnpu")
		logged := c.driverLog(t)
		c.killComponent(lab.Kubelet)
		abandon(c, r)
		c.eventually(func(t *assert.CollectT) {
			require.Contains(t, strings.TrimPrefix(c.driverLog(t), logged), "Cannot ask the kubelet")
		})
		c.awaitSyncRounds(int(collectionGrace/briskInterval) + 4)
		require.Equal(t, r.partitions, c.partitions(), "nothing is collected while the kubelet is away")
		startForgetfulKubelet(c)
		requireCollected(c, r)
	})

	c.run("the others are released by the kubelet", func(t *testing.T, c *cluster) {
		c.deletePods(append(initializing, keepers.pods...)...)
		c.requireNothingLeft()
		c.awaitChipsWithTaints()
		require.Len(t, c.warningsOfReason(t, "ClaimCollected"), 4)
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
