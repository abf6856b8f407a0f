package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	plugincluster "github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/test/lab"
	"github.com/kerf-dra/kerf/test/sim"
)

// plugin runs kubectl kerf, as kubectl finds it.
func (c *cluster) plugin(args ...string) result {
	c.t.Helper()
	return c.inLab(c.pluginCommand(args...))
}

func (c *cluster) pluginCommand(args ...string) *exec.Cmd {
	return c.Kubectl(c.t.Context(), append([]string{"kerf"}, args...)...)
}

func (c *cluster) apply(manifests string) {
	c.t.Helper()
	cmd := c.Kubectl(c.t.Context(), "apply", "-f", "-")
	cmd.Stdin = strings.NewReader(manifests)
	c.inLab(cmd).requireSuccess(c.t)
}

// awaitCause waits until why names a cause, and returns its whole answer.
func (c *cluster) awaitCause(cause explain.Cause, args ...string) (text string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		got := c.plugin(append([]string{"why"}, args...)...)
		text = got.stdout
		require.True(t, strings.HasPrefix(text, string(cause)+": ") && got.code == 2, "%+v", got)
	})
	return text
}

func (c *cluster) awaitUnschedulable(pod string) {
	c.t.Helper()
	c.kubectl("wait", "--timeout", patience.String(), "--for=condition=PodScheduled=false", "pod/"+pod)
}

func (c *cluster) startOn(pod, deviceName string) {
	c.t.Helper()
	c.createClaimOn(pod, c.device(deviceName))
	c.createPod(pod, pod)
	c.probe(pod)
}

