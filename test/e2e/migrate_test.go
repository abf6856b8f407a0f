package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	plugincluster "github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/test/lab"
)

// A claim shared by pods is in TestClaims.
func TestClaimsWrittenForNVIDIAsDriver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80,a100-40,l4"})
	// fromTemplate starts pods, each with its own claim that all its containers share.
	fromTemplate := func(c *cluster, devices string, containers int, pods ...string) (claims []string) {
		c.apply(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: ` + pods[0] + `},
			spec: {spec: {devices: ` + devices + `}}}`)
		for _, name := range pods {
			pod := probePod(name, "", make([]string, containers)...)
			pod.Spec.ResourceClaims[0].ResourceClaimName, pod.Spec.ResourceClaims[0].ResourceClaimTemplateName = nil, &pods[0]
			for i := range containers {
				pod.Spec.Containers[i].Name = fmt.Sprint("c", i)
			}
			c.submit(pod)
		}
		for _, name := range pods {
			for i := range containers {
				report := c.probeContainer(name, fmt.Sprint("c", i))
				c.requireSees(report, c.allocated(*c.pod(name).Status.ResourceClaimStatuses[0].ResourceClaimName)...)
			}
			claims = append(claims, *c.pod(name).Status.ResourceClaimStatuses[0].ResourceClaimName)
		}
		return claims
	}
	const anyGPU = `requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]`

	c.run("a template for each pod, shared by its containers", func(t *testing.T, c *cluster) {
		claims := fromTemplate(c, `{`+anyGPU+`}`, 2, "one", "two")
		require.NotEqual(t, c.allocated(claims[0])[0].Name, c.allocated(claims[1])[0].Name)
		c.deletePods("one", "two")
	})

	c.run("four MIG devices of one GPU", func(t *testing.T, c *cluster) {
		var requests []string
		for i, profile := range []string{"1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"} {
			requests = append(requests, fmt.Sprintf(`{name: mig-%d, exactly: {deviceClassName: mig.nvidia.com,
				selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '%s'"}}]}}`, i, profile))
		}
		claims := fromTemplate(c, `{requests: [`+strings.Join(requests, ",")+`],
			constraints: [{requests: [], matchAttribute: gpu.nvidia.com/parentUUID}]}`, 1, "four")
		require.Len(t, c.partitions(), 4)
		c.requireCarved(c.allocated(claims[0])...)
		c.deletePods("four")
	})

	c.run("a selector on productName", func(t *testing.T, c *cluster) {
		claims := fromTemplate(c, `{requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, selectors: [{cel: {
			expression: "device.attributes['gpu.nvidia.com'].productName.lowerAscii().matches('^.*h100.*$')"}}]}}]}`, 1, "picky")
		require.Equal(t, "gpu-0", c.allocated(claims[0])[0].Name)
		c.deletePods("picky")
	})

	c.run("time slicing", func(t *testing.T, c *cluster) {
		claims := fromTemplate(c, `{`+anyGPU+`, config: [{requests: [gpu], opaque: {driver: gpu.nvidia.com, parameters: {
			apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig,
			sharing: {strategy: TimeSlicing, timeSlicingConfig: {interval: Long}}}}}]}`, 2, "sliced")
		gpu := c.allocated(claims[0])[0].Name
		require.Equal(t, 3, c.timeSlice(gpu))
		c.deletePods("sliced")
		require.Zero(t, c.timeSlice(gpu))
	})
	c.requireNothingLeft()
}

func (c *cluster) timeSlice(gpu string) int {
	interval, err := c.Node().TimeSlice(gpu)
	require.NoError(c.t, err)
	return interval
}

func TestTakeoverFromNVIDIAsDriver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, briskLab("h100-80:2"))
	r := c.startResidents("carved-mig", "static-mig", "gpu")
	static := c.partitionOf(c.allocated("static-mig")[0])
	gpu := c.allocated("gpu")[0].Name
	c.killComponent(lab.Driver)
	c.leaveWhatNVIDIAsDriverLeaves(r.pods)
	smi := filepath.Join(c.Node().Root(), "usr/bin/nvidia-smi")
	run(t, command(t, smi, "compute-policy", "-i", c.uuidOf(gpu), "--set-timeslice", "2")).requireSuccess(t)
	c.startComponent(lab.Driver)

	c.awaitChipsWithTaints(static.Chip + " occupied")
	require.Equal(t, r.containers, c.residentContainers(r.pods))
	c.restartResidents(r)
	require.Equal(t, 2, c.timeSlice(gpu))
	c.stop(r.pods...)
	require.Zero(t, c.timeSlice(gpu))
	require.Len(t, c.partitions(), 1)
	require.Equal(t, static, c.partitions()[0])
	require.NoError(t, c.Node().Destroy(static.Chip, static.ID))
	c.requireNothingLeft()
}

