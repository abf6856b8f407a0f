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
}

func TestClaimsNameTheClassOfTheirProfile(t *testing.T) {
	for _, test := range []struct {
		models string
		manifest
		want string
	}{
		{"H100-PCIE-80GB", manifest{limits: "nvidia.com/gpumem: 9984"}, "1g.10gb.mig mig"},
		{"H100-PCIE-80GB", manifest{limits: "nvidia.com/gpumem: 9985"}, "2g.20gb.mig mig"},
		{"A100-80GB H100-PCIE-80GB", manifest{limits: "nvidia.com/gpumem: 9900"}, "1g.10gb.mig 2g.20gb.mig mig"},
		{"", manifest{limits: memory, annotations: useType + ": A30"}, "2g.12gb.mig mig"},
		{"", manifest{limits: "nvidia.com/gpumem: 80000"}, "7g.80gb.mig 3g.90gb.mig 3g.93gb.mig 7g.96gb.mig 7g.94gb.mig 3g.135gb.mig " +
			"7g.141gb.mig mig"},
		{"H200", manifest{limits: memory + ", nvidia.com/gpucores: 50", annotations: "nvidia.com/vgpu-mode: mig"}, "4g.71gb.mig mig"},
		{"", manifest{limits: "huawei.com/Ascend910B3-memory: 16000"}, "vir10-3c-32g.vnpu vnpu"},
		{"", manifest{limits: "huawei.com/Ascend910A-memory: 2048"}, "vir02.ascend910.vnpu vnpu"},
		{"", manifest{limits: "huawei.com/Ascend310P-memory: 1, huawei.com/Ascend310P-core: 25"}, "vir02.ascend310p.vnpu vnpu"},
		{"", manifest{limits: "huawei.com/Ascend910C-memory: 1"}, "vir05-1c-16g.vnpu vnpu npu-pair"},
	} {
		result, err := Options{Models: strings.Fields(test.models)}.Import(strings.NewReader(test.String()))
		require.NoError(t, err)
		document, _, _ := strings.Cut(string(result.Output), "---\n")
		var classes []string
		for _, alternative := range decode[resourceapi.ResourceClaimTemplate](t, document).Spec.Spec.Devices.Requests[0].FirstAvailable {
			classes = append(classes, alternative.DeviceClassName)
		}
		require.Equal(t, test.want, strings.NewReplacer(".nvidia.com", "", ".huawei.com", "").Replace(strings.Join(classes, " ")))
	}
	_, err := Options{Models: []string{"L4"}}.Import(strings.NewReader(manifest{limits: memory}.String()))
	require.ErrorContains(t, err, `--models has "L4", which is no GPU with MIG`)
}
