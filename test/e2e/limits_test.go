package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-dra/kerf/internal/util/claimtemplate"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/lab/probe"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// contextMiB is what a process's CUDA context takes of its limit.
const contextMiB = 256

// enforcedBy asks for shares of L4s whose memory this mechanism limits.
func enforcedBy(name, mechanism string, count, memoryMiB, compute int64) resourceapi.DeviceRequest {
	const selector = `device.attributes[%[1]q].enforcement == %[2]q && device.attributes[%[1]q].productName == "NVIDIA L4"`
	req := request(name, "shared.gpu.nvidia.com", count, selecting(fmt.Sprintf(selector, gpuDriver, mechanism))...)
	req.Exactly.Capacity = claimtemplate.Share{Memory: memoryMiB << 20, Compute: compute}.Capacity()
	return req
}

// submitHolder creates a pod on the claim of its name, which allocates memory and keeps it. It exits if its context fails.
func (c *cluster) submitHolder(name string, user, mib int64) {
	c.t.Helper()
	pod := probePod(name, name)
	pod.Spec.Containers[0].Args = []string{"-allocate", fmt.Sprint(mib, "Mi")}
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: &user}
	c.submit(pod)
}

// awaitHolder returns what CUDA has told a pod from submitHolder.
func (c *cluster) awaitHolder(name string) probe.Allocation {
	c.t.Helper()
	allocation := c.probe(name).CUDA
	require.NotNil(c.t, allocation)
	require.True(c.t, allocation.Granted(), "%s: %+v", name, allocation)
	return *allocation
}

// requireRoom checks that a further process of a pod can allocate this much of a device, and not one MiB more.
func (c *cluster) requireRoom(pod string, device int, mib int64) {
	c.t.Helper()
	for amount, want := range map[int64]string{mib: "CUDA_SUCCESS", mib + 1: "CUDA_ERROR_OUT_OF_MEMORY"} {
		args := []string{"exec", pod, "--", "probe", "-once", "-device", fmt.Sprint(device), "-allocate", fmt.Sprint(amount, "Mi")}
		got := c.inLab(c.Kubectl(c.t.Context(), args...))
		require.Contains(c.t, got.stdout, want, "%v: %s", args, got.stderr)
	}
}

func (c *cluster) requireUndisturbed(pods ...string) {
	c.t.Helper()
	for _, name := range pods {
		status := c.pod(name).Status.ContainerStatuses[0]
		require.True(c.t, status.State.Running != nil && status.RestartCount == 0, "%s: %+v", name, status)
	}
}

// mpsDaemons returns the pipe directories of the node's MPS daemons.
func (c *cluster) mpsDaemons() []string {
	return c.glob(lab.KubeletDir + "/plugins/" + gpuDriver + "/kerf-mps/daemons/*/pipe")
}

// requireIdle checks that no daemon is left, and that no process, such as an MPS server, has a GPU open.
func (c *cluster) requireIdle(gpus int) {
	c.t.Helper()
	c.requireNothingLeft()
	require.Empty(c.t, c.mpsDaemons())
	c.requireNoContexts(c.t, gpus)
}

func (c *cluster) requireNoContexts(t require.TestingT, gpus int) {
	for i := range gpus {
		contexts, err := c.Node().Contexts(fmt.Sprint("gpu-", i))
		require.NoError(t, err)
		require.Empty(t, contexts)
	}
}

