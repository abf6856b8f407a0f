package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// randomScene has random claims, which may overdraw the pool, and perhaps a cordon and a taint.
func randomScene(random *rand.Rand) scene {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1").AddTwin("gpu-1")
	for i := range random.IntN(3) {
		s.RunShare(fmt.Sprint("share", i), "gpu-1", 1+random.IntN(8), 0)
	}
	devices := s.Slices[1].Spec.Devices
	for i := range random.IntN(4) {
		pod := s.Run(fmt.Sprint("p", i), clustertest.MIG, devices[random.IntN(len(devices))].Name)
		cores := fmt.Sprint(random.IntN(3))
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cores)}
		pod.ResourceVersion, pod.Spec.Containers = cores, []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}
	}
	version := "1"
	if random.IntN(4) == 0 {
		s.Taint("gpu-1", v1alpha1.TaintUnhealthy, "xid-79")
		version = "2"
	}
	s.Slices[0].ResourceVersion, s.Slices[1].ResourceVersion = "1", version
	if random.IntN(4) == 0 {
		s.TaintRules = []*resourceapi.DeviceTaintRule{{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelChip: "gpu-0"}},
			Spec: resourceapi.DeviceTaintRuleSpec{
				DeviceSelector: &resourceapi.DeviceTaintSelector{
					Driver: new(clustertest.GPUDriver), Pool: new(clustertest.Node), Device: new("gpu-0"),
				},
				Taint: resourceapi.DeviceTaint{Key: v1alpha1.TaintCordoned, Effect: resourceapi.DeviceTaintEffectNoSchedule},
			},
		}}
	}
	return s
}

func TestRebuildAgreesWithNew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	rebuilt := randomScene(random).Cluster()
	reused := 0
	for range 100 {
		s, nodeBefore := randomScene(random), rebuilt.Nodes[0]
		rebuilt = cluster.Rebuild(rebuilt, &s.Snapshot)
		require.True(t, reflect.DeepEqual(s.Cluster(), rebuilt)) // require.Equal cannot print cycles
		if rebuilt.Nodes[0] == nodeBefore {
			reused++
		}
	}
	require.Greater(t, reused, 20)
}
