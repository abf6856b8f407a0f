package kubectl

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// fragmented returns a scene in which one eviction makes room for the pod p.
func fragmented() (*clustertest.Scene, clustertest.Pod) {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1")
	s.Run("a", clustertest.Small, "gpu-0-1g-0")
	s.Run("b", clustertest.Small, "gpu-1-1g-0")
	return s, s.Wait("p", clustertest.GPU, 1)
}

func TestPodThatRoomWouldNotStart(t *testing.T) {
	const preemption = " preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
	for _, reason := range []string{
		`persistentvolumeclaim "device.data" not found`, "pod has unbound immediate PersistentVolumeClaims",
		"node(s) didn't match pod affinity rules", "Insufficient ephemeral-storage", "its scheduler, other, has not reported",
	} {
		s, pod := fragmented()
		if reason == "its scheduler, other, has not reported" {
			pod.Spec.SchedulerName = "other"
		} else {
			pod.Refused("0/1 nodes are available: " + reason + "." + preemption)
		}
		why := run(t, s, "why", "p").stdout
		require.Regexp(t, "^NotDevices: ", why)
		require.Contains(t, why, reason)
		require.NotContains(t, why, "defrag")
		for _, target := range []string{"p", "claim/p"} {
			got := run(t, s, "defrag", "--for", target)
			require.Equal(t, exitError, got.code)
			require.Contains(t, got.stderr, reason)
		}
	}
}

func TestPodThatRoomMayStart(t *testing.T) {
	for reasons, says := range map[string]string{
		"1 cannot allocate all claims, 1 node(s) had untolerated taint(s)":        `default/[ab]\.\n`,
		"1 cannot allocate all claims, 1 node(s) didn't match pod affinity rules": "cannot be told. The scheduler last said: .*affinity",
		"1 Insufficient cpu, 1 Insufficient nvidia.com/gpu":                       "may not be all. The scheduler last said: .*cpu",
	} {
		s, pod := fragmented()
		pod.Spec.SchedulerName = "other"
		pod.Refused("0/2 nodes are available: " + reasons + ".")
		require.Regexp(t, "^Fragmented: .*"+says, run(t, s, "why", "p").stdout)
		require.Contains(t, run(t, s, "defrag", "--for", "p").stdout, "This makes room")
	}
}

func TestLostChipIsNotBlamedOnKerf(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("holder", clustertest.Small, "gpu-0-1g-0").Status.Phase = corev1.PodPending
	s.Wait("p", clustertest.Small, 1)
	s.Taint("gpu-0", v1alpha1.TaintWithheld, "unavailable")
	says := func(want, never string) {
		for _, args := range [][]string{{"map"}, {"claims"}, {"why", "p"}} {
			got := run(t, s, args...)
			require.Contains(t, got.stdout+got.stderr, want, args)
			require.NotContains(t, got.stdout+got.stderr, never, args)
		}
	}
	says("Kerf is paused", "that fault")
	s.Taint("gpu-0", v1alpha1.TaintUnhealthy, "xid-79")
	says("that fault", "Kerf is paused")
}

func TestNodeNameOfNoNode(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.WaitForResources("p", "nvidia.com/gpu").Spec.NodeName = "ghost"
	require.Contains(t, run(t, s, "why", "p").stdout, "nodeName is ghost, but there is no such node")
	s.Nodes, s.Gaps = nil, snapshot.Gaps{{Resource: snapshot.Nodes}}
	require.Contains(t, run(t, s, "why", "p").stdout, "Whether that node exists cannot be told")
}

func TestDefragNamesWhatRulesANodeOut(t *testing.T) {
	cpu := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("999")}}
	for want, change := range map[string]func(clustertest.Pod){
		"node selector or affinity rules it out": func(p clustertest.Pod) { p.Spec.NodeSelector = map[string]string{"zone": "none"} },
		"too little CPU for pod default/p":       func(p clustertest.Pod) { p.Spec.Containers = []corev1.Container{{Resources: cpu}} },
	} {
		s, pod := fragmented()
		change(pod)
		got := run(t, s, "defrag", "--for", "p")
		require.Equal(t, exitNoRoom, got.code)
		require.Contains(t, got.stdout, want)
	}
}

func TestDefragRefusesATimeoutOfZero(t *testing.T) {
	s, _ := fragmented()
	got := run(t, s, "defrag", "--for", "p", "--timeout", "0s")
	require.Equal(t, exitError, got.code)
	require.Contains(t, got.stderr, "--timeout is 0s; give a duration above zero")
}

func TestUncordonWithoutACordon(t *testing.T) {
	s, _ := fragmented()
	outcome, err := new(plugin).uncordonChip(t.Context(), nil, &s.Snapshot, cluster.ChipRef{Node: "node", Name: "gpu-0"})
	require.NoError(t, err)
	require.Equal(t, "has no cordon; nothing was changed", outcome)
}
