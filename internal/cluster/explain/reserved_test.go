package explain

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

func TestForWhomAPlanKeepsTheRoom(t *testing.T) {
	reserve := func(s scene, podUID string) {
		for _, d := range s.Chip(clustertest.GPUDriver, "gpu-0").Devices {
			rule := cordon.Rule(v1alpha1.TaintReserved, d)
			rule.Spec.Taint.Value, rule.Annotations = "room-x", map[string]string{v1alpha1.AnnotationReservedFor: podUID}
			snapshot.Trim(rule)
			s.TaintRules = append(s.TaintRules, rule)
		}
	}
	closeNode := func(s scene) {
		s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: v1alpha1.TaintReserved, Value: "room-x", Effect: corev1.TaintEffectNoSchedule}}
	}
	const own, never = `^Room is being made for this pod.*plans.kerf.dev room-x`, "taint|fault"
	runCases(t, map[string]podCase{
		"this pod": {func(s scene) { reserve(s, string(s.Wait("p", gpu, 1).UID)) }, Tainted, own, never},
		"this pod, on a closed node": {func(s scene) {
			reserve(s, string(s.Wait("p", gpu, 1).UID))
			closeNode(s)
		}, NotDevices, own, never},
		"another pod": {func(s scene) {
			s.Wait("p", gpu, 1)
			reserve(s, "other")
		}, Tainted, `reserved for another pod.*room-x`, never},
		"without rules": {func(s scene) {
			s.Wait("p", gpu, 1)
			closeNode(s)
		}, NotDevices, `which may be this one.*room-x`, never},
	})
}
