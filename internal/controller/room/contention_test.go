package room

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// grace is a grace period within which a plan reaches the phase Releasing.
const grace = 10 * time.Second

// wholeGPUs is a node whose GPUs are each held by one of the pods big-0, big-1 and so on.
func wholeGPUs(count int) *clustertest.Scene {
	s := clustertest.New()
	for i := range count {
		gpu := fmt.Sprint("gpu-", i)
		s.AddA30(gpu).Run(fmt.Sprint("big-", i), clustertest.GPU, gpu)
	}
	return s
}

func TestRoomOfEndingPodsIsHeld(t *testing.T) {
	s, _ := crowded()
	w := newWorld(t, s)
	w.linger(grace, "b")
	w.terminate(w.pod("a"), "")
	w.terminate(w.pod("b"), "")
	w.run(3)
	w.add(waitFor(clustertest.New(), "rival", clustertest.Small, 0))
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded)
	require.Equal(t, "gpu-0", w.deviceOf("waiter"))
}

func TestRoomOfEndingPodsIsNotHeldAmongEquals(t *testing.T) {
	s, waiter := crowded()
	waiter.Spec.Priority = nil
	w := newWorld(t, s)
	w.terminate(w.pod("a"), "")
	w.terminate(w.pod("b"), "")
	w.run(2)
	require.Zero(t, w.writes)
	require.Equal(t, "gpu-0", w.deviceOf("waiter"))
}

func TestOneVictimServesABurst(t *testing.T) {
	for hasRules, plans := range map[bool]int{true: 3, false: 1} {
		s := wholeGPUs(3)
		for i := range 3 {
			waitFor(s, fmt.Sprint("urgent-", i), clustertest.Small, 100)
		}
		w := newWorld(t, s)
		w.hasRules = hasRules
		w.run(2 * planSeconds)
		w.requireOutcome(plans, v1alpha1.PlanSucceeded, "big-0")
		for i := range 3 {
			require.Contains(t, w.deviceOf(fmt.Sprint("urgent-", i)), "gpu-0-1g")
		}
	}
}

func TestVictimsOfOneNodeEndTogether(t *testing.T) {
	s := wholeGPUs(3)
	for i := range 3 {
		waitFor(s, fmt.Sprint("urgent-", i), clustertest.GPU, 100)
	}
	w := newWorld(t, s)
	w.linger(grace, "big-0", "big-1", "big-2")
	w.run(6)
	require.Len(t, w.evicted, 3)
	w.run(2 * planSeconds)
	w.requireOutcome(3, v1alpha1.PlanSucceeded, "big-0", "big-1", "big-2")
}

func TestPlansTakeTurnsDespiteALostAnswer(t *testing.T) {
	s := wholeGPUs(2)
	waitFor(s, "urgent-0", clustertest.GPU, 100)
	waitFor(s, "urgent-1", clustertest.GPU, 100)
	w := newWorld(t, s)
	w.faultOf = func(_ string, object client.Object) fault {
		if plan, isPlan := object.(*v1alpha1.Plan); isPlan && admitting(plan) && len(plan.Status.ClosedNodes) == 0 {
			return failsAfter
		}
		return noFault
	}
	for range planSeconds {
		w.run(1)
		require.Less(t, len(history(w.plans()).underWay(admitting)), 2)
	}
	w.requireOutcome(2, v1alpha1.PlanSucceeded, "big-0", "big-1")
}

func TestPlansShareABudget(t *testing.T) {
	s := wholeGPUs(2)
	for _, pod := range s.Pods {
		pod.Labels["app"] = "big"
	}
	s.Budgets = []*policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "big"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: metav1.SetAsLabelSelector(s.Pods[0].Labels), MinAvailable: new(intstr.FromInt32(1)),
		},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
	}}
	waitFor(s, "urgent-0", clustertest.GPU, 100)
	waitFor(s, "urgent-1", clustertest.GPU, 100)
	w := newWorld(t, s)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "big-0")
}

func TestHigherPriorityTakesOverTheRoom(t *testing.T) {
	for _, hasRules := range []bool{true, false} {
		w := crowdedWorld(t)
		w.hasRules = hasRules
		w.linger(grace, "a")
		w.run(5)
		w.add(waitFor(clustertest.New(), "higher", clustertest.GPU, 200))
		w.run(planSeconds)
		require.Equal(t, "gpu-0", w.deviceOf("higher"))
		require.Equal(t, []string{"a", "b"}, w.evicted, "the first pod must not be placed only to be preempted")
		require.Contains(t, w.plans()[0].Status.Message, "higher priority")
	}
}