func TestPluginTellsWhy(t *testing.T) {
	t.Parallel()
	options := briskLab("h100-80:2")
	options.DriverEnv = append(options.DriverEnv, "KERF_PREPARE_TIMEOUT=2s")
	c := startCluster(t, options)
	// provoke submits a pod that the scheduler refuses too.
	provoke := func(c *cluster, cause explain.Cause, requests ...resourceapi.DeviceRequest) string {
		c.createClaim("waits", requests...)
		c.createPod("waits", "waits")
		defer c.stop("waits")
		c.awaitUnschedulable("waits")
		return c.awaitCause(cause, "waits")
	}

	c.run("on an idle node", func(t *testing.T, c *cluster) {
		require.Contains(t, provoke(c, explain.MissingClass, request("r", "mig.nvidia.con", 1)), lab.MIGClass)
		require.Contains(t, provoke(c, explain.NoSuchDevice, migRequest("1g.5gb")), "1g.10gb, 1g.10gb+me, 1g.20gb")
		require.Contains(t, provoke(c, explain.SelectorError, request("r", lab.GPUClass, 1, withProfile("1g.10gb")...)), "no such key: profile")
		provoke(c, explain.TooLarge, request("r", lab.GPUClass, 3))

		c.apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: apart}, spec: {devices: {
			requests: [{name: r, exactly: {deviceClassName: 4g.40gb.%s, count: 2}}],
			constraints: [{matchAttribute: gpu.nvidia.com/parentUUID}]}}}`, lab.MIGClass))
		require.Contains(t, c.awaitCause(explain.ImpossibleConstraint, "claim/apart"), "parentUUID")
		c.deleteClaims("apart")

		c.submit(podWithLimit("unserved", "nvidia.com/mig-9g"))
		require.Contains(t, c.awaitCause(explain.MissingClass, "unserved"), "nvidia.com/mig-1g.10gb")
		c.createPod("claimless", "nothing")
		c.awaitCause(explain.MissingClaim, "claimless")
		picky := podWithLimit("picky", "nvidia.com/gpu")
		picky.Spec.NodeSelector = map[string]string{"zone": "none"}
		c.submit(picky)
		require.Contains(t, c.awaitCause(explain.NotDevices, "picky"), "node selector")
		c.deletePods("unserved", "claimless", "picky")
	})

	c.run("cordoned", func(t *testing.T, c *cluster) {
		c.plugin("cordon", lab.NodeName+"/gpu-9").requireFailure(t, "no chip")
		for _, chip := range []string{"gpu-0", "gpu-1", "gpu-1"} {
			c.plugin("cordon", lab.NodeName+"/"+chip).requireSuccess(t)
		}
		require.Regexp(t, `gpu-1 /{60}`, c.plugin("map").requireSuccess(t))
		require.Contains(t, provoke(c, explain.Tainted, migRequest("1g.10gb")), "kerf.dev/cordoned")
		c.plugin("uncordon", lab.NodeName+"/gpu-1").requireSuccess(t)
		c.start("back", migRequest("1g.10gb"))
		require.Equal(t, "gpu-1", c.allocated("back")[0].chip())
		c.stop("back")
		c.plugin("uncordon", lab.NodeName+"/gpu-0").requireSuccess(t)
		require.Empty(t, c.kubectl("get", "devicetaintrules", "-o", "name"))
	})

	c.run("a failed Prepare", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Node().Inject(sim.Fault{Call: "nvmlDeviceCreateGpuInstanceWithPlacement", Effect: sim.Fail}))
		c.submitResidents("failing-mig")
		require.Contains(t, c.awaitCause(explain.PrepareFailed, "failing-mig"), "create the GPU instance")
		require.Regexp(t, `failing-mig +failing-mig +gpu-\S+ +9.\dGi +Failed \(PrepareFailed: `, c.plugin("claims").requireSuccess(t))
		require.NoError(t, c.Node().ClearFaults())
		c.stop("failing-mig")
	})

	c.run("on a busy node", func(t *testing.T, c *cluster) {
		c.startOn("a", "gpu-0-mig-1g10gb-19-0")
		c.startOn("b", "gpu-1-mig-1g10gb-19-0")
		require.Contains(t, c.plugin("why", "a").requireSuccess(t), "runs on")
		require.Regexp(t, `In the way on kerf-lab: default/[ab]\.`, provoke(c, explain.Fragmented, migRequest("4g.40gb")))

		// Eight requests for any of twelve places, and then one that cannot be met.
		var requests []resourceapi.DeviceRequest
		for i := range 8 {
			requests = append(requests, request(fmt.Sprint("small", i), lab.MIGClass, 1, withProfile("1g.10gb")...))
		}
		c.createClaim("slow", append(requests, gpuRequest())...)
		require.Contains(t, c.awaitCause(explain.SearchTimeout, "claim/slow"), "In the order gpu, small0")
		c.deleteClaims("slow")
	})

	c.run("exactly as many start as free promises", func(t *testing.T, c *cluster) {
		var free struct{ Items []plugincluster.FreeCapacity }
		require.NoError(t, json.Unmarshal([]byte(c.plugin("free", "-o", "json").requireSuccess(t)), &free))
		is2g := func(v plugincluster.FreeCapacity) bool { return v.Profile == "2g.20gb" }
		promised := free.Items[slices.IndexFunc(free.Items, is2g)].Fit
		require.Equal(t, 4, promised)
		for i := range promised {
			c.submit(podWithLimit(fmt.Sprint("fits", i), "nvidia.com/mig-2g.20gb"))
		}
		for i := range promised {
			c.probe(fmt.Sprint("fits", i))
		}
		c.submit(podWithLimit("more", "nvidia.com/mig-2g.20gb"))
		c.awaitUnschedulable("more")
		provoke(c, explain.Full, gpuRequest())
	})

	c.run("from a file", func(t *testing.T, c *cluster) {
		file := filepath.Join(t.TempDir(), "cluster")
		const kinds = "resourceslices,resourceclaims,deviceclasses,pods,nodes"
		dump := func(format string) string { return c.kubectl("get", kinds, "-A", "-o", format) }
		for _, content := range []string{c.plugin("snapshot").requireSuccess(t), dump("yaml"), dump("json")} {
			require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
			for _, args := range [][]string{{"map"}, {"free"}, {"claims", "-A"}, {"why", "more"}} {
				require.Equal(t, c.plugin(args...), run(t, command(t, bin("kubectl-kerf"), append(args, "--from", file)...)))
			}
		}
	})

	c.run("with rights in one namespace", func(t *testing.T, c *cluster) {
		c.kubectl("delete", "clusterrolebinding", lab.Release+"-tenant") // as with tenants.groups: []
		c.kubectl("create", "namespace", "team")
		c.kubectl("create", "role", "-n", "team", "read", "--verb=list", "--resource=pods,resourceclaims")
		c.kubectl("create", "rolebinding", "-n", "team", "read", "--role=read", "--user=member")
		c.apply(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: own, namespace: team},
			spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu.nvidia.com}}]}}}`)
		member := func(args ...string) result { return c.plugin(append(args, "--as=member", "-n", "team")...) }
		partial := func(got result, stdout, missing string) {
			require.Equal(t, 3, got.code, got)
			require.Regexp(t, stdout, got.stdout)
			require.Contains(t, got.stderr, missing)
		}
		member("free").requireFailure(t, "you may not list resourceslices")
		partial(member("claims"), `own .* Pending`, "resourceslices")
		partial(member("why", "claim/own"), `^Unknown: `, "deviceclasses")

		c.kubectl("create", "clusterrole", "devices", "--verb=list", "--resource=resourceslices,deviceclasses")
		c.kubectl("create", "clusterrolebinding", "devices", "--clusterrole=devices", "--user=member")
		const others = "resourceclaims outside namespace team"
		partial(member("free"), `whole +\S+ +<=2 `, others)
		partial(member("map"), `gpu-0 \?{60}`, others)
		partial(member("why", "claim/own"), `^Unknown: `, others)
		member("defrag", "--profile", "whole").requireFailure(t, others)
	})
}

