package e2e

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

func TestNodeHealsByItself(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:2")
	// The last setting counts. A held device must outlast the start of a pod.
	options.DriverEnv = append(options.DriverEnv, "KERF_GRACE_PERIOD=10m", "KERF_PREPARE_TIMEOUT=5s")
	c := startCluster(t, options)

	c.run("a chip that cannot carve", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Node().Inject(sim.Fault{Chip: "gpu-0", Call: "nvmlDeviceCreateGpuInstanceWithPlacement", Effect: sim.Fail}))
		c.submitResidents("first-mig")
		c.awaitWithheld("carve-failed", func(d device) bool { return d.chip() == "gpu-0" && d.profile() != "" })
		c.startResidents("second-mig")
		require.Equal(t, "gpu-1", c.allocated("second-mig")[0].chip())
		c.stop("first-mig", "second-mig")

		require.NoError(t, c.Node().ClearFaults())
		c.awaitChipsWithTaints()
		c.requireNothingLeft()
	})

	c.run("a named claim is allocated anew under its force-deleted pod", func(t *testing.T, c *cluster) {
		c.createClaim("named-mig", residentRequest("named-mig"))
		slow := probePod("named-mig", "named-mig")
		slow.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 20}}}
		c.submit(slow)
		c.awaitResidents("named-mig")
		oldDevice := c.allocated("named-mig")[0]
		c.forceDeleteResidents("named-mig")
		c.awaitWarning("DevicesWithheld", `in-use\).*`+oldDevice.Name)

		var claim *resourceapi.ResourceClaim
		c.eventually(func(t *assert.CollectT) {
			var err error
			claim, err = c.Client().ResourceV1().ResourceClaims(namespace).Get(c.t.Context(), "named-mig", metav1.GetOptions{})
			require.NoError(t, err)
			require.Empty(t, claim.Finalizers, "the deallocation is not complete")
		})
		// The scheduler might not have seen the taint yet, and choose the old device.
		newDevice := c.device("gpu-1-mig-1g10gb-19-0")
		require.NotEqual(t, oldDevice.Name, newDevice.Name)
		c.allocate(claim, newDevice)
		c.createPod("successor", "named-mig")
		c.requireSees(c.probe("successor"), newDevice)
		c.awaitDeviceStatus("named-mig", v1alpha1.ReasonPrepared)

		c.deletePods("successor")
		c.eventually(func(t *assert.CollectT) { require.Empty(t, c.partitions()) })
		c.awaitChipsWithTaints()
		c.deleteClaims("named-mig")
		c.requireNothingLeft()
	})

	c.run("faults reach the pods that they concern", func(t *testing.T, c *cluster) {
		c.submit(podWithLimit("by-limit", "nvidia.com/mig-2g.20gb"))
		c.probe("by-limit")
		claim := c.pod("by-limit").Status.ExtendedResourceClaimStatus.ResourceClaimName
		p := c.partitionOf(c.allocated(claim)[0])
		c.createClaimOn("bystander-mig", c.device(p.Chip+"-mig-1g10gb-19-6"))
		c.createPod("bystander-mig", "bystander-mig")
		c.probe("bystander-mig")

		c.fault("xid", p.Chip, "94", "--instance", strconv.Itoa(p.ID)).requireSuccess(t)
		require.Contains(t, c.waitForWarning("Pod", "by-limit", "DeviceUnhealthy"), "XID 94")
		c.awaitDeviceStatus(claim, v1alpha1.ReasonUnhealthy)
		c.awaitDeviceStatus("bystander-mig", v1alpha1.ReasonPrepared)
		require.Empty(t, c.chipsWithTaints(t))

		require.NoError(t, c.Node().SetRecovery(p.Chip, sim.RecoveryReset))
		c.awaitDeviceStatus("bystander-mig", v1alpha1.ReasonUnhealthy)
		require.NoError(t, c.Node().SetRecovery(p.Chip, sim.RecoveryNone))
		c.awaitDeviceStatus("bystander-mig", v1alpha1.ReasonPrepared)
		c.deletePods("by-limit")
		c.stop("bystander-mig")
	})

	c.run("the Node is made anew", func(t *testing.T, c *cluster) {
		count := len(c.slices())
		c.kubectl("delete", "node", lab.NodeName)
		c.killComponent(lab.Kubelet)
		c.startComponent(lab.Kubelet)
		node, err := c.Client().CoreV1().Nodes().Get(t.Context(), lab.NodeName, metav1.GetOptions{})
		require.NoError(t, err)
		c.eventually(func(t *assert.CollectT) {
			published := c.slices()
			require.Len(t, published, count)
			for _, slice := range published {
				require.Equal(t, node.UID, slice.OwnerReferences[0].UID)
			}
		})
		c.startResidents("later-mig")
	})
}

func TestWithoutTaintsASickChipIsLeftOut(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:2")
	options.FeatureGates = map[string]bool{"DRADeviceTaints": false, "DRADeviceTaintRules": false}
	c := startCluster(t, options)
	c.waitForWarning("Node", lab.NodeName, "DeviceTaintsDisabled")
	awaitDevicesOn := func(chip string, count int) {
		c.eventually(func(t *assert.CollectT) {
			require.Len(t, slices.DeleteFunc(c.publishedDevices(t), func(d device) bool { return d.chip() != chip }), count)
		})
	}

	require.NoError(t, c.Node().SetRecovery("gpu-0", sim.RecoveryReset))
	awaitDevicesOn("gpu-0", 0)
	awaitDevicesOn("gpu-1", 27)
	require.NoError(t, c.Node().SetRecovery("gpu-0", sim.RecoveryNone))
	awaitDevicesOn("gpu-0", 27)
}
