package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

// tenantRequest asks for a share of a "gpu" or a "mig". Without memory it names no capacity.
func tenantRequest(kind, memory string) resourceapi.DeviceRequest {
	share := request("share", "shared."+kind+".nvidia.com", 1)
	if memory != "" {
		amounts := map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse(memory)}
		share.Exactly.Capacity = &resourceapi.CapacityRequirements{Requests: amounts}
	}
	return share
}

// submitTenant creates a pod that holds memory on a claim of its own. It ends if its limits' daemon does.
func (c *cluster) submitTenant(name string, share resourceapi.DeviceRequest) {
	c.t.Helper()
	c.createClaim(name, share)
	pod := probePod(name, name)
	pod.Spec.Containers[0].Args = []string{"-allocate", "1Gi"}
	c.submit(pod)
}

// awaitShares returns what a claim's status says of each of its shares, in the order of its requests.
func (c *cluster) awaitShares(claimName string) (shares []v1alpha1.ShareStatus) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		claim, err := c.Client().ResourceV1().ResourceClaims(namespace).Get(c.t.Context(), claimName, metav1.GetOptions{})
		require.NoError(t, err)
		require.NotNil(t, claim.Status.Allocation)
		require.Len(t, claim.Status.Devices, len(claim.Status.Allocation.Devices.Results))
		shares = nil
		for i, entry := range claim.Status.Devices {
			require.EqualValues(t, claim.Status.Allocation.Devices.Results[i].ShareID, entry.ShareID)
			require.NotNil(t, entry.Data)
			var identity v1alpha1.Identity
			require.NoError(t, json.Unmarshal(entry.Data.Raw, &identity))
			require.NotNil(t, identity.Share)
			shares = append(shares, *identity.Share)
		}
	})
	return shares
}

