package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/controller/topology"
	"github.com/kerf-dra/kerf/test/lab"
)

const (
	class910A = "ascend910a.npu.huawei.com"
	// The templates for two and four chips of that class.
	twoOf910A, fourOf910A = "kerf-ascend-2x-910a." + class910A, "kerf-ascend-4x-910a." + class910A
)

func TestTopology(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "910a:8,l4,t4:2", Controller: true})
	c.awaitTemplates(npuPod("trial", "", 4), fourOf910A)
	c.awaitTemplates(podWith("trial", "", "containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 2}}}]"),
		"kerf-nvidia-2x.gpu.nvidia.com")
	c.run("which limits become claims", testConversion)
	c.run("a LimitRange does not bring the limit back", testLimitRange)
	c.run("a limit under a quota with scopes stays", testScopedQuota)
	c.run("the policies pass the type check", testPolicyTypes)
	c.run("sizes that cannot work are refused", testRefusals)
	c.run("a claim without constraints gets one", testClaimConstraints)
	c.run("the controller may write no other template", testTemplateRights)
	c.run("the API server accepts the claim for every kind of server", testLargestClaim)
	c.run("a limit gets the idle ring, within its quota", testIdleRing)
	c.run("a pod that could run on a device plugin keeps its limits", testBesideDevicePlugin)
}

// podWith returns a manifest. The metadata and the spec are the insides of YAML flow mappings.
func podWith(name, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {terminationGracePeriodSeconds: 1, %s}}",
		name, metadata, spec)
}

func npuContainer(name string, count int, more string) string {
	return fmt.Sprintf("{name: %s, image: %s, resources: {limits: {huawei.com/Ascend910A: %d}}, %s}", name, lab.ProbeImage, count, more)
}

func npuPod(name, metadata string, count int) string {
	return podWith(name, metadata, "containers: ["+npuContainer("main", count, "")+"]")
}

func (c *cluster) dryRun(manifest string) result {
	cmd := c.Kubectl(c.t.Context(), "create", "--dry-run=server", "--output=yaml", "--filename=-")
	cmd.Stdin = strings.NewReader(manifest)
	return c.inLab(cmd)
}

// admitted returns a pod as the API server would store it.
func (c *cluster) admitted(t require.TestingT, manifest string) (pod corev1.Pod) {
	got := c.dryRun(manifest)
	require.Zero(t, got.code, got.stderr)
	require.NoError(t, yaml.Unmarshal([]byte(got.stdout), &pod))
	return pod
}

// devicesOf says for each container, with the init containers first, which templates or how many 910As it asks for.
func devicesOf(pod corev1.Pod) (devices []string) {
	templates := map[string]string{}
	for _, claim := range pod.Spec.ResourceClaims {
		templates[claim.Name] = *claim.ResourceClaimTemplateName
	}
	for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
		var asked []string
		for _, claim := range container.Resources.Claims {
			asked = append(asked, templates[claim.Name])
		}
		if count, found := container.Resources.Requests["huawei.com/Ascend910A"]; found && !count.IsZero() {
			asked = append(asked, count.String())
		}
		devices = append(devices, strings.Join(asked, "+"))
	}
	return devices
}

// awaitTemplates waits until the API server has rules by which a pod's only container asks for this.
func (c *cluster) awaitTemplates(manifest, want string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) { require.Equal(t, []string{want}, devicesOf(c.admitted(t, manifest))) })
}

