package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/hami"
)

// testKubernetesOwnQuotas has the API server judge the claims that Kerf's commands write, each under a quota of zero.
// It needs an H100, an L4 and a 910B3.
func testKubernetesOwnQuotas(t *testing.T, c *cluster) {
	const byClass = corev1.ResourceClaimsPerClass
	tests := []struct {
		// claim has the flags of `kubectl kerf claim`. Otherwise limits are those of a pod for the importer.
		claim, limits string
		models        []string
		key           string
		allowed       bool
	}{
		{claim: "--profile 7g.80gb", key: "requests.nvidia.com/mig-7g.80gb"},
		{claim: "--profile 7g.80gb", key: "7g.80gb.mig.nvidia.com" + byClass},
		{claim: "--profile 7g.80gb", key: "mig.nvidia.com" + byClass},
		{claim: "--profile 1g.10gb", key: "requests.nvidia.com/mig-7g.80gb", allowed: true},
		{claim: "--memory 9Gi --vendor nvidia", key: "requests.nvidia.com/mig-1g.10gb"},
		{claim: "--profile whole --model L4", key: "requests.nvidia.com/gpu"},
		{claim: "--share --memory 6Gi", key: "shared.gpu.nvidia.com" + byClass},
		{claim: "--profile whole --vendor ascend", key: "requests.huawei.com/Ascend910B3"},
		{claim: "--profile whole --vendor ascend", key: "requests.huawei.com/Ascend910"},
		{claim: "--profile vir05_1c_16g", key: "requests.huawei.com/Ascend910-5c.1cpu.16g"},
		{limits: "nvidia.com/gpumem: 70000", key: "requests.nvidia.com/mig-7g.80gb"},
		{limits: "nvidia.com/gpumem: 9000", key: "requests.nvidia.com/mig-1g.10gb"},
		{limits: "nvidia.com/gpumem: 9000", models: []string{"H200"}, key: "requests.nvidia.com/mig-1g.18gb"},
		{limits: "nvidia.com/gpumem: 9000", key: "mig.nvidia.com" + byClass},
		{limits: "nvidia.com/gpumem: 9000", key: "requests.nvidia.com/mig-7g.80gb", allowed: true},
		{limits: "nvidia.com/gpumem: 9000, nvidia.com/gpucores: 100", key: "requests.nvidia.com/gpu"},
		{limits: "huawei.com/Ascend910B3-memory: 20000", key: "requests.huawei.com/Ascend910-10c.3cpu.32g"},
		{limits: "huawei.com/Ascend310P-memory: 3000", models: []string{"Ascend310P"}, key: "requests.huawei.com/Ascend310P-2c"},
	}
	for i, test := range tests {
		team := fmt.Sprint("by-class-", i)
		_, err := c.Client().CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team}},
			metav1.CreateOptions{})
		require.NoError(t, err)
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "none"}}
		quota.Spec.Hard = corev1.ResourceList{corev1.ResourceName(test.key): resource.MustParse("0")}
		_, err = c.Client().CoreV1().ResourceQuotas(team).Create(t.Context(), quota, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	piped := c.plugin("claim", "--profile", "1g.10gb").requireSuccess(t)
	assert.Contains(t, piped, "deviceClassName: mig.nvidia.com", "without -n, the quotas of every namespace count")
	for i, test := range tests {
		team := fmt.Sprint("by-class-", i)
		var written string
		if test.claim != "" {
			written = c.plugin(strings.Fields("claim -n " + team + " " + test.claim)...).requireSuccess(t)
		} else {
			pod := "{kind: Pod, spec: {containers: [{name: c, resources: {limits: {" + test.limits + "}}}]}}"
			result, err := hami.Options{Models: test.models}.Import(strings.NewReader(pod))
			require.NoError(t, err)
			written = string(result.Output)
		}
		var template resourceapi.ResourceClaimTemplate
		require.NoError(t, yaml.Unmarshal([]byte(written), &template))
		c.eventually(func(t *assert.CollectT) {
			quota, err := c.Client().CoreV1().ResourceQuotas(team).Get(c.t.Context(), "none", metav1.GetOptions{})
			require.NoError(t, err)
			require.NotEmpty(t, quota.Status.Used)
		})
		claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim"}, Spec: template.Spec.Spec}
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := c.Client().ResourceV1().ResourceClaims(team).Create(t.Context(), claim, dryRun)
		if test.allowed {
			assert.NoError(t, err, test)
		} else {
			assert.ErrorContains(t, err, "exceeded quota: none, requested: "+test.key, test)
		}
	}
}
