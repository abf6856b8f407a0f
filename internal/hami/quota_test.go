package hami

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
)

func TestQuotasAreCarriedOver(t *testing.T) {
	const quota = "{kind: ResourceQuota, spec: {hard: {limits.nvidia.com/gpumem: 3000, limits.nvidia.com/gpucores: 50}}}"
	for text, note := range map[string]string{
		quota: "left as it is: limits.nvidia.com/gpumem",
		strings.ReplaceAll(quota, "limits.", "requests."): "in place of requests.nvidia.com/gpucores",
	} {
		documents, notes, obstacles := importText(t, text)
		require.YAMLEq(t, quota, documents[0])
		require.Contains(t, notes, note)
		require.Zero(t, obstacles)
	}
	_, notes, _ := importText(t, strings.Replace(quota, "3000", `"0"`, 1))
	require.Contains(t, notes, "is 0, which allows nothing")
}

func TestClaimsNameTheClassOfTheirProfile(t *testing.T) {
	for _, test := range []struct {
		models string
		manifest
		want string
	}{
		{"H100-80GB", manifest{limits: "nvidia.com/gpumem: 9984"}, "1g.10gb.mig"},
		{"H100-80GB", manifest{limits: "nvidia.com/gpumem: 9985"}, "2g.20gb.mig"},
		{"A100-80GB H100-PCIE-80GB", manifest{limits: "nvidia.com/gpumem: 9900"}, "1g.10gb.mig 2g.20gb.mig"},
		{"H200", manifest{limits: memory + ", nvidia.com/gpucores: 50", annotations: "nvidia.com/vgpu-mode: mig"}, "4g.71gb.mig"},
		{"H200", manifest{limits: memory, annotations: useType + ": A30"}, "mig"},
		{"A30 A100 H100 H200 B200 GB200 B300 RTX-PRO-6000", manifest{limits: "nvidia.com/gpumem: 20000"}, "mig"},
		{"Ascend910A", manifest{limits: "huawei.com/Ascend910A-memory: 2048"}, "vir02.ascend910.vnpu"},
		{"Ascend310P3", manifest{limits: "huawei.com/Ascend310P-memory: 1, huawei.com/Ascend310P-core: 25"}, "vir02.ascend310p.vnpu"},

		// Without the models, a claim names no class that the first release's chart lacked.
		{"", manifest{limits: "nvidia.com/gpumem: 80000"}, "7g.80gb.mig mig"},
		{"Ascend310P", manifest{limits: "nvidia.com/gpumem: 9000"}, "1g.10gb.mig 2g.10gb.mig mig"},
		{"", manifest{limits: memory, annotations: useType + ": A30"}, "mig"},
		{"", manifest{limits: "huawei.com/Ascend910B3-memory: 16000"}, "vir10-3c-32g.vnpu vnpu"},
		{"H200", manifest{limits: "huawei.com/Ascend310P-memory: 1"}, "vnpu"},
		{"", manifest{limits: "huawei.com/Ascend910C-memory: 1"}, "vir05-1c-16g.vnpu vnpu npu-pair"},
	} {
		_, classes := importClasses(t, test.String(), strings.Fields(test.models)...)
		require.Equal(t, test.want, classes, test)
	}
	_, err := Options{Models: []string{"L4"}}.Import(strings.NewReader(manifest{limits: memory}.String()))
	require.ErrorContains(t, err, `--models has "L4", which is no NPU and no GPU with MIG`)
}

func TestAQueuedWorkloadGetsNoAlternatives(t *testing.T) {
	const job = "{kind: Job, metadata: {labels: {" + queueLabel + ": team}}, " +
		"spec: {template: {spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpumem: 9000}}}]}}}}"
	for models, want := range map[string]string{"": "mig", "H100-80GB": "1g.10gb.mig", "H100-80GB H200": "mig"} {
		name, classes := importClasses(t, job, strings.Fields(models)...)
		require.Equal(t, want, classes, models)
		require.Equal(t, "mig-9000mi-queued", name, "other workloads of the namespace have another template")
	}
}

// importClasses returns the name of a workload's template, and the classes of its request without their domains.
func importClasses(t *testing.T, workload string, models ...string) (name, classes string) {
	result, err := Options{Models: models}.Import(strings.NewReader(workload))
	require.NoError(t, err)
	document, _, _ := strings.Cut(string(result.Output), "---\n")
	template := decode[resourceapi.ResourceClaimTemplate](t, document)
	request := template.Spec.Spec.Devices.Requests[0]
	if request.Exactly != nil {
		classes = request.Exactly.DeviceClassName
	}
	for _, alternative := range request.FirstAvailable {
		classes += " " + alternative.DeviceClassName
	}
	return template.Name, strings.NewReplacer(".nvidia.com", "", ".huawei.com", "").Replace(strings.TrimSpace(classes))
}
