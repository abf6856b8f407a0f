package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

// admit is admitWith for a pod whose only metadata are annotations.
func (c *cluster) admit(annotations, spec string) (pod corev1.Pod, warnings string) {
	c.t.Helper()
	return c.admitWith("annotations: {"+annotations+"}", spec)
}

// admitWith returns a pod as the API server would store it, and the server's warnings.
// The metadata and the spec are the insides of YAML flow mappings.
func (c *cluster) admitWith(metadata, spec string) (pod corev1.Pod, warnings string) {
	c.t.Helper()
	manifest := fmt.Appendf(nil, "{metadata: {name: trial, %s}, spec: {%s}}", metadata, spec)
	require.NoError(c.t, yaml.UnmarshalStrict(manifest, &pod))
	var written strings.Builder
	config := c.RESTConfig()
	config.WarningHandler = rest.NewWarningWriter(&written, rest.WarningWriterOptions{})
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace)
	stored, err := pods.Create(c.t.Context(), &pod, metav1.CreateOptions{DryRun: dryRunAll})
	require.NoError(c.t, err)
	return *stored, written.String()
}

// steeringOf tells from a pod's node affinity how the pod was steered.
func steeringOf(pod corev1.Pod) string {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return "none"
	}
	weights := map[string]int32{}
	for _, term := range pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		if match := term.Preference.MatchExpressions[0]; match.Key == v1alpha1.LabelFullness && match.Operator == corev1.NodeSelectorOpIn {
			weights[match.Values[0]] = term.Weight
		}
	}
	switch {
	case weights["75"] > weights["25"]:
		return "pack"
	case weights["75"] < weights["25"]:
		return "spread"
	}
	return "none"
}

// testSteering needs a lab of one idle H100.
func testSteering(_ *testing.T, c *cluster) {
	const (
		plain   = "containers: [{name: main, image: none}]"
		claimed = plain + ", resourceClaims: [{name: gpu, resourceClaimName: gpu}]"
		byName  = "containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]"
		inZone  = "{matchExpressions: [{key: zone, operator: Exists}]}"
	)

	c.run("the label follows the claims", func(_ *testing.T, c *cluster) {
		awaitFullness := func(want v1alpha1.Fullness) {
			c.eventually(func(t *assert.CollectT) {
				node, err := c.Client().CoreV1().Nodes().Get(c.t.Context(), lab.NodeName, metav1.GetOptions{})
				require.NoError(t, err)
				require.EqualValues(t, want, node.Labels[v1alpha1.LabelFullness])
			})
		}
		awaitFullness(v1alpha1.FullnessNext)
		c.start("small", migRequest("1g.10gb"))
		awaitFullness(v1alpha1.Fullness25)
		c.stop("small")
		awaitFullness(v1alpha1.FullnessNext)
	})

	c.run("alerts", checkControllerAlerts)

	c.run("pods are steered unless they have a preference", func(t *testing.T, c *cluster) {
		for _, test := range []struct{ want, annotations, spec, warning string }{
			{want: "pack", spec: claimed},
			{want: "pack", spec: byName},
			{want: "pack", spec: plain + ", initContainers: [{name: init, image: none, resources: {limits: {huawei.com/Ascend310P: 1}}}]"},
			{want: "pack", spec: byName, annotations: "hami.io/node-scheduler-policy: binpack"},
			{want: "pack", spec: byName, annotations: "hami.io/node-scheduler-policy: spread, kerf.dev/steering: pack"},
			{want: "spread", spec: byName, annotations: "hami.io/node-scheduler-policy: spread"},
			{want: "spread", spec: byName, annotations: "kerf.dev/steering: spread"},
			{want: "none", spec: byName, annotations: "kerf.dev/steering: none"},
			{want: "none", spec: byName, annotations: "kerf.dev/steering: tight", warning: "write pack, spread or none"},
			{want: "pack", spec: byName, annotations: "hami.io/gpu-scheduler-policy: spread", warning: "order: spread"},
			{want: "none", spec: plain},
			{want: "none", spec: strings.Replace(byName, "gpu: 1", "gpu: 0", 1)},
			{want: "none", spec: strings.Replace(byName, "nvidia.com", "example.com", 1) + ", nodeName: a"},
			{want: "none", spec: byName + ", schedulerName: volcano"},
			{want: "none", spec: claimed + ", nodeName: a"},
			{want: "none", spec: byName + ", nodeName: a", warning: "will have no device"},
			{want: "none", spec: byName + `, topologySpreadConstraints: [
				{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]`},
			{want: "none", spec: byName + `, affinity: {nodeAffinity: {
				preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: ` + inZone + `}]}}`},
			{want: "none", spec: byName + `, affinity: {podAntiAffinity: {
				preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}}}]}}`},
		} {
			pod, warnings := c.admit(test.annotations, test.spec)
			assert.Equal(t, test.want, steeringOf(pod), test)
			assert.Equal(t, test.warning != "", warnings != "", "%v: %s", test, warnings)
			assert.Contains(t, warnings, test.warning)
		}
	})

	c.run("replicas are still spread over zones", func(t *testing.T, c *cluster) {
		pod, _ := c.admitWith("labels: {app: web, pod-template-hash: abc}", byName)
		require.Equal(t, corev1.LabelTopologyZone, pod.Spec.TopologySpreadConstraints[0].TopologyKey)
		require.Equal(t, map[string]string{"pod-template-hash": "abc"}, pod.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels)
	})

	c.run("a namespace sets the default", func(t *testing.T, c *cluster) {
		c.kubectl("label", "namespace", namespace, v1alpha1.AnnotationSteering+"=none")
		defer c.kubectl("label", "namespace", namespace, v1alpha1.AnnotationSteering+"-")
		c.eventually(func(t *assert.CollectT) {
			pod, _ := c.admit("", byName)
			require.Nil(t, pod.Spec.Affinity)
			require.Empty(t, pod.Spec.TopologySpreadConstraints)
		})
		pod, _ := c.admit("kerf.dev/steering: pack", byName)
		require.Equal(t, "pack", steeringOf(pod))
	})

	c.run("a required affinity stays", func(t *testing.T, c *cluster) {
		pod, _ := c.admit("", byName+", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+
			inZone+"]}}}")
		require.Equal(t, "pack", steeringOf(pod))
		require.NotNil(t, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
		require.Len(t, pod.Spec.TopologySpreadConstraints, 1, "the constraint that displaces the default spreading")
	})
}
