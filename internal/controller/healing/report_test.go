package healing

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/tools/events"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
)

// newReportScene has classes of GPUs that name their driver, as those of the chart do.
func newReportScene() (scene, *reporter, chan string) {
	s, recorder := newScene(), events.NewFakeRecorder(1000)
	for _, class := range []string{clustertest.GPU, clustertest.Small} {
		spec := &s.Cluster().Class(class).Spec
		spec.Selectors = append(spec.Selectors,
			resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: "device.driver == 'gpu.nvidia.com'"}})
	}
	return s, &reporter{recorder: recorder}, recorder.Events
}

func TestEachCauseIsReportedOnceAndNamesNoOtherPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r, sent := newReportScene()
		holder := s.Run("secret", clustertest.GPU, "gpu-0")
		holder.Namespace, holder.Claim.Namespace = "secret", "secret"
		s.Wait("pod", clustertest.GPU, 1).Refused("no node")
		s.AddOther("other-0").Wait("of-another-driver", clustertest.Other, 9).Refused("no node")
		s.runFor(t, r, reportPeriod, 3*recheckInterval)
		require.Len(t, sent, 1)
		event := <-sent
		require.Regexp(t, "WaitingForDevices Full: .*kubectl kerf why -n default pod", event)
		require.NotContains(t, event, "secret")

		holder.Claim.Status.Allocation = nil
		s.Taint("gpu-0", v1alpha1.TaintUnhealthy, "xid-79")
		s.runFor(t, r, reportPeriod, 3*recheckInterval)
		require.Len(t, sent, 1)
		require.Contains(t, <-sent, "Tainted: ")
	})
}

func TestEachReplicaLearnsWhomTheRoomIsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r, sent := newReportScene()
		first := s.Wait("first", clustertest.GPU, 1)
		first.Refused("no node")
		s.Wait("second", clustertest.GPU, 1).Refused("no node")
		for _, d := range s.Chip(clustertest.GPUDriver, "gpu-0").Devices {
			rule := cordon.Rule(v1alpha1.TaintReserved, d)
			rule.Spec.Taint.Value, rule.Annotations = "room-x", map[string]string{v1alpha1.AnnotationReservedFor: string(first.UID)}
			s.TaintRules = append(s.TaintRules, rule)
		}
		s.runFor(t, r, reportPeriod, recheckInterval)
		require.Len(t, sent, 2)
		require.Regexp(t, "Tainted: Room is being made for this pod.* first", <-sent)
		require.Regexp(t, "Tainted: The devices that would do are reserved for another pod.* second", <-sent)

		s.TaintRules = nil
		s.Taint("gpu-0", v1alpha1.TaintUnhealthy, "xid-79")
		s.runFor(t, r, reportPeriod, 2*recheckInterval)
		require.Len(t, sent, 2)
		require.Contains(t, <-sent, "faulty")
	})
}

func TestMistypedNamesAreReported(t *testing.T) {
	for name, test := range map[string]struct {
		add  func(scene) clustertest.Pod
		want string
	}{
		"class":    {func(s scene) clustertest.Pod { return s.Wait("pod", "9g.mig.nvidia.com", 1) }, "MissingClass: There is no DeviceClass"},
		"resource": {func(s scene) clustertest.Pod { return s.WaitForResources("pod", "nvidia.com/mig-9g") }, "MissingClass: No DeviceClass"},
		"claim": {func(s scene) clustertest.Pod {
			pod := s.Wait("pod", clustertest.GPU, 1)
			s.Claims = nil
			return pod
		}, "MissingClaim: "},
	} {
		inBubble(t, name, func(t *testing.T) {
			s, r, sent := newReportScene()
			test.add(s).Refused("no node")
			s.WaitForResources("of-another-vendor", "example.com/nic").Refused("no node")
			s.runFor(t, r, recheckInterval, repeatInterval)
			require.Len(t, sent, 1)
			require.Contains(t, <-sent, test.want)
			s.runFor(t, r, recheckInterval, repeatInterval)
			require.Len(t, sent, 1, "the event is repeated before it expires")
		})
	}
}

func TestAThousandPodsAreReportedAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r, sent := newReportScene()
		for i := range 1000 {
			s.Wait(fmt.Sprint("pod-", i), clustertest.Small, 9).Refused("no node")
		}
		s.runFor(t, r, reportPeriod, reportPeriod)
		require.Len(t, sent, maxEventsPerRound)
		s.runFor(t, r, reportPeriod, 11*reportPeriod)
		require.Len(t, sent, 1000)
		require.Contains(t, <-sent, "TooLarge: No node could hold")
	})
}

func TestOnlyPodsThatAskAlikeShareAnAnswer(t *testing.T) {
	s := newScene()
	s.Wait("a", clustertest.Small, 1)
	s.Wait("b", clustertest.Small, 1)
	s.Wait("c", clustertest.Small, 2)
	key := func(name string) demandKey { return keyOf(s.Cluster().Pod(clustertest.Namespace, name), "") }
	require.Equal(t, key("a"), key("b"))
	require.NotEqual(t, key("a"), key("c"))
}
