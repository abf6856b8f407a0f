package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/test/lab"
)

// byPolicy is in the message of a request that RBAC allows and an admission policy refuses.
const byPolicy = "ValidatingAdmissionPolicy"

var dryRunAll = []string{metav1.DryRunAll}

// testControllerRights makes requests as the controller's service account, all as dry runs.
func testControllerRights(_ *testing.T, c *cluster) {
	c.run("on nodes", testRightsOnNodes)
	c.run("on pods", testRightsOnPods)
	c.run("on DeviceTaintRules", testRightsOnTaintRules)
}

func (c *cluster) clientOfController() kubernetes.Interface {
	config := c.RESTConfig()
	config.Impersonate.UserName = "system:serviceaccount:" + lab.Namespace + ":" + lab.ControllerName
	return kubernetes.NewForConfigOrDie(config)
}

// checkPatches tries the operations of JSON patches.
func checkPatches(t *testing.T, try func(patch []byte) error, allowed, refused []string) {
	t.Helper()
	for _, operation := range allowed {
		assert.NoError(t, try([]byte("["+operation+"]")), operation)
	}
	for _, operation := range refused {
		assert.ErrorContains(t, try([]byte("["+operation+"]")), byPolicy, operation)
	}
}

func addAt(path, value string) string {
	return `{"op": "add", "path": "` + path + `", "value": ` + value + `}`
}

func removeAt(path string) string { return `{"op": "remove", "path": "` + path + `"}` }

func testRightsOnNodes(t *testing.T, c *cluster) {
	c.kubectl("taint", "node", lab.NodeName, "theirs:PreferNoSchedule")
	nodes := c.clientOfController().CoreV1().Nodes()
	checkPatches(t, func(patch []byte) error {
		_, err := nodes.Patch(t.Context(), lab.NodeName, types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRunAll})
		return err
	}, []string{
		addAt("/metadata/labels/kerf.dev~1fullness", `"75"`),
		addAt("/spec/taints/-", `{"key": "kerf.dev/reserved", "value": "plan", "effect": "NoSchedule"}`),
	}, []string{
		addAt("/metadata/labels/zone", `"a"`),
		addAt("/metadata/labels/kubernetes.io~1os", `"other"`),
		removeAt("/metadata/labels/kubernetes.io~1os"),
		addAt("/spec/taints/-", `{"key": "other", "effect": "NoSchedule"}`),
		addAt("/spec/taints/-", `{"key": "kerf.dev/reserved", "effect": "NoExecute"}`),
		removeAt("/spec/taints/0"),
		addAt("/spec/unschedulable", `true`),
		addAt("/spec/providerID", `"other"`),
		addAt("/spec/podCIDR", `"10.9.0.0/24"`),
		addAt("/metadata/annotations/other", `"a"`),
		addAt("/metadata/finalizers", `["example.com/other"]`),
		addAt("/metadata/ownerReferences", `[{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]`),
	})
	c.kubectl("taint", "node", lab.NodeName, "theirs-")
}

func testRightsOnPods(t *testing.T, c *cluster) {
	// The gate keeps the pod as it is.
	c.submit(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs", Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"a": "b"}},
		Spec: corev1.PodSpec{
			InitContainers:  []corev1.Container{{Name: "init", Image: "none"}},
			Containers:      []corev1.Container{{Name: "main", Image: "none"}},
			SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/gate"}},
		},
	})
	pods := c.clientOfController().CoreV1().Pods(namespace)
	checkPatches(t, func(patch []byte) error {
		_, err := pods.Patch(t.Context(), "theirs", types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRunAll})
		return err
	}, []string{
		addAt("/metadata/annotations/kerf.dev~1retried-at", `"2026-01-01T00:00:00Z"`),
		addAt("/spec/tolerations/-", `{"key": "kerf.dev/reserved", "operator": "Equal", "value": "plan", "effect": "NoSchedule"}`),
	}, []string{
		addAt("/metadata/annotations/other", `"a"`),
		addAt("/metadata/annotations/a", `"other"`),
		removeAt("/metadata/annotations/a"),
		addAt("/spec/tolerations/-", `{"key": "other", "operator": "Exists"}`),
		addAt("/spec/tolerations/-", `{"operator": "Exists"}`),
		addAt("/spec/tolerations/0/tolerationSeconds", `1`),
		addAt("/spec/containers/0/image", `"other"`),
		addAt("/spec/initContainers/0/image", `"other"`),
		addAt("/metadata/annotations/kerf.dev~1do-not-move", `"false"`),
		addAt("/metadata/labels/other", `"a"`),
		removeAt("/metadata/labels/a"),
		addAt("/metadata/finalizers", `["example.com/other"]`),
		addAt("/metadata/ownerReferences", `[{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]`),
		addAt("/spec/activeDeadlineSeconds", `1`),
		addAt("/spec/nodeSelector", `{"zone": "a"}`),
		removeAt("/spec/schedulingGates/0"),
	})
	c.deletePods("theirs")
}

func testRightsOnTaintRules(t *testing.T, c *cluster) {
	rule := func(key string, effect resourceapi.DeviceTaintEffect) *resourceapi.DeviceTaintRule {
		return &resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &resourceapi.DeviceTaintSelector{Pool: new("none")},
			Taint:          resourceapi.DeviceTaint{Key: key, Effect: effect},
		}}
	}
	rules := c.clientOfController().ResourceV1().DeviceTaintRules()
	create := func(key string, effect resourceapi.DeviceTaintEffect) error {
		_, err := rules.Create(t.Context(), rule(key, effect), metav1.CreateOptions{DryRun: dryRunAll})
		return err
	}
	assert.NoError(t, create(v1alpha1.TaintReserved, resourceapi.DeviceTaintEffectNoSchedule))
	assert.ErrorContains(t, create(v1alpha1.TaintReserved, resourceapi.DeviceTaintEffectNoExecute), byPolicy)
	assert.ErrorContains(t, create(v1alpha1.TaintCordoned, resourceapi.DeviceTaintEffectNoSchedule), byPolicy)

	asAdmin := c.Client().ResourceV1().DeviceTaintRules()
	_, err := asAdmin.Create(t.Context(), rule(v1alpha1.TaintCordoned, resourceapi.DeviceTaintEffectNoSchedule), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.ErrorContains(t, rules.Delete(t.Context(), "theirs", metav1.DeleteOptions{DryRun: dryRunAll}), byPolicy)
	assert.ErrorContains(t, rules.DeleteCollection(t.Context(), metav1.DeleteOptions{DryRun: dryRunAll}, metav1.ListOptions{}), byPolicy)
	require.NoError(t, asAdmin.Delete(t.Context(), "theirs", metav1.DeleteOptions{}))
}