func (c *cluster) createClaimWithMPS(name, kind, mpsConfig string, req resourceapi.DeviceRequest) {
	c.t.Helper()
	raw := fmt.Sprintf(`{"apiVersion": "resource.nvidia.com/v1beta1", "kind": %q, "sharing": {"strategy": "MPS", "mpsConfig": %s}}`,
		kind, mpsConfig)
	opaque := &resourceapi.OpaqueDeviceConfiguration{Driver: gpuDriver, Parameters: runtime.RawExtension{Raw: []byte(raw)}}
	_, err := c.Client().ResourceV1().ResourceClaims(namespace).Create(c.t.Context(), &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{
			Requests: []resourceapi.DeviceRequest{req},
			Config:   []resourceapi.DeviceClaimConfiguration{{DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: opaque}}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	const gpus = 7
	c := startCluster(t, lab.Options{Hardware: "l4:6:driver=615,h100-80:driver=615", DriverConfig: configWithRules(t, fmt.Sprintf(`
- {match: {chips: [gpu-2, gpu-3]}, shares: {mechanisms: [hami-core], hamiCore: %q}}
- {match: {chips: [gpu-4, gpu-5]}, shares: {mechanisms: [mps]}}
- {match: {chips: [gpu-6]}, shares: {profiles: [4g.40gb]}}`, bin("sim/libvgpu.so")))})

	c.run("each mechanism holds a container to its share", func(t *testing.T, c *cluster) {
		var pods []string
		for _, mechanism := range []string{"cgroup", "hami-core", "mps"} {
			c.createClaim(mechanism, enforcedBy("gpu", mechanism, 1, 6144, 20))
			c.submitHolder(mechanism, 1000, 4096)
			c.createClaim(mechanism+"-neighbour", enforcedBy("gpu", mechanism, 1, 3072, 0))
			c.submitHolder(mechanism+"-neighbour", 2000, 3072-contextMiB)
			pods = append(pods, mechanism, mechanism+"-neighbour")
		}
		for i := 0; i < len(pods); i += 2 {
			c.awaitHolder(pods[i])
			require.EqualValues(t, 58, c.awaitHolder(pods[i+1]).Multiprocessors)
			require.Equal(t, c.allocated(pods[i])[0].Name, c.allocated(pods[i+1])[0].Name)
		}
		require.EqualValues(t, 6144, c.awaitHolder("cgroup").TotalMiB)
		require.EqualValues(t, 10, c.awaitHolder("cgroup").Multiprocessors, "MPS limits the compute")
		require.EqualValues(t, 6144, c.awaitHolder("hami-core").TotalMiB)
		require.EqualValues(t, 20, c.awaitHolder("hami-core").Throttle)
		require.EqualValues(t, 10, c.awaitHolder("mps").Multiprocessors)
		require.NotContains(t, c.kubectl("logs", "cgroup-neighbour"), "MPS", "this share has nothing for MPS to limit")
		require.Len(t, c.mpsDaemons(), 2)

		c.requireRoom("cgroup", 0, 6144-4096-2*contextMiB)
		c.requireRoom("hami-core", 0, 6144-4096-2*contextMiB)
		// The clients of MPS, which limits each process, go on without Kerf and after its restart.
		c.killComponent(lab.Driver)
		c.requireRoom("mps", 0, 6144-contextMiB)
		c.startComponent(lab.Driver)
		c.deletePods("mps")
		c.requireRoom("mps-neighbour", 0, 3072-contextMiB)
		c.deleteClaims("mps")
		pods = append(pods[:4], "mps-neighbour")
		c.requireUndisturbed(pods...)

		report := c.kerf("doctor").requireSuccess(t)
		require.NotRegexp(t, `(?m)^warn`, report)
		require.Regexp(t, `ok +nvidia shares by cgroup +gpu-0, gpu-1, gpu-6: limits memory\n`, report)
		require.Regexp(t, `ok +nvidia shares by hami-core +gpu-2, gpu-3: limits memory and compute\n`, report)
		require.Regexp(t, `ok +nvidia shares of partitions by mps +gpu-6: limits memory and compute\n`, report)
		c.stop(pods...)
		c.requireIdle(gpus)
	})

	c.run("several GPUs and a shared partition, through a reboot", func(t *testing.T, c *cluster) {
		// The two requests cannot fit on one L4.
		c.createClaim("unequal", enforcedBy("small", "cgroup", 1, 10240, 0), enforcedBy("large", "cgroup", 1, 20480, 0))
		c.createClaim("hami-core", enforcedBy("gpus", "hami-core", 2, 2048, 0))
		c.createClaim("mps", enforcedBy("gpus", "mps", 2, 2048, 0))
		partition := request("mig", "shared.mig.nvidia.com", 1)
		partition.Exactly.Capacity = claimtemplate.Share{Memory: 8 << 30}.Capacity()
		c.createClaim("partition", partition)
		pods := []string{"unequal", "hami-core", "mps", "partition"}
		for _, name := range pods {
			c.createPod(name, name)
		}
		for _, name := range pods {
			c.probe(name)
		}
		small := 0
		if c.allocated("unequal")[0].Name != "gpu-0-shared" {
			small = 1
		}
		// The limits are checked after a reboot, which they must survive.
		require.NoError(t, c.Reboot(t.Context(), lab.RebootOptions{}))
		c.eventually(func(t *assert.CollectT) {
			c.kubectl("annotate", "pods", "--all", "--overwrite", fmt.Sprint("poke=", time.Now().UnixNano()))
			for _, name := range pods {
				status := c.pod(name).Status.ContainerStatuses[0]
				require.True(t, status.State.Running != nil && status.RestartCount > 0, "%s: %+v", name, status)
			}
		})
		c.requireRoom("unequal", small, 10240-contextMiB)
		c.requireRoom("unequal", 1-small, 20480-contextMiB)
		c.requireRoom("hami-core", 1, 2048-contextMiB)
		c.requireRoom("mps", 1, 2048-contextMiB)
		c.requireRoom("partition", 0, 8192-contextMiB)
		c.stop(pods...)
		c.requireIdle(gpus)
	})

	c.run("NVIDIA's configurations, through an upgrade", func(t *testing.T, c *cluster) {
		const config = `{"defaultActiveThreadPercentage": 50, "defaultPinnedDeviceMemoryLimit": "2Gi"}`
		l4 := selecting(fmt.Sprintf(`device.attributes[%q].productName == "NVIDIA L4"`, gpuDriver))
		c.createClaimWithMPS("whole", "GpuConfig", config, request("gpu", lab.GPUClass, 1, l4...))
		c.createClaimWithMPS("mig", "MigDeviceConfig", config, migRequest("1g.10gb"))
		c.submitHolder("whole", 1000, 1024)
		c.submitHolder("mig", 0, 1024)
		require.EqualValues(t, 28, c.awaitHolder("whole").Multiprocessors)
		require.EqualValues(t, 8, c.awaitHolder("mig").Multiprocessors)
		// This changes the template of both DaemonSets.
		c.upgrade("--set", "podAnnotations.release=next")
		c.requireUndisturbed("whole", "mig")
		c.requireRoom("whole", 0, 2048-contextMiB)
		c.requireRoom("mig", 0, 2048-contextMiB)
		gpu := c.allocated("whole")[0].Name
		computeMode := func() nvidia.ComputeMode {
			mode, err := c.Node().ComputeMode(gpu)
			require.NoError(t, err)
			return mode
		}
		require.Equal(t, nvidia.ComputeExclusiveProcess, computeMode())
		// The GPU Operator ends the pods during a pause, and then unloads the driver.
		c.kerf("pause", "nvidia").requireSuccess(t)
		c.stop("whole", "mig")
		c.eventually(func(t *assert.CollectT) { c.requireNoContexts(t, gpus) })
		c.kerf("resume", "nvidia").requireSuccess(t)
		c.eventually(func(t *assert.CollectT) {
			journal, _ := c.driverFiles()
			require.Empty(t, journal)
		})
		c.requireIdle(gpus)
		require.Equal(t, nvidia.ComputeDefault, computeMode())
	})

	c.run("no container starts without its limits", func(t *testing.T, c *cluster) {
		c.createClaim("mixed", enforcedBy("small", "hami-core", 1, 10240, 0), enforcedBy("large", "hami-core", 1, 20480, 0))
		c.createPod("mixed", "mixed")
		require.Contains(t, c.waitForWarning("Pod", "mixed", "Failed"), "one container cannot have the limits of both")

		mpsPod := func(nodeSelector string) {
			c.kubectl("patch", "daemonset", lab.Release+"-mps", "--namespace", lab.Namespace,
				"--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"elsewhere": `+nodeSelector+`}}}}}`)
		}
		mpsPod(`"true"`)
		c.eventually(func(t *assert.CollectT) {
			require.Regexp(t, `FAIL +nvidia shares by mps .*MPS pod does not run`, c.kerf("doctor").stdout)
		})
		c.createClaim("waiting", enforcedBy("gpu", "mps", 1, 2048, 0))
		c.submitHolder("waiting", 0, 1024)
		c.start("unaffected", enforcedBy("gpu", "cgroup", 1, 2048, 0))
		c.eventually(func(t *assert.CollectT) {
			require.NotEmpty(t, c.glob(lab.KubeletDir+"/plugins/"+gpuDriver+"/kerf-mps/cards/*"))
		})
		require.Equal(t, corev1.PodPending, c.pod("waiting").Status.Phase)
		mpsPod("null")
		require.EqualValues(t, 2048-contextMiB, c.awaitHolder("waiting").FreeMiB)
		c.stop("mixed", "waiting", "unaffected")
		c.requireIdle(gpus)
	})
}
