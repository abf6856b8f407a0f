package cluster_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

type scene = *clustertest.Scene

const gib = 1 << 30

func chipNames(s scene) (names []string) {
	for _, chip := range s.Cluster().Nodes[0].Chips {
		names = append(names, chip.DisplayName())
	}
	return names
}

func TestChipsAreFoundWithAndWithoutCounters(t *testing.T) {
	s := clustertest.New().Add910C(false).AddL4("gpu-10").AddA30("gpu-2")
	require.Equal(t, []string{"gpu-2", "gpu-10", "npu-0", "npu-1"}, chipNames(s))
	require.True(t, s.Chip(clustertest.GPUDriver, "gpu-2").Partitionable())
	require.False(t, s.Chip(clustertest.GPUDriver, "gpu-10").Partitionable())
	require.Equal(t, []string{"1g.6gb", "2g.12gb", "whole", "pair"}, s.Cluster().Profiles())
}

func TestTwoVendorsChipsOfOneNameStayApart(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddA30("gpu-1").AddOther("gpu-0")
	s.Run("p", clustertest.Other, "gpu-0")
	require.Equal(t, []string{"gpu.example.com/gpu-0", "gpu.nvidia.com/gpu-0", "gpu-1"}, chipNames(s))
	nvidia, other := s.Chip(clustertest.GPUDriver, "gpu-0"), s.Chip(clustertest.OtherDriver, "gpu-0")
	require.EqualValues(t, 24*gib, nvidia.FreeMemory())
	require.Zero(t, other.FreeMemory())
	require.True(t, nvidia.Devices[0].SharesCounterSet(nvidia.Devices[1]))
	require.False(t, nvidia.Devices[0].SharesCounterSet(other.Devices[0]))
}

func TestFindChip(t *testing.T) {
	c := clustertest.New().AddA30("gpu-0").AddL4("gpu-1").AddOther("gpu-0").Cluster()
	findModel := func(text string) (string, error) {
		ref, err := cluster.ParseChipRef(text)
		if err != nil {
			return "", err
		}
		chip, err := c.FindChip(ref)
		if err != nil {
			return "", err
		}
		return chip.Model, nil
	}
	for text, want := range map[string]string{
		"node/gpu-1":                 "NVIDIA L4",
		"node/gpu.nvidia.com/gpu-1":  "NVIDIA L4",
		"node/gpu.nvidia.com/gpu-0":  "NVIDIA A30",
		"node/gpu.example.com/gpu-0": "Example X1",
	} {
		model, err := findModel(text)
		require.NoError(t, err)
		require.Equal(t, want, model)
	}
	_, err := findModel("node/gpu-0")
	require.EqualError(t, err, "several drivers on node have a chip gpu-0; write node/gpu.example.com/gpu-0 or node/gpu.nvidia.com/gpu-0")
	for _, text := range []string{"", "gpu-1", "node/", "node//gpu-1", "a/b/c/d",
		"ghost/gpu-1", "node/gpu-9", "node/gpu.example.com/gpu-1"} {
		_, err := findModel(text)
		require.ErrorContains(t, err, fmt.Sprintf("there is no chip %q", text))
	}
}

