package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/test/lab"
)

var (
	preemptionTrials = flag.Int("room.trials", 2, "how many times TestControllerMakesRoom preempts")
	allArrivalOrders = flag.Bool("room.all-orders", false, "have TestControllerMakesRoom try all 12 orders of arrival")
)

func TestControllerMakesRoom(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lab.Options{Hardware: "h100-80", Controller: true})
	c.run("by preemption", testPreemption)
	c.run("by moves", testMoves)
}

// migDeployment is a Deployment whose pods each ask for one partition.
func migDeployment(name, profile string, replicas int, movable bool) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[3]d,
		selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s, kerf.dev/movable: "%[4]t"}},
		spec: {terminationGracePeriodSeconds: 1,
		containers: [{name: probe, image: kerf.local/probe, resources: {limits: {nvidia.com/mig-%[2]s: 1}}}]}}}}`,
		name, profile, replicas, movable)
}

// testPreemption has a pod preempt for the whole GPU, while the victims' replacements and a third small pod want part of it.
func testPreemption(t *testing.T, c *cluster) {
	c.apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}`)
	c.apply(migDeployment("small", "3g.40gb", 3, false))
	for trial := range *preemptionTrials {
		c.awaitRunningPods("app=small", 2)
		name := fmt.Sprint("urgent-", trial)
		pod := probePod(name, name)
		pod.Spec.PriorityClassName = "urgent"
		byClaim := trial%2 == 1
		if byClaim {
			c.createClaim(name, gpuRequest())
		} else {
			pod.Spec.ResourceClaims = nil
			pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		}
		c.submit(pod)
		c.probe(name)
		c.awaitNoReservation()
		phases := c.kubectl("get", "plans.kerf.dev", "-o", `jsonpath={.items[?(@.spec.pod.name=="`+name+`")].status.phase}`)
		require.Equal(t, "Succeeded", phases, "the first plan must win trial %d", trial)
		t.Log("won trial", trial)
		c.deletePods(name)
		if byClaim {
			c.deleteClaims(name)
		}
	}
	reasons := c.kubectl("get", "events", "-o", "jsonpath={.items[*].reason}")
	require.Contains(t, reasons, "Preempted")
	require.Contains(t, reasons, "MakingRoom")
	c.deleteDeployments()
}

func testMoves(t *testing.T, c *cluster) {
	orders := []string{"1123"}
	if *allArrivalOrders {
		orders = strings.Fields("1123 1132 1213 1231 1312 1321 2113 2131 2311 3112 3121 3211")
	}
	profiles := map[rune]string{'1': "1g.10gb", '2': "2g.20gb", '3': "3g.40gb"}
	for _, order := range orders {
		for i, size := range order {
			c.apply(migDeployment(fmt.Sprintf("order-%s-%d", order, i), profiles[size], 1, true))
			c.awaitRunningPods("app", i+1)
			c.awaitNoReservation()
		}
		t.Log("all run in the order", order)
		c.deleteDeployments()
	}
	kinds := c.kubectl("get", "plans.kerf.dev", "-o", "jsonpath={.items[*].spec.evictions[*].kind}")
	require.Contains(t, kinds, "Move", "no order has fragmented the GPU")
	t.Log(c.kubectl("get", "plans.kerf.dev"))
}

func (c *cluster) awaitRunningPods(selector string, count int) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		pods, err := c.Client().CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: selector})
		require.NoError(t, err)
		notRunning := func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		}
		require.Len(t, slices.DeleteFunc(pods.Items, notRunning), count)
	})
}

func (c *cluster) awaitNoReservation() {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		node, err := c.Client().CoreV1().Nodes().Get(c.t.Context(), lab.NodeName, metav1.GetOptions{})
		require.NoError(t, err)
		require.Empty(t, node.Spec.Taints)
		rules, err := c.Client().ResourceV1().DeviceTaintRules().List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Empty(t, rules.Items)
	})
}

// deleteDeployments deletes all Deployments, and waits until their claims have gone.
func (c *cluster) deleteDeployments() {
	c.t.Helper()
	c.kubectl("delete", "deployments", "--all")
	c.eventually(func(t *assert.CollectT) {
		pods, err := c.Client().CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Empty(t, pods.Items)
		claims, err := c.Client().ResourceV1().ResourceClaims(namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Empty(t, claims.Items)
	})
}