func testConversion(t *testing.T, c *cluster) {
	main := func(count int) string { return "containers: [" + npuContainer("main", count, "") + "]" }
	first := func(count int, more string) string {
		return ", initContainers: [" + npuContainer("first", count, more) + "]"
	}
	const queued = "labels: {kueue.x-k8s.io/queue-name: a}"
	for _, test := range []struct {
		metadata, spec string
		want           []string
		claims         int
	}{
		{"", main(1), []string{"1"}, 0},
		{"", main(8), []string{"8"}, 0},
		{"", main(2), []string{twoOf910A}, 1},
		{"", "containers: [" + npuContainer("a", 2, "") + "," + npuContainer("b", 1, "") + "," + npuContainer("c", 2, "") + "]",
			[]string{twoOf910A, "1", twoOf910A}, 2},
		{"", main(4) + first(1, ""), []string{fourOf910A, fourOf910A}, 1},
		{"", main(2) + first(4, ""), []string{"4", "2"}, 0},
		{"", main(4) + first(2, "restartPolicy: Always"), []string{twoOf910A, fourOf910A}, 2},
		{"", main(4) + ", schedulerName: volcano", []string{"4"}, 0},
		{"annotations: {kerf.dev/topology: never}", main(5), []string{"5"}, 0},
		{"namespace: exempt", main(4), []string{"4"}, 0},
		{"namespace: exempt, annotations: {kerf.dev/topology: auto}", main(4), []string{fourOf910A}, 1},
		{queued, main(4), []string{"4"}, 0},
		{queued + ", annotations: {kerf.dev/topology: always}", main(4), []string{fourOf910A}, 1},
	} {
		if strings.Contains(test.metadata, "exempt") {
			c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: exempt, labels: {kerf.dev/topology: never}}}`)
		}
		var pod corev1.Pod
		// A new namespace has no service account at first.
		c.eventually(func(t *assert.CollectT) { pod = c.admitted(t, podWith("trial", test.metadata, test.spec)) })
		assert.Equal(t, test.want, devicesOf(pod), test)
		assert.Len(t, pod.Spec.ResourceClaims, test.claims, test)
	}

	converted := c.admitted(t, npuPod("trial", "", 4))
	require.True(t, converted.Spec.Containers[0].Resources.Limits.Name("huawei.com/Ascend910A", "").IsZero())
	require.Equal(t, "pack", steeringOf(converted))
	duplicate, err := yaml.Marshal(converted)
	require.NoError(t, err)
	require.Equal(t, converted.Spec, c.admitted(t, string(duplicate)).Spec)
}

func testLimitRange(t *testing.T, c *cluster) {
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ranged}}`)
	c.apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: npus, namespace: ranged},
  spec: {limits: [{type: Container, default: {huawei.com/Ascend910A: 1}}]}}`)
	c.awaitTemplates(podWith("trial", "namespace: ranged", "containers: [{name: main, image: none}]"), "1")
	require.Equal(t, []string{fourOf910A}, devicesOf(c.admitted(t, npuPod("trial", "namespace: ranged", 4))))
}

func testScopedQuota(t *testing.T, c *cluster) {
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: scoped}}`)
	c.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: npus, namespace: scoped},
  spec: {hard: {requests.huawei.com/Ascend910A: 2}, scopes: [NotTerminating]}}`)
	const insists = "namespace: scoped, annotations: {kerf.dev/topology: always}"
	c.awaitTemplates(npuPod("trial", insists, 2), "2")
	require.Contains(t, c.dryRun(npuPod("trial", insists, 4)).stderr, "exceeded quota")
	require.Equal(t, []string{fourOf910A}, devicesOf(c.admitted(t, npuPod("trial", "", 4))), "in another namespace")
	c.kubectl("delete", "quota", "npus", "--namespace=scoped")
	c.awaitTemplates(npuPod("trial", insists, 4), fourOf910A)
}

func testPolicyTypes(t *testing.T, c *cluster) {
	var policies *admissionv1.ValidatingAdmissionPolicyList
	c.eventually(func(check *assert.CollectT) {
		var err error
		policies, err = c.Client().AdmissionregistrationV1().ValidatingAdmissionPolicies().List(t.Context(), metav1.ListOptions{})
		require.NoError(check, err)
		require.NotEmpty(check, policies.Items)
		for _, policy := range policies.Items {
			require.NotNil(check, policy.Status.TypeChecking, policy.Name)
		}
	})
	for _, policy := range policies.Items {
		assert.Empty(t, policy.Status.TypeChecking.ExpressionWarnings, policy.Name)
	}
}

// claimFor returns a manifest. The request and the constraints are the insides of YAML flow collections.
func claimFor(request, constraints string) string {
	return fmt.Sprintf("---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: trial}, "+
		"spec: {devices: {requests: [{name: r, %s}], constraints: [%s]}}}", request, constraints)
}

func countOf910A(count int) string {
	return fmt.Sprintf("deviceClassName: %s, count: %d", class910A, count)
}

func testRefusals(t *testing.T, c *cluster) {
	limits := func(limits string) string {
		return podWith("trial", "", "containers: [{name: main, image: none, resources: {"+limits+"}}]")
	}
	const sizes = "on a 910A server a job works only with 1, 2, 4 or 8 chips"
	template := "---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: trial}, " +
		"spec: {spec: {devices: {requests: [{name: r, exactly: {" + countOf910A(3) + "}}]}}}}"
	for _, test := range []struct{ manifest, want string }{
		{npuPod("trial", "", 5), "huawei.com/Ascend910A: 5 cannot work: " + sizes},
		{npuPod("trial", "annotations: {kerf.dev/topology: off-by-one}", 4), "write auto, always or never"},
		{limits("limits: {huawei.com/Ascend910-4c: 2}"), "only one vNPU"},
		{limits("limits: {huawei.com/Ascend910-4c: 1, huawei.com/Ascend910-8c: 1}"), "only one vNPU"},
		{limits("limits: {huawei.com/Ascend910A: 4}, requests: {huawei.com/Ascend910A: 2}"), "must be equal to"},
		{claimFor("exactly: {"+countOf910A(6)+"}", ""), sizes},
		{claimFor("exactly: {deviceClassName: vnpu.huawei.com, count: 2}", ""), "only one vNPU"},
		{template, sizes},
	} {
		assert.Contains(t, c.dryRun(test.manifest).stderr, test.want, test.manifest)
	}
	const fromTemplate = "name: trial, annotations: {resource.kubernetes.io/pod-claim-name: npus}"
	c.dryRun(strings.Replace(claimFor("exactly: {"+countOf910A(3)+"}", ""), "name: trial", fromTemplate, 1)).requireSuccess(t)
	c.dryRun(limits("limits: {huawei.com/Ascend910-4c: 1}")).requireSuccess(t)
	c.dryRun(strings.Replace(template, "{spec:", "{metadata: {annotations: {kerf.dev/topology: never}}, spec:", 1)).requireSuccess(t)
}

func testClaimConstraints(t *testing.T, c *cluster) {
	for _, test := range []struct{ request, constraints, want string }{
		{"exactly: {" + countOf910A(4) + "}", "", "npu.huawei.com/hccsGroup[r]"},
		{"exactly: {" + countOf910A(4) + `, selectors: [{cel: {expression: "true"}}]}`, "", ""},
		{"exactly: {deviceClassName: other.example.com, count: 2}", "", ""},
		{"exactly: {" + countOf910A(8) + "}", "", ""},
		{"exactly: {deviceClassName: " + class910A + ", allocationMode: All}", "", ""},
		{"exactly: {" + countOf910A(4) + "}", "{matchAttribute: npu.huawei.com/type}", "npu.huawei.com/type[]"},
		{"firstAvailable: [{name: a, " + countOf910A(5) + "}, {name: b, " + countOf910A(2) + "}]", "", "npu.huawei.com/hccsGroup[r/b]"},
		{"exactly: {deviceClassName: gpu.nvidia.com, count: 2}", "", "gpu.nvidia.com/productName[r]"},
	} {
		var claim resourceapi.ResourceClaim
		require.NoError(t, yaml.Unmarshal([]byte(c.dryRun(claimFor(test.request, test.constraints)).requireSuccess(t)), &claim))
		var got strings.Builder
		for _, constraint := range claim.Spec.Devices.Constraints {
			fmt.Fprintf(&got, "%s%v", *constraint.MatchAttribute, constraint.Requests)
		}
		assert.Equal(t, test.want, got.String(), test)
	}
}

func testTemplateRights(t *testing.T, c *cluster) {
	config := c.RESTConfig()
	config.Impersonate.UserName = "system:serviceaccount:" + lab.Namespace + ":" + lab.ControllerName
	asController := kubernetes.NewForConfigOrDie(config).ResourceV1().ResourceClaimTemplates(namespace)
	template := &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "kerf-of-a-user"}}
	_, err := asController.Create(t.Context(), template, metav1.CreateOptions{})
	require.ErrorContains(t, err, "only its own templates")
	_, err = c.Client().ResourceV1().ResourceClaimTemplates(namespace).Create(t.Context(), template, metav1.CreateOptions{})
	require.NoError(t, err)
	require.ErrorContains(t, asController.Delete(t.Context(), template.Name, metav1.DeleteOptions{}), "only its own templates")
	c.kubectl("delete", "resourceclaimtemplate", template.Name)
}

func testLargestClaim(t *testing.T, c *cluster) {
	spec, known := topology.ClaimSpec("kerf-ascend-8x-300i-910a-910b-910c-duo-none.npu.huawei.com")
	require.True(t, known)
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: spec}
	_, err := c.Client().ResourceV1().ResourceClaims(namespace).Create(t.Context(), claim, metav1.CreateOptions{DryRun: []string{"All"}})
	require.NoError(t, err)
}

// chipsOf waits for a converted pod to run, and returns the devices of its claim.
func (c *cluster) chipsOf(pod string) (chips []string) {
	c.probe(pod)
	for _, d := range c.allocated(*c.pod(pod).Status.ResourceClaimStatuses[0].ResourceClaimName) {
		chips = append(chips, d.Name)
	}
	return chips
}

func testIdleRing(t *testing.T, c *cluster) {
	awaitUsed := func(want string) {
		c.eventually(func(t *assert.CollectT) {
			require.Equal(t, want, c.kubectl("get", "quota", "npus", "-o", `jsonpath={.status.used.requests\.huawei\.com/Ascend910A}`))
		})
	}
	c.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: npus}, spec: {hard: {requests.huawei.com/Ascend910A: 7}}}`)
	awaitUsed("0")
	c.apply(npuPod("one", "", 1))
	c.probe("one")
	c.apply(npuPod("four", "", 4))
	require.ElementsMatch(t, []string{"npu-4", "npu-5", "npu-6", "npu-7"}, c.chipsOf("four"))
	awaitUsed("5")
	c.apply(npuPod("two", "", 2))
	require.Subset(t, []string{"npu-1", "npu-2", "npu-3"}, c.chipsOf("two"))
	awaitUsed("7")

	c.apply(npuPod("over", "", 2))
	require.Contains(t, c.waitForWarning("Pod", "over", "FailedResourceClaimCreation"), "exceeded quota")
	c.awaitCause(explain.OverQuota, "over")
	c.kubectl("delete", "quota", "npus")
	c.awaitCause(explain.Full, "over")

	c.apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}`)
	c.apply(podWith("urgent", "", "priorityClassName: urgent, containers: ["+npuContainer("main", 4, "")+"]"))
	require.ElementsMatch(t, []string{"npu-4", "npu-5", "npu-6", "npu-7"}, c.chipsOf("urgent"), "it preempts the pod with four")

	c.deletePods("over", "two", "urgent")
	c.eventually(func(t *assert.CollectT) { require.Empty(t, c.kubectl("get", "resourceclaimtemplates", "-o", "name")) })
}

// testBesideDevicePlugin expects npu-0 to be held.
func testBesideDevicePlugin(t *testing.T, c *cluster) {
	c.apply(`{apiVersion: v1, kind: Node, metadata: {name: old}, spec: {unschedulable: true}}`)
	offer := func(count string) {
		// None is allocatable, as while the plugin restarts.
		c.kubectl("patch", "node", "old", "--subresource=status", "-p",
			`{"status":{"capacity":{"huawei.com/Ascend910A":"`+count+`"},"allocatable":{"huawei.com/Ascend910A":"0"}}}`)
	}
	offer("8")
	c.awaitTemplates(npuPod("trial", "", 4), "4")
	c.awaitTemplates(npuPod("trial", "", 5), "5")
	insists := c.admitted(t, npuPod("trial", "annotations: {kerf.dev/topology: always}", 4))
	require.Equal(t, []string{fourOf910A}, devicesOf(insists))
	require.Empty(t, insists.Spec.Containers[0].Resources.Limits, "a kubelet that remembers the plugin would refuse a zero")

	c.apply(npuPod("straddles", "", 4))
	require.Contains(t, c.waitForWarning("Pod", "straddles", "UnsuitableChips"), "differ in their hccsGroup")

	offer("0")
	c.awaitTemplates(npuPod("trial", "", 4), fourOf910A)
}