func TestLayout(t *testing.T) {
	for name, test := range map[string]struct {
		setUp func(scene)
		want  []string
	}{
		"by memory slice": {func(s scene) { s.AddA30("gpu-0").Run("p", clustertest.Small, "gpu-0-1g-1") },
			[]string{"1 free", "1 held", "2 free"}},
		"by core": {func(s scene) { s.Add310P("npu-0").Run("p", clustertest.VNPU, "npu-0-vir02-3") }, []string{"2 held", "6 free"}},
		"by memory, for an unknown driver": {func(s scene) { s.AddOther("gpu-0").Run("p", clustertest.Other, "gpu-0-half-1") },
			[]string{"8589934592 held", "8589934592 free"}},
		"without counters": {func(s scene) { s.AddL4("gpu-0") }, []string{"23622320128 free"}},
		"withheld": {func(s scene) { s.AddA30("gpu-0").Taint("gpu-0", v1alpha1.TaintWithheld, "occupied") },
			[]string{"4 withheld"}},
		"unhealthy": {func(s scene) { s.AddA30("gpu-0").Taint("gpu-0", v1alpha1.TaintUnhealthy, "xid-79") },
			[]string{"4 unhealthy"}},
	} {
		s := clustertest.New()
		test.setUp(s)
		var got []string
		for _, segment := range s.Cluster().Nodes[0].Chips[0].Layout().Segments {
			got = append(got, fmt.Sprint(segment.Size, " ", segment.State))
		}
		require.Equal(t, test.want, got, name)
	}
}

func TestFreeCapacity(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("a", clustertest.Small, "gpu-0-1g-0")
	s.Run("b", clustertest.Small, "gpu-0-1g-2")
	summary := func(capacities []cluster.FreeCapacity) (lines []string) {
		for _, c := range capacities {
			lines = append(lines,
				fmt.Sprintf("%s fit=%d perPod=%d held=%d stranded=%d", c.Profile, c.Fit, c.PerPod, c.Held, c.Stranded/gib))
		}
		return lines
	}
	free := func() []cluster.FreeCapacity { return s.Cluster().Nodes[0].FreeCapacity() }
	require.Equal(t, []string{
		"1g.6gb fit=2 perPod=2 held=2 stranded=0", "2g.12gb fit=0 perPod=0 held=0 stranded=12", "whole fit=0 perPod=0 held=0 stranded=12",
	}, summary(free()))
	require.Equal(t, "1g.6gb fit=4 perPod=2 held=4 stranded=0", summary(cluster.SumFreeCapacity(append(free(), free()...)))[0])

	s.Taint("gpu-0-1g-1", "example.com/reserved", "")
	require.Equal(t, 1, free()[0].Fit)
	s.Nodes[0].Spec.Unschedulable = true
	require.Zero(t, free()[0].Fit)
}

func TestPoolProblems(t *testing.T) {
	for want, change := range map[string]func(scene){
		"it is incomplete":           func(s scene) { s.Slices[1].Spec.Pool.Generation++ },
		"use counters that it lacks": func(s scene) { s.Slices[0].Spec.SharedCounters = nil },
		"claims hold more": func(s scene) {
			s.Run("whole", clustertest.GPU, "gpu-0")
			s.Run("part", clustertest.Small, "gpu-0-1g-0")
		},
	} {
		s := clustertest.New().AddA30("gpu-0")
		require.Empty(t, s.Cluster().Nodes[0].PoolProblems())
		change(s)
		d := s.Cluster().Nodes[0].Devices[0]
		require.Contains(t, d.PoolProblem(), want)
		require.False(t, d.InService(nil))
	}
}

func TestTaintRulesApplyWithoutChangingTheSnapshot(t *testing.T) {
	s := clustertest.New().AddL4("gpu-0").AddL4("gpu-1")
	rule := func(key string, effect resourceapi.DeviceTaintEffect, selector resourceapi.DeviceTaintSelector) {
		s.TaintRules = append(s.TaintRules, &resourceapi.DeviceTaintRule{Spec: resourceapi.DeviceTaintRuleSpec{
			DeviceSelector: &selector, Taint: resourceapi.DeviceTaint{Key: key, Effect: effect},
		}})
	}
	rule("everywhere", resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintSelector{})
	rule("one", resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintSelector{Device: new("gpu-1")})
	rule("other-driver", resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintSelector{Driver: new(clustertest.NPUDriver)})
	rule("other-pool", resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintSelector{Pool: new("elsewhere")})
	rule("informative", resourceapi.DeviceTaintEffectNone, resourceapi.DeviceTaintSelector{})

	chips := s.Cluster().Nodes[0].Chips
	require.Equal(t, []cluster.Taint{{Key: "everywhere"}}, chips[0].Taints())
	require.Equal(t, []cluster.Taint{{Key: "everywhere"}, {Key: "one"}}, chips[1].Taints())
	require.True(t, chips[1].Devices[0].InService([]resourceapi.DeviceToleration{{Operator: resourceapi.DeviceTolerationOpExists}}))
	require.Empty(t, s.Slices[1].Spec.Devices[0].Taints)
}

