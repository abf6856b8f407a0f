package room

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

var errForbidden = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("by a policy"))

// refuse has admission answer one kind of write to one object with an error.
func (w *world) refuse(refusedVerb, name string, err error) {
	w.admission = func(verb string, object client.Object) error {
		if verb == refusedVerb && object.GetName() == name {
			return err
		}
		return nil
	}
}

func TestBudgetOfAnotherNamespace(t *testing.T) {
	s := wholeGPUs(2)
	guarded := s.Pods[0]
	guarded.Namespace, s.Claims[0].Namespace, guarded.Labels["app"], guarded.Spec.Priority = "second", "second", "big", new(int32(-10))
	s.Budgets = []*policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "second", Name: "big"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: metav1.SetAsLabelSelector(guarded.Labels), MinAvailable: new(intstr.FromInt32(1)),
		},
	}}
	waitFor(s, "waiter", clustertest.GPU, 100)
	w := newWorld(t, s)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "big-1")
}

func TestRefusedVictimIsPassedOver(t *testing.T) {
	for name, refusal := range map[string]error{
		"403": errForbidden, "429": apierrors.NewTooManyRequests("not now", 0), "500": apierrors.NewInternalError(errors.New("no")),
	} {
		t.Run(name, func(t *testing.T) {
			s := wholeGPUs(2)
			waitFor(s, "waiter", clustertest.GPU, 100)
			w := newWorld(t, s)
			w.refuse("evict", "big-0", refusal)
			w.run(int(retryTime.Seconds()) + 2*planSeconds)
			require.Len(t, w.plans(), 2)
			require.Equal(t, w.pod("big-0").UID, w.plans()[0].Status.Refused)
			require.Equal(t, "gpu-1", w.deviceOf("waiter"))
		})
	}
}

func TestRefusalIsForgotten(t *testing.T) {
	w := crowdedWorld(t)
	w.refuse("evict", "a", errForbidden)
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanWithdrawn)
	w.admission = nil
	w.clock.Step(restAfterRefusal)
	w.run(planSeconds)
	require.Equal(t, "gpu-0", w.deviceOf("waiter"))
}

func TestNoMoveWithoutAReplacement(t *testing.T) {
	for cause, change := range map[string]func(*world){
		"restore the template": func(w *world) { w.lacksTemplate = sets.New("a") },
		"add a toleration":     func(w *world) { w.refuse("patch", "a", errForbidden) },
	} {
		t.Run(cause, func(t *testing.T) {
			s, _ := fragmented()
			w := newWorld(t, s)
			change(w)
			w.run(2 * planSeconds)
			w.requireOutcome(1, v1alpha1.PlanWithdrawn)
			require.Contains(t, w.plans()[0].Status.Message, cause)
		})
	}
}

func TestPodToleratesTheTaintBeforeItsRoomIsFree(t *testing.T) {
	w := releasingWorld(t, func(*world) {})
	require.True(t, admitted(w.plans()[0], w.pod("waiter")))
}

func TestReplacementThatTakesTheRoomIsSpared(t *testing.T) {
	for _, hasRules := range []bool{true, false} {
		s := wholeGPUs(1)
		s.Pods[0].Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		waitFor(s, "waiter", clustertest.GPU, 100)
		w := newWorld(t, s)
		w.hasRules = hasRules
		for range 8 {
			w.run(planSeconds)
			w.clock.Step(time.Hour)
		}
		require.Equal(t, []string{"big-0", "big-0-next"}, w.evicted)
		w.remove(w.pod("waiter"))
		w.run(1)
		require.Empty(t, w.plans())
	}
}

func TestOldCheckIsRepeatedAfterAVictimHasLeft(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("low", clustertest.Small, "gpu-0-1g-0").Spec.Priority = new(int32(-1))
	s.Run("movable", clustertest.Small, "gpu-0-1g-1").Labels[v1alpha1.LabelMovable] = "true"
	s.Run("fixed", clustertest.Small, "gpu-0-1g-2")
	waitFor(s, "waiter", clustertest.MIG, 0)
	w := newWorld(t, s)
	w.killBeforeEvictions()
	w.terminate(w.pod("low"), "")
	w.change("movable", func(pod *corev1.Pod) { pod.Labels[v1alpha1.AnnotationDoNotMove] = "true" })
	w.run(planSeconds)
	w.requireOutcome(1, v1alpha1.PlanWithdrawn)
}

func TestHalfMadeMovesAreFinishedAfterARestart(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1")
	// Once a has gone the waiting pod fits, and only the replacement of a needs b to move.
	s.Run("a", clustertest.MIG, "gpu-0-2g-0", clustertest.Selector("profile", "2g.12gb")).Labels[v1alpha1.LabelMovable] = "true"
	s.Run("b", clustertest.Small, "gpu-1-1g-0").Labels[v1alpha1.LabelMovable] = "true"
	s.Run("fixed", clustertest.Small, "gpu-1-1g-2")
	waitFor(s, "waiter", clustertest.GPU, 0)
	w := newWorld(t, s)
	w.faultOf = func(verb string, _ client.Object) fault {
		if verb == "evict" && len(w.evicted) == 0 && w.plans()[0].Status.EvictionsBegan {
			w.downtime = 5
			return killedAfter
		}
		return noFault
	}
	w.run(2 * planSeconds)
	w.requireOutcome(1, v1alpha1.PlanSucceeded, "a", "b")
}
