package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/test/lab"
)

// render returns one of the chart's templates, for a release whose name and namespace are not the lab's.
func (c *cluster) render(template, values string) []byte {
	c.t.Helper()
	chart, err := lab.ChartDir()
	require.NoError(c.t, err)
	return []byte(c.helm("template", "gpus", chart, "--namespace", "ops", "--kube-version", "1.37.0",
		"--show-only", "templates/"+template, "--set", "image.repository=kerf", "--set", values))
}

// testNetworkPolicy checks whom the policy selects and admits. The lab has no network plugin that would enforce it.
func testNetworkPolicy(t *testing.T, c *cluster) {
	const on = "networkPolicy.enabled=true"
	policyWith := func(values string) (policy networkingv1.NetworkPolicy) {
		require.NoError(t, yaml.UnmarshalStrict(c.render("networkpolicy.yaml", values), &policy))
		policy.Namespace = lab.Namespace
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := c.Client().NetworkingV1().NetworkPolicies(lab.Namespace).Create(t.Context(), &policy, dryRun)
		require.NoError(t, err)
		require.Len(t, policy.Spec.Ingress, 1)
		return policy
	}
	selects := func(selector *metav1.LabelSelector, podLabels labels.Set) bool {
		matcher, err := metav1.LabelSelectorAsSelector(selector)
		require.NoError(t, err)
		return matcher.Matches(podLabels)
	}
	var driver appsv1.DaemonSet
	var controller appsv1.Deployment
	require.NoError(t, yaml.Unmarshal(c.render("daemonset.yaml", on), &driver))
	require.NoError(t, yaml.Unmarshal(c.render("controller/deployment.yaml", on), &controller))

	policy := policyWith(on + ",networkPolicy.from[0].ipBlock.cidr=10.0.0.0/28").Spec
	rule := policy.Ingress[0]
	for _, pod := range []*corev1.PodTemplateSpec{&driver.Spec.Template, &controller.Spec.Template} {
		require.True(t, selects(&policy.PodSelector, pod.Labels))
		require.Equal(t, pod.Spec.Containers[0].Ports[0].ContainerPort, rule.Ports[0].Port.IntVal)
	}
	require.False(t, selects(&policy.PodSelector, c.driverPod().Labels), "another release")
	require.Len(t, rule.From, 2)
	require.True(t, selects(rule.From[0].PodSelector, controller.Spec.Template.Labels))
	require.Nil(t, rule.From[0].NamespaceSelector, "a tenant can give its pods any label")
	require.Equal(t, "10.0.0.0/28", rule.From[1].IPBlock.CIDR)

	require.NotEmpty(t, policyWith(on + ",controller.enabled=false").Spec.Ingress[0].From, "a rule without peers admits everybody")
}

func testTenantsGroups(t *testing.T, c *cluster) {
	require.Contains(t, string(c.render("roles.yaml", "tenants=null")), "system:authenticated", "as with an older chart's values")
	require.NotContains(t, string(c.render("roles.yaml", "tenants.groups=null")), "ClusterRoleBinding")
}