const mover = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: mover},
	spec: {selector: {matchLabels: {app: mover}}, template: {metadata: {labels: {app: mover}}, spec: {
  resourceClaims: [{name: device, resourceClaimTemplateName: small}],
  containers: [{name: probe, image: kerf.local/probe, resources: {claims: [{name: device}]}}]}}}}`

func TestPluginMakesRoom(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80"))
	movers := func() []corev1.Pod {
		list, err := c.Client().CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=mover"})
		require.NoError(t, err)
		return list.Items
	}
	rules := func() string { return c.kubectl("get", "devicetaintrules", "-o", "name") }

	missed := c.plugin("claim", "--memory", "20Gi")
	require.Contains(t, missed.requireSuccess(t), "This gets 3g.40gb")
	require.Contains(t, missed.stderr, "2g.20gb (20096Mi) on NVIDIA H100 80GB HBM3 just misses 20Gi")
	c.apply(c.plugin("claim", "--memory", "9000Mi", "--name", "small").requireSuccess(t))

	// While a 3g has the upper half, the 1g lands in the only place for a 4g.
	c.startOn("upper", "gpu-0-mig-3g40gb-9-4")
	c.apply(mover)
	c.kubectl("rollout", "status", "deployment/mover")
	c.stop("upper")
	c.createClaim("large", migRequest("4g.40gb"))
	c.createPod("large", "large")
	c.awaitUnschedulable("large")
	first := movers()[0]
	require.Contains(t, c.plugin("defrag", "--for", "large").requireSuccess(t), "default/"+first.Name)

	c.kubectl("create", "poddisruptionbudget", "mover", "--selector=app=mover", "--min-available=1")
	refused := c.plugin("defrag", "--for", "large", "--apply")
	require.Equal(t, 2, refused.code, refused)
	require.Contains(t, refused.stdout, "disruption budget default/mover")
	c.kubectl("delete", "poddisruptionbudget", "mover")

	template := c.kubectl("get", "resourceclaimtemplate", "small", "-o", "yaml")
	c.kubectl("delete", "resourceclaimtemplate", "small")
	c.plugin("defrag", "--for", "large", "--apply").requireFailure(t, "nothing was changed")
	c.apply(template)

	// It waits a moment between the taints and the first eviction.
	interrupted := c.pluginCommand("defrag", "--for", "large", "--apply")
	require.NoError(t, c.StartCommand(interrupted))
	c.eventually(func(t *assert.CollectT) {
		list, err := c.Client().ResourceV1().DeviceTaintRules().List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.NotEmpty(t, list.Items)
	})
	require.NoError(t, interrupted.Process.Signal(syscall.SIGINT))
	require.Error(t, interrupted.Wait())
	require.Empty(t, rules())
	require.Nil(t, movers()[0].DeletionTimestamp)

	c.plugin("defrag", "--for", "large", "--apply").requireSuccess(t)
	require.Empty(t, rules())
	c.requireSees(c.probe("large"), c.allocated("large")...)
	second := movers()[0]
	require.NotEqual(t, first.UID, second.UID)
	c.probe(second.Name)
	require.Len(t, c.partitions(), 2)
}
