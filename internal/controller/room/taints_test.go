package room

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// secondsClosed lets time pass, and returns for how much of it a node was tainted.
func (w *world) secondsClosed(seconds int) (closed int) {
	for range seconds {
		w.run(1)
		closed += len(w.closedNodes())
	}
	return closed
}

// addBystander adds a pod that needs no device.
func (w *world) addBystander(name string, cpuCount int) {
	pod := clustertest.New().WaitForResources(name)
	pod.Spec.Containers = cpus(cpuCount)
	w.add(pod)
}

// releasingWorld has evicted the pods a and b, of which a takes its time. The node has 4 CPUs, and the waiting pod needs 2.
func releasingWorld(t *testing.T, change func(*world)) *world {
	s, waiter := crowded()
	s.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("4")
	waiter.Spec.Containers = cpus(2)
	w := newWorld(t, s)
	w.linger(grace, "a")
	change(w)
	w.run(5)
	require.Equal(t, v1alpha1.PlanReleasing, w.plans()[0].Status.Phase)
	return w
}

func TestRulesNameThePodThatWaits(t *testing.T) {
	w := releasingWorld(t, func(*world) {})
	rules := all[*resourceapi.DeviceTaintRule](w.api)
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		require.EqualValues(t, w.plans()[0].Spec.Pod.UID, rule.Annotations[v1alpha1.AnnotationReservedFor])
	}
}

func TestNodeStaysOpenWhileVictimsEnd(t *testing.T) {
	w := releasingWorld(t, func(*world) {})
	w.addBystander("bystander", 2)
	w.run(1)
	require.Equal(t, clustertest.Node, w.pod("bystander").Spec.NodeName)
	require.Equal(t, 3, w.secondsClosed(planSeconds))
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a", "b")
}

func TestNodeIsClosedFromTheStart(t *testing.T) {
	for name, change := range map[string]func(*world){
		"without rules":             func(w *world) { w.hasRules = false },
		"for a lingering pod's CPU": func(w *world) { w.change("a", func(pod *corev1.Pod) { pod.Spec.Containers = cpus(3) }) },
		"for a gone pod's CPU":      func(w *world) { w.change("b", func(pod *corev1.Pod) { pod.Spec.Containers = cpus(3) }) },
		"for a named claim": func(w *world) {
			claim := w.claimOf(w.pod("a")).DeepCopy()
			claim.OwnerReferences = nil
			w.put(claim)
			w.change("a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := releasingWorld(t, change)
			w.addBystander("bystander", 1)
			w.run(2)
			require.Empty(t, w.pod("bystander").Spec.NodeName)
			w.run(planSeconds)
			w.requireOutcome(1, v1alpha1.PlanSucceeded, "a", "b")
		})
	}
}

func TestNodeIsClosedOnceItsCPUsRunShort(t *testing.T) {
	w := releasingWorld(t, func(w *world) { w.change("a", func(pod *corev1.Pod) { pod.Spec.Containers = cpus(2) }) })
	require.Empty(t, w.closedNodes())
	w.addBystander("bystander", 1)
	w.run(2)
	require.NotEmpty(t, w.closedNodes())
	w.addBystander("another", 2)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a", "b")
}

func TestRemovedTaintIsSetAgain(t *testing.T) {
	w := releasingWorld(t, func(w *world) { w.hasRules = false })
	update(w, all[*corev1.Node](w.api)[0], func(node *corev1.Node) { node.Spec.Taints = nil })
	w.run(1)
	require.NotEmpty(t, w.closedNodes())
}

func TestNodeIsOpenUntilAReplacementExists(t *testing.T) {
	s, _ := fragmented()
	moved := s.Pods[0]
	moved.OwnerReferences[0].Kind = "SlowSet"
	w := newWorld(t, s)
	w.run(planSeconds)
	require.Equal(t, v1alpha1.PlanReplacing, w.plans()[0].Status.Phase)
	require.Empty(t, w.closedNodes())

	w.add(waitFor(clustertest.New(), "rival", clustertest.Small, 0))
	w.add(waitFor(clustertest.New(), "successor", clustertest.Small, 0).OwnedBy("SlowSet", moved.OwnerReferences[0].Name))
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a")
	require.Equal(t, "gpu-0-1g-3", w.deviceOf("successor"))
}