func TestPartitionBesideASharedPartition(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80")
	options.DriverConfig = configWithRules(t, "- shares: {profiles: [4g.40gb]}")
	c := startCluster(t, options)
	hard, twin := c.device("gpu-0-mig-3g40gb-9-4"), c.device("gpu-0-mig-4g40gb-5-0-shared")
	var r residents

	c.run("a 3g and three tenants of a 4g", func(t *testing.T, c *cluster) {
		c.createClaim("hard", migRequest("3g.40gb"))
		c.createPod("hard", "hard")
		for _, name := range []string{"a", "b", "c"} {
			c.submitTenant(name, tenantRequest("mig", "12G"))
		}
		r = c.awaitResidents("hard", "a", "b", "c")
		c.requireCarved(hard, twin)
		for _, name := range r.pods[1:] {
			require.Equal(t, twin.Name, c.allocated(name)[0].Name)
			share := c.awaitShares(name)[0]
			require.EqualValues(t, 11445<<20, share.MemoryBytes, "12G, rounded up to whole MiB")
			require.Equal(t, v1alpha1.MechanismMPS, share.Enforcement)
			require.True(t, c.probe(name).CUDA.Granted())
			require.Less(t, c.probe(name).CUDA.FreeMiB<<20, share.MemoryBytes, "the memory that CUDA offers")
		}
		c.awaitMetric(fmt.Sprintf(`kerf_twin_allocated_ratio{capacity="shares",chip="gpu-0",device=%q,driver=%q,profile="4g.40gb"} 0.3`,
			twin.Name, gpuDriver))
	})

	c.run("a kill, a lost journal and a rolling update", func(t *testing.T, c *cluster) {
		c.killComponent(lab.Driver)
		for _, file := range c.journals() {
			require.NoError(t, os.Remove(file))
		}
		c.startComponent(lab.Driver)
		c.kubectl("rollout", "restart", "--namespace", lab.Namespace, "daemonset/"+lab.Release)
		c.awaitRollout()
		c.awaitSyncRounds(2)
		c.requireResidentsUntouched(r)
		journal, _ := c.driverFiles()
		require.Len(t, journal, len(r.pods))
	})

	c.run("a forced deletion", func(t *testing.T, c *cluster) {
		// Stopped, it cannot act on SIGTERM. The toleration stands for a scheduler that is quicker than Kerf's taint.
		c.signalContainer(r.containers[3], syscall.SIGSTOP)
		next := tenantRequest("mig", "12G")
		next.Exactly.Tolerations = []resourceapi.DeviceToleration{{Key: v1alpha1.TaintWithheld, Value: "in-use"}}
		c.submitTenant("d", next)
		c.forceDeleteResidents("c")
		c.eventually(func(t *assert.CollectT) {
			log, err := c.Log(lab.Driver)
			require.NoError(t, err)
			require.Regexp(t, "of the capacity memory, but only .* beside the shares of default/a, default/b, default/c", log)
		})
		_ = c.trySignal(r.containers[3], syscall.SIGCONT) // this only saves time
		now := c.awaitResidents("hard", "a", "b", "d")
		require.Equal(t, r.partitions, now.partitions)
		require.Equal(t, r.containers[:3], now.containers[:3])
		c.deleteClaims("c")
		r = now
	})

	c.run("a reboot", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{}))
		r = c.reviveResidents(r)
		c.requireCarved(hard, twin)
	})

	c.run("whole again", func(_ *testing.T, c *cluster) {
		c.createClaim("whole", gpuRequest())
		c.createPod("whole", "whole")
		c.stop("hard", "a", "b")
		c.requireCarved(twin)
		c.stop("d")
		c.requireSees(c.probe("whole"), c.device("gpu-0"))
		c.requireCarved(c.device("gpu-0"))
		c.stop("whole")
		c.requireNothingLeft()
	})

	c.run("a request that names no capacity", func(t *testing.T, c *cluster) {
		shared := c.device("gpu-0-shared")
		c.requireSees(c.start("all", tenantRequest("gpu", "")), shared)
		memory := shared.Capacity["memory"].Value
		require.Equal(t, memory.Value(), c.awaitShares("all")[0].MemoryBytes)
		c.stop("all")
	})

	c.run("two requests of one claim, for two pods", func(t *testing.T, c *cluster) {
		small, large := tenantRequest("gpu", "1Gi"), tenantRequest("gpu", "2Gi")
		small.Name, large.Name = "small", "large"
		c.createClaim("pair", small, large)
		for _, pod := range []string{"first", "second"} {
			c.createPod(pod, "pair", small.Name, large.Name)
			c.requireSees(c.probeContainer(pod, large.Name), c.device("gpu-0-shared"))
		}
		shares := c.awaitShares("pair")
		require.Equal(t, []int64{1 << 30, 2 << 30}, []int64{shares[0].MemoryBytes, shares[1].MemoryBytes})
		c.deletePods("first", "second")
		c.requireNothingLeft()
	})
}

// checkRollbackUnderShares goes back to a release that knows no shares while some run, and forward again.
// The node has two idle GPUs.
func checkRollbackUnderShares(t *testing.T, c *cluster, rollBack, upgrade func()) {
	c.start("leaving", tenantRequest("gpu", "1Gi"))
	c.start("staying", tenantRequest("gpu", "1Gi"))
	twin := c.allocated("staying")[0]
	containers := c.residentContainers([]string{"staying"})

	rollBack()
	c.awaitRollout()
	c.eventually(func(t *assert.CollectT) {
		journal, _ := c.driverFiles()
		require.Empty(t, journal, "the release has not set the shares' records aside")
		require.Contains(t, c.chipsWithTaints(t), twin.chip()+" retiring")
	})
	c.start("whole", gpuRequest())
	require.NotEqual(t, twin.chip(), c.allocated("whole")[0].chip(), "the shared GPU was given away")
	c.createClaim("waiting", gpuRequest())
	c.createPod("waiting", "waiting")
	c.waitForWarning("Pod", "waiting", "FailedScheduling")
	c.stop("waiting")
	c.stop("leaving", "whole")

	upgrade()
	c.awaitRollout()
	c.eventually(func(t *assert.CollectT) {
		journal, _ := c.driverFiles()
		require.Len(t, journal, 1)
		require.Contains(t, journal[0], `"memory":1073741824`)
	})
	require.Equal(t, containers, c.residentContainers([]string{"staying"}))
	c.stop("staying")
	c.requireNothingLeft()
}