func TestClaimPhase(t *testing.T) {
	for want, change := range map[cluster.Phase]func(clustertest.Pod){
		cluster.Pending:   func(p clustertest.Pod) { p.Claim.Status.Allocation = nil },
		cluster.Allocated: func(p clustertest.Pod) { p.Status.Phase = corev1.PodPending },
		cluster.Ready:     func(clustertest.Pod) {},
		cluster.Failed:    func(p clustertest.Pod) { p.NotReady(v1alpha1.ReasonLost, "gone") },
		cluster.Releasing: func(p clustertest.Pod) { p.DeletionTimestamp = new(metav1.Now()) },
	} {
		s := clustertest.New().AddL4("gpu-0")
		change(s.Run("p", clustertest.GPU, "gpu-0"))
		require.Equal(t, want, s.Cluster().Claims[0].Phase())
	}
}

func TestAdminAccessHoldsNothing(t *testing.T) {
	s := clustertest.New().AddL4("gpu-0")
	s.Run("monitor", clustertest.GPU, "gpu-0").Claim.Status.Allocation.Devices.Results[0].AdminAccess = new(true)
	claim := s.Cluster().Claims[0]
	require.Empty(t, claim.HeldDevices)
	require.True(t, claim.AllocatedDevices[0].Fits())
}

func TestCanAllocateAnExtendedResource(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("holder", clustertest.Small, "gpu-0-1g-0")
	s.Taint("gpu-0", v1alpha1.TaintWithheld, "occupied")
	s.WaitForResources("p", "nvidia.com/gpu", "example.com/served-by-a-device-plugin")
	c := s.Cluster()
	claims := c.UnallocatedClaims(c.Pod(clustertest.Namespace, "p"))
	fits := func(options cluster.SimulateOptions) bool {
		fits, err := c.CanAllocate(t.Context(), c.Nodes[0], claims, options)
		require.NoError(t, err)
		return fits
	}
	require.False(t, fits(cluster.SimulateOptions{IgnoreTaints: true}))
	require.False(t, fits(cluster.SimulateOptions{IgnoreClaims: true}))
	require.True(t, fits(cluster.SimulateOptions{IgnoreTaints: true, IgnoreClaims: true}))
	require.True(t, fits(cluster.SimulateOptions{IgnoreTaints: true, Released: c.Nodes[0].Claims()}))
}

func TestExclusionReason(t *testing.T) {
	taint := func(effect corev1.TaintEffect) func(*corev1.Node, *corev1.Pod) {
		return func(n *corev1.Node, _ *corev1.Pod) { n.Spec.Taints = []corev1.Taint{{Key: "team", Effect: effect}} }
	}
	for want, change := range map[string]func(*corev1.Node, *corev1.Pod){
		"^$":                      taint(corev1.TaintEffectPreferNoSchedule),
		"tolerate its taint team": taint(corev1.TaintEffectNoSchedule),
		"it is cordoned":          func(n *corev1.Node, _ *corev1.Pod) { n.Spec.Unschedulable = true },
		"node selector":           func(_ *corev1.Node, p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"zone": "none"} },
	} {
		s := clustertest.New()
		change(s.Nodes[0], s.Wait("p", clustertest.GPU, 1).Pod)
		c := s.Cluster()
		require.Regexp(t, want, c.Nodes[0].ExclusionReason(c.Pod(clustertest.Namespace, "p")))
	}
}
