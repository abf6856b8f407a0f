package hami

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/backend"
	"github.com/kerf-dra/kerf/internal/node/config"
)

// manifest is a pod in the namespace ml. Each argument is the inside of a YAML mapping.
type manifest struct{ annotations, spec, container, limits string }

func (m manifest) String() string {
	comma := func(entries string) string { return strings.TrimPrefix(entries+",", ",") }
	return fmt.Sprintf("{kind: Pod, metadata: {name: p, namespace: ml, annotations: {%s}}, "+
		"spec: {%s containers: [{name: c, %s resources: {limits: {%s}}}]}}", m.annotations, comma(m.spec), comma(m.container), m.limits)
}

func importText(t *testing.T, text string) (documents []string, notes string, obstacles int) {
	result := importResult(t, text)
	return strings.Split(string(result.Output), "---\n"), strings.Join(result.Notes, "\n"), result.Obstacles
}

func decode[T any](t *testing.T, document string) (object T) {
	require.NoError(t, yaml.Unmarshal([]byte(document), &object), document)
	return object
}

const memory = "nvidia.com/gpumem: 6000"

func TestPodsThatCannotKeepTheirMeaningStayAndAreNamed(t *testing.T) {
	for m, want := range map[manifest]string{
		{limits: "nvidia.com/gpu: 2, " + memory}:                                            "a CUDA process can use only one",
		{limits: "nvidia.com/vgpu: 2, " + memory}:                                           "asks for nvidia.com/vgpu",
		{limits: "example.com/card: 2, " + memory}:                                          "example.com/card, which may be HAMi's count",
		{limits: "volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 6000"}:                 "volcano.sh/vgpu-memory",
		{limits: "nvidia.com/gpu: 1, cambricon.com/mlu.smlu.vmemory: 1, " + memory}:         "cambricon.com/mlu.smlu.vmemory",
		{limits: "aws.amazon.com/neuroncore: 1"}:                                            "aws.amazon.com/neuroncore",
		{limits: "nvidia.com/gpu.shared: 1"}:                                                "nvidia.com/gpu.shared",
		{limits: "nvidia.com/mig-1g.11gb: 1"}:                                               "nvidia.com/mig-1g.11gb",
		{limits: "huawei.com/npu-core: 4"}:                                                  "huawei.com/npu-core",
		{limits: "huawei.com/Ascend950: 1, huawei.com/Ascend950-memory: 1"}:                 "huawei.com/Ascend950-memory",
		{limits: "huawei.com/Ascend910B3: 2, huawei.com/Ascend910B3-memory: 8000"}:          "only one vNPU",
		{limits: "huawei.com/Ascend910B4: 1, huawei.com/Ascend910B4-memory: 40000"}:         "Ascend910B4 has 32768",
		{limits: "nvidia.com/gpumem-percentage: 150"}:                                       "HAMi takes up to 100",
		{limits: "nvidia.com/gpumem: '1e-999999999'"}:                                       "HAMi takes a whole number",
		{limits: "nvidia.com/gpumem: 8Gi"}:                                                  "memory in MiB",
		{limits: memory, annotations: "nvidia.com/use-gputype: 'L4,T4'"}:                    "kept to L4, T4",
		{limits: "nvidia.com/gpumem: 24576", annotations: useType + ": A30"}:                "no MIG partition with 24576 MiB",
		{limits: memory, annotations: useType + `: "A100') || true || ('"`}:                 "not a list of up to 64 names",
		{limits: memory, annotations: "nvidia.com/vgpu-mode: mps"}:                          "software sharing",
		{limits: memory, annotations: "hami.io/gpu-scheduler-policy: mutex"}:                "wants its GPU to itself",
		{limits: "nvidia.com/gpu: 2", annotations: "nvidia.com/numa-bind: 'true'"}:          "numaNode",
		{limits: "huawei.com/Ascend310P-memory: 1", annotations: npuMode + ": hami-core"}:   "software sharing",
		{limits: "huawei.com/Ascend310P: 1", annotations: "hami.io/use-Ascend310P-uuid: a"}: "hami.io/use-Ascend310P-uuid",
		{limits: memory, spec: "nodeSelector: {nvidia.com/gpu.product: Tesla-T4}"}:          "kept to TESLA-T4",
		{limits: memory, spec: "nodeName: a"}:                                               "has nodeName a",
		{limits: "nvidia.com/gpu: 1", spec: "runtimeClassName: nvidia"}:                     "runtimeClassName nvidia",
		{limits: "nvidia.com/gpu: 1", spec: "schedulerName: volcano"}:                       "schedulerName volcano",
		{limits: "nvidia.com/gpucores: 5", spec: "schedulerName: hami-scheduler"}:           "keeps schedulerName hami-scheduler",
		{limits: memory, container: "env: [{name: CUDA_DISABLE_CONTROL, value: 'true'}]"}:   "CUDA_DISABLE_CONTROL",
	} {
		documents, notes, obstacles := importText(t, m.String())
		require.Len(t, documents, 1, m)
		require.YAMLEq(t, m.String(), documents[0])
		require.Contains(t, notes, want, m)
		require.Positive(t, obstacles, m)
	}
}