// leaveWhatNVIDIAsDriverLeaves replaces Kerf's state with YAML CDI files that name
// no claim, and a checkpoint. The ids that the kubelet holds are the same.
func (c *cluster) leaveWhatNVIDIAsDriverLeaves(claims []string) {
	dir := c.Path(lab.KubeletDir + "/plugins/" + gpuDriver)
	for _, name := range []string{"journal", "modes", "cards.json"} {
		require.NoError(c.t, os.RemoveAll(filepath.Join(dir, name)))
	}
	var entries []string
	for _, name := range claims {
		uid := c.kubectl("get", "resourceclaim", name, "-o", "jsonpath={.metadata.uid}")
		file := c.Path(lab.CDIDir + "/k8s.gpu.nvidia.com-claim_" + uid + ".yaml")
		var spec cdispec.Spec
		data, err := os.ReadFile(file)
		require.NoError(c.t, err)
		require.NoError(c.t, json.Unmarshal(data, &spec))
		spec.Annotations = nil
		data, err = yaml.Marshal(spec)
		require.NoError(c.t, err)
		require.NoError(c.t, os.WriteFile(file, append([]byte("---\n"), data...), 0o600))

		d := c.allocated(name)[0]
		prepared, parent := fmt.Sprintf(`{"gpu": {"device": {"DeviceName": %q}}, "mig": null}`, d.Name), c.uuidOf(d.chip())
		if d.profile() != "" {
			uuid := parent
			if strings.HasPrefix(name, "static") {
				uuid = c.partitionOf(d).UUID
			}
			prepared = fmt.Sprintf(`{"gpu": null, "mig": {"concrete": {"migUUID": %q, "parentUUID": %q}, "device": {"DeviceName": %q}}}`,
				uuid, parent, d.Name)
		}
		entries = append(entries, fmt.Sprintf(`%q: {"checkpointState": "PrepareCompleted", "name": %q, "namespace": %q,
			"status": %s, "preparedDevices": [{"devices": [%s]}]}`,
			uid, name, namespace, c.kubectl("get", "resourceclaim", name, "-o", "jsonpath={.status}"), prepared))
	}
	checkpoint := `{"v2": {"preparedClaims": {` + strings.Join(entries, ",") + `}}}`
	require.NoError(c.t, os.WriteFile(filepath.Join(dir, "checkpoint.json"), []byte(checkpoint), 0o600))
}

func TestMovingIn(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80,l4,910b3"})

	c.run("a Deployment written for HAMi", func(t *testing.T, c *cluster) {
		workloads := filepath.Join(checkout, "internal/hami/testdata/hami-workloads.yaml")
		c.apply(run(t, command(t, bin("kerf"), "import", "hami", workloads)).requireSuccess(t))
		c.kubectl("rollout", "status", "deployment/server", "--timeout", patience.String())
		require.Len(t, c.partitions(), 1)
		require.Equal(t, "1g.10gb", c.partitions()[0].Profile)
	})

	c.run("Kubernetes' own quotas", testKubernetesOwnQuotas)

	c.run("what Kueue relies on", func(t *testing.T, c *cluster) {
		classes := strings.Fields(c.kubectl("get", "deviceclasses", "-o", "jsonpath={.items[*].metadata.name}"))
		require.Subset(t, classes, mappedClasses(t, "dynamic.yaml"))
		require.Subset(t, classes, mappedClasses(t, "static.yaml"))
		c.requireClassesHaveOneSize()
	})

	c.run("classes that another chart owns", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Install(t.Context(), "--set", "deviceClasses.disabled={gpu.nvidia.com}"))
		c.apply(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com,
			annotations: {meta.helm.sh/release-name: nvidia, meta.helm.sh/release-namespace: nvidia}}, spec: {}}`)
		owner := func() string {
			return c.kubectl("get", "deviceclass", lab.GPUClass, "-o", `jsonpath={.metadata.annotations.meta\.helm\.sh/release-name}`)
		}
		require.NoError(t, c.Install(t.Context()))
		require.Equal(t, "nvidia", owner())
		c.kubectl("delete", "deviceclass", lab.GPUClass)
		c.helm("upgrade", lab.Release, filepath.Join(checkout, "deployments/helm/kerf"), "--reuse-values")
		require.Equal(t, lab.Release, owner())
	})
}

func mappedClasses(t *testing.T, file string) (classes []string) {
	var config struct {
		Resources struct {
			DeviceClassMappings []struct{ DeviceClassNames []string }
		}
	}
	data, err := os.ReadFile(filepath.Join(checkout, "deployments/kueue", file))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(data, &config))
	for _, mapping := range config.Resources.DeviceClassMappings {
		require.LessOrEqual(t, len(mapping.DeviceClassNames), 8, "Kueue's limit")
		classes = append(classes, mapping.DeviceClassNames...)
	}
	return classes
}

// requireClassesHaveOneSize checks the charge of each class of a profile: Kueue
// bills the most memory that any matching device consumes.
func (c *cluster) requireClassesHaveOneSize() {
	s, err := snapshot.Read(c.t.Context(), c.Client(), namespace)
	require.NoError(c.t, err)
	view, checked := plugincluster.New(s), 0
	for _, class := range view.Classes {
		matching, err := view.Select(c.t.Context(), view.Node(lab.NodeName).Devices, plugincluster.Alternative{DeviceClassName: class.Name})
		require.NoError(c.t, err)
		for _, d := range matching {
			if strings.HasSuffix(d.Name, "-shared") { // A share is not charged for the counters of its twin.
				continue
			}
			charge := d.ConsumesCounters[0].Counters["memory"].Value
			assert.Equal(c.t, d.Memory, charge.Value(), d.Name)
			if !slices.Contains([]string{lab.GPUClass, lab.MIGClass, lab.NPUClass, lab.VNPUClass}, class.Name) {
				assert.Equal(c.t, matching[0].Memory, d.Memory, class.Name)
				checked++
			}
		}
	}
	require.Positive(c.t, checked)
}