func TestOnePlanForASharedClaim(t *testing.T) {
	s := wholeGPUs(2)
	first, second := waitFor(s, "first", clustertest.GPU, 100), waitFor(s, "second", clustertest.GPU, 100)
	second.Status.ResourceClaimStatuses = first.Status.ResourceClaimStatuses
	w := newWorld(t, s)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "big-0")
	require.Equal(t, clustertest.Node, w.pod("second").Spec.NodeName)
}

func TestStuckVictimIsGivenUp(t *testing.T) {
	s := wholeGPUs(2)
	s.Pods[0].Finalizers = []string{"example.com/never"}
	waitFor(s, "waiter", clustertest.GPU, 100)
	w := newWorld(t, s)
	w.run(planSeconds)
	require.Equal(t, []string{"big-0"}, w.evicted)
	w.clock.Step(planTime + corev1.DefaultTerminationGracePeriodSeconds*time.Second)
	w.run(2 * planSeconds)
	require.Equal(t, "gpu-1", w.deviceOf("waiter"))
}

func TestVictimOutlivesThePlan(t *testing.T) {
	s := wholeGPUs(2)
	waitFor(s, "waiter", clustertest.GPU, 100)
	w := newWorld(t, s)
	w.linger(3*time.Hour, "big-0")
	for range 4 {
		w.run(planSeconds)
		w.clock.Step(45*time.Minute - planSeconds*time.Second)
	}
	w.run(planSeconds)
	require.Equal(t, []string{"big-0"}, w.evicted)
	require.Equal(t, "gpu-0", w.deviceOf("waiter"), "a second plan holds the room for the last hour")
}

func TestMoveAndPreemptionInOnePlan(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("low", clustertest.Small, "gpu-0-1g-0").Spec.Priority = new(int32(-1))
	s.Run("movable", clustertest.Small, "gpu-0-1g-1").Labels[v1alpha1.LabelMovable] = "true"
	s.Run("fixed", clustertest.Small, "gpu-0-1g-2")
	waitFor(s, "waiter", clustertest.MIG, 0)
	w := newWorld(t, s)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "low", "movable")
	require.Equal(t, "gpu-0-2g-0", w.deviceOf("waiter"))
	require.Equal(t, "gpu-0-1g-3", w.deviceOf("movable-next"))
}

// killBeforeEvictions runs until a plan has been confirmed, and kills the controller for some seconds.
func (w *world) killBeforeEvictions() {
	w.faultOf = func(_ string, object client.Object) fault {
		if plan, isPlan := object.(*v1alpha1.Plan); isPlan && plan.Status.Phase == v1alpha1.PlanEvicting {
			w.downtime = 5
			return killedAfter
		}
		return noFault
	}
	w.run(5)
	require.Equal(w.t, v1alpha1.PlanEvicting, w.plans()[0].Status.Phase)
}

func TestOldCheckIsRepeatedAfterARestart(t *testing.T) {
	s, _ := fragmented()
	w := newWorld(t, s)
	w.killBeforeEvictions()
	w.change("a", func(pod *corev1.Pod) { pod.Labels[v1alpha1.AnnotationDoNotMove] = "true" })
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanWithdrawn)
}

func TestEventSurvivesALostAnswer(t *testing.T) {
	w := crowdedWorld(t)
	w.linger(grace, "a")
	w.faultOf = func(verb string, _ client.Object) fault {
		if verb == "evict" && len(w.evicted) == 0 && w.plans()[0].Status.EvictionsBegan {
			return failsAfter
		}
		return noFault
	}
	w.run(planSeconds)
	require.Len(t, w.events["a"], 1)
}

func TestCheckReadsOnlyNearbyClaims(t *testing.T) {
	s, _ := crowded()
	s.Claims[0].Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{UID: s.Pods[0].UID}}
	s.Wait("elsewhere", clustertest.GPU, 1)
	w := newWorld(t, s)
	w.run(1)
	var read []string
	w.controller.fresh = reader{w.api, &world{distort: func(object client.Object) {
		if _, isClaim := object.(*resourceapi.ResourceClaim); isClaim {
			read = append(read, object.GetName())
		}
	}}}
	w.run(3)
	require.ElementsMatch(t, []string{"b", "waiter"}, read)
}