func TestPodsThatNeedNothingGetNoNote(t *testing.T) {
	for _, m := range []manifest{
		{limits: "nvidia.com/gpu: 8, cpu: 1, hugepages-2Mi: 1Gi, rdma/hca: 1, nvidia.com/hostdev: 1", annotations: useType + ": ''"},
		{limits: "nvidia.com/mig-1g.10gb.me: 1", spec: "schedulerName: default-scheduler"},
		{limits: "huawei.com/Ascend910: 8"}, {limits: "huawei.com/Ascend910-5c.1cpu.16g: 1"}, {limits: "huawei.com/Ascend910C: 2"},
		{limits: "cpu: 1", spec: "nodeName: a, runtimeClassName: gvisor, schedulerName: volcano"},
	} {
		documents, notes, _ := importText(t, m.String())
		require.Len(t, documents, 1, m)
		require.YAMLEq(t, m.String(), documents[0])
		require.Empty(t, notes, m)
	}
}

func TestWholeChips(t *testing.T) {
	for resources, want := range map[string]string{
		"limits: , requests: {nvidia.com/gpumem-percentage: 100}": "limits: {nvidia.com/gpu: 1}",
		"requests: {nvidia.com/gpu: 2, nvidia.com/gpucores: 100}": "requests: {nvidia.com/gpu: 2}, " +
			"limits: {nvidia.com/gpu: 2}",
		"limits: {nvidia.com/gpu: 0, nvidia.com/gpumem: 100}":                       "limits: {nvidia.com/gpu: 0}",
		"limits: {huawei.com/Ascend910C: 1, huawei.com/Ascend910C-memory: 32768}":   "limits: {huawei.com/Ascend910C: 2}",
		"limits: {huawei.com/Ascend910B3: 4, huawei.com/Ascend910B3-memory: 65536}": "limits: {huawei.com/Ascend910B3: 4}",
	} {
		const pod = "{kind: Pod, spec: {containers: [{name: c, resources: {%s}}]}}"
		documents, _, obstacles := importText(t, fmt.Sprintf(pod, resources))
		require.Len(t, documents, 1)
		require.YAMLEq(t, fmt.Sprintf(pod, want), documents[0])
		require.Zero(t, obstacles)
	}
}

func TestTemplatesAreInTheirPodsNamespace(t *testing.T) {
	pod := manifest{limits: memory}.String()
	other := strings.Replace(pod, "namespace: ml", "namespace: other", 1)
	for _, text := range []string{
		"[" + pod + ", " + other + "]",
		"{kind: List, items: [{kind: List, items: [" + pod + "]}, " + other + "]}",
		"\ufeff" + pod + "\n---\n\ufeff" + other,
	} {
		documents, _, obstacles := importText(t, text)
		var namespaces []string
		for _, document := range documents {
			if object := decode[resourceapi.ResourceClaimTemplate](t, document); object.Kind == "ResourceClaimTemplate" {
				namespaces = append(namespaces, object.Namespace)
			}
			require.NotRegexp(t, "gpumem|FEFF", document)
		}
		require.Equal(t, []string{"ml", "other"}, namespaces, text)
		require.Zero(t, obstacles)
	}
}

func TestLongestSelectorsAreWithinTheAPIServersLimits(t *testing.T) {
	list := strings.Repeat(strings.Repeat("x", 64)+",", maxEntries-1) + "A100"
	var annotations []string
	for _, key := range []string{useType, avoidType, useUUID, avoidUUID} {
		annotations = append(annotations, fmt.Sprintf("%s: %q", key, list))
	}
	documents, _, _ := importText(t, manifest{limits: memory, annotations: strings.Join(annotations, ",")}.String())
	selectors := decode[resourceapi.ResourceClaimTemplate](t, documents[0]).Spec.Spec.Devices.Requests[0].Exactly.Selectors
	require.Len(t, selectors, 5)
	for _, selector := range selectors {
		compiled := cel.GetCompiler(cel.Features{}).CompileCELExpression(selector.CEL.Expression, cel.Options{})
		require.Nil(t, compiled.Error)
		require.LessOrEqual(t, compiled.MaxCost, uint64(resourceapi.CELSelectorExpressionMaxCost))
		require.LessOrEqual(t, len(selector.CEL.Expression), resourceapi.CELSelectorExpressionMaxLength)
	}
}

func TestResourcesOutsideContainersAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{kind: ResourceQuota, spec: {hard: {limits.nvidia.com/gpumem: 1}}}":             "will limit nothing; Kubernetes counts",
		"{kind: LimitRange, spec: {limits: [{default: {nvidia.com/gpucores: 10}}]}}":     "still has nvidia.com/gpucores",
		"{kind: ClusterQueue, spec: {coveredResources: [huawei.com/Ascend310P-memory]}}": "still has huawei.com/Ascend310P-memory",
		"{kind: ConfigMap, data: {job.yaml: 'limits: {nvidia.com/gpumem: 1}'}}":          "still has nvidia.com/gpumem",
		strings.Replace(manifest{limits: memory, annotations: useType + ": A100"}.String(),
			"kind: Pod", "kind: Notebook", 1): "has the annotation nvidia.com/use-gputype",
	} {
		documents, notes, obstacles := importText(t, text)
		require.Len(t, documents, 1)
		require.YAMLEq(t, text, documents[0])
		require.Contains(t, notes, want)
		require.Equal(t, 1, obstacles)
	}
	applied := manifest{limits: memory, annotations: "kubectl.kubernetes.io/last-applied-configuration: nvidia.com/gpumem"}
	_, notes, obstacles := importText(t, applied.String())
	require.Zero(t, obstacles, notes)
}

func TestTextSurvivesBeingWrittenBack(t *testing.T) {
	const pod = `kind: Pod
spec:
  containers:
  - name: c
    resources: {limits: {nvidia.com/gpumem: 1}}
    args:
    - |2
          indented
      less
    - |+

      kept

    - "on"
    - >
      folded
        more
`
	documents, _, _ := importText(t, pod)
	require.Equal(t, decode[corev1.Pod](t, pod).Spec.Containers[0].Args, decode[corev1.Pod](t, documents[1]).Spec.Containers[0].Args)
}

func TestLargeInputIsSplitOrRefused(t *testing.T) {
	const maxNodes = 1000
	filler := "{kind: Filler, values: [" + strings.Repeat("a,", maxNodes/2) + "]}"
	list := "{kind: List, items: [" + filler + "," + manifest{limits: memory}.String() + "," + filler + "]}"
	result, err := importFile(strings.NewReader(list), maxNodes)
	require.NoError(t, err)
	require.Len(t, strings.Split(string(result.Output), "---\n"), 4, "the three items and a template")

	_, err = importFile(strings.NewReader("{kind: Wrapper, items: ["+filler+","+filler+"]}"), maxNodes)
	require.ErrorContains(t, err, "over 1000 keys and values")
	_, err = Import(strings.NewReader("a: &a " + strings.Repeat("x", 200_000) + "\nb: [" + strings.Repeat("*a,", 20_000) + "]"))
	require.ErrorContains(t, err, "aliases add over 4 MiB")

	crowded := "{kind: Pod, spec: {containers: [" + strings.Repeat("{resources: {limits: {"+memory+"}}},", maxContainers+1) + "]}}"
	_, notes, _ := importText(t, crowded)
	require.Contains(t, notes, "over 100 containers")
}

func TestProfilesThatExistAreKept(t *testing.T) {
	for entries, want := range map[string][]string{
		"{models: [NVIDIA H100 NVL], profiles: [1g.24gb, 1g.12gb+me]}":                               {"1g.24gb", "1g.12gb+me"},
		"{models: [H100 NVL], profiles: [1g.10gb+me, 7g.90gb, 5g.50gb]}":                             {"1g.12gb+me", "7g.94gb"},
		"{models: [H100-PCIE-94GB], profiles: [1g.12gb]}, {models: [H100 NVL], profiles: [2g.24gb]}": {"1g.12gb", "2g.24gb"},
		"{models: [H100 NVL], profiles: [1g.12gb]}, {models: [H100 NVL], profiles: [2g.24gb]}":       {"1g.12gb"},
		"{models: [H100 NVL], profiles: [1g.12gb]}, {models: [H100], profiles: [1g.10gb]}":           {"1g.12gb"},
	} {
		documents, _, _ := importText(t, "nvidia: {migProfileAllowlist: ["+entries+"]}")
		parsed, err := config.Parse([]byte(documents[0]), backend.Vendors())
		require.NoError(t, err)
		require.Equal(t, want, parsed.For("NVIDIA H100 NVL", "gpu-0").Profiles, entries)
	}
}

func TestSettingsThatChangeWhatWorkloadsMeanAreObstacles(t *testing.T) {
	for text, want := range map[string]int{
		"{nvidia: {defaultGPUNum: 1, deviceSplitCount: 5}, hygon: {}}":    0,
		"nvidia: {defaultGPUNum: 2, resourceCoreName: example.com/cores}": 2,
		"vnpus: [{commonWord: Ascend310P, memoryFactor: 1024}]":           1,
		"vnpus: [{commonWord: Ascend910C, superPod: false}]":              1,
	} {
		_, notes, obstacles := importText(t, text)
		require.Equal(t, want, obstacles, notes)
	}
}

func TestHAMisSchedulerOutsideAPodIsNamed(t *testing.T) {
	_, notes, obstacles := importText(t, "{kind: Job, metadata: {name: j}, spec: {schedulerName: hami-scheduler, "+
		"tasks: [{template: {spec: {containers: [{name: c, resources: {limits: {"+memory+"}}}]}}}]}}")
	require.Contains(t, notes, "action needed: Job j has schedulerName hami-scheduler outside a pod")
	require.Equal(t, 1, obstacles)
}
