package cluster_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/cordon"
	"github.com/kerf-dra/kerf/internal/cluster/explain"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/cluster/view"
)

// rival is the other team's namespace, and a part of every name that the team has.
const rival = "rival"

// randomTeams returns a node of which two teams hold random parts, and on which some pods of the tenant wait.
func randomTeams(random *rand.Rand) *clustertest.Scene {
	s := clustertest.New().AddA30("gpu-0").AddTwin("gpu-0").AddTwin("gpu-0-2g-0").AddA30("gpu-1").AddT4("gpu-2").Add310P("npu-0")
	s.AddNamespace(rival)
	node := s.Nodes[0]
	node.Labels = map[string]string{"team": rival, "zone": "a"}
	node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("10")
	node.Spec.Unschedulable = random.IntN(15) == 0
	oneCPU := []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
	}}}
	for i := range random.IntN(40) {
		namespace := []string{clustertest.Namespace, rival}[random.IntN(2)]
		devices := s.Cluster().Nodes[0].Devices
		d, gib, name := devices[random.IntN(len(devices))], 2+2*random.IntN(2), fmt.Sprint(namespace, "-", i)
		var pod clustertest.Pod
		switch {
		case d.Shareable() && d.Share(cluster.Amounts{"memory": int64(gib) << 30, "compute": 10, "shares": 1}).Fits():
			pod = s.Run(name, clustertest.SharedGPU, d.Name).Sharing(gib, 10)
		case !d.Shareable() && d.Fits():
			pod = s.Run(name, clustertest.MIG, d.Name)
		default:
			continue
		}
		result := &pod.MoveTo(namespace).Claim.Status.Allocation.Devices.Results[0]
		result.Driver, result.AdminAccess = d.Driver(), new(random.IntN(10) == 0)
		pod.Spec.Containers = oneCPU
	}
	if random.IntN(3) == 0 {
		s.TaintRules = cordon.Rules(s.Chip(clustertest.GPUDriver, fmt.Sprint("gpu-", random.IntN(3))))
		for _, rule := range s.TaintRules {
			rule.Annotations = map[string]string{v1alpha1.AnnotationReason: "broken by " + rival}
		}
	}
	if random.IntN(5) == 0 {
		s.TaintRules = append(s.TaintRules, &resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: rival},
			Spec: resourceapi.DeviceTaintRuleSpec{
				DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: new(clustertest.NPUDriver)},
				Taint:          resourceapi.DeviceTaint{Key: "team", Value: rival, Effect: resourceapi.DeviceTaintEffectNoSchedule},
			}})
	}
	s.Wait("whole", clustertest.GPU, 1)
	s.Wait("half", clustertest.MIG, 1, clustertest.Selector("profile", "2g.12gb"))
	s.Wait("small", clustertest.Small, 2).Spec.Containers = oneCPU
	s.Wait("vnpu", clustertest.VNPU, 1)
	s.WaitForShare("share", 10, 50)
	s.Wait("elsewhere", clustertest.Small, 1).Spec.NodeSelector = map[string]string{"zone": "b"}
	return s
}

func causeOf(t *testing.T, c *cluster.Cluster, pod string) explain.Answer {
	e := explain.Explainer{Cluster: c, NodeTimeout: time.Minute, Timeout: time.Minute}
	return e.ExplainPod(t.Context(), c.Pod(clustertest.Namespace, pod))
}

func TestTenantAndOperatorGetTheSameAnswers(t *testing.T) {
	causes := sets.New[explain.Cause]()
	for seed := range uint64(150) {
		s := randomTeams(rand.New(rand.NewPCG(seed, 0)))
		seen := s.SeenByTenant()
		file, err := json.Marshal(seen.List())
		require.NoError(t, err)
		require.NotContains(t, string(file), rival, "seed %d", seed)

		operator, tenant := s.Cluster(), seen.Cluster()
		require.Empty(t, tenant.Gaps)
		require.Equal(t, view.NewFree(nil, operator.Nodes, true), view.NewFree(nil, tenant.Nodes, true), "seed %d", seed)
		require.Equal(t, operator.Nodes[0].FreeCounters, tenant.Nodes[0].FreeCounters, "seed %d", seed)
		require.Equal(t, operator.Nodes[0].Available, tenant.Nodes[0].Available, "seed %d", seed)
		require.Len(t, tenant.Claims, len(seen.Claims))
		for _, pod := range tenant.PendingPods(clustertest.Namespace) {
			want, got := causeOf(t, operator, pod.Name), causeOf(t, tenant, pod.Name)
			require.Equal(t, want.Cause, got.Cause, "seed %d, pod %s", seed, pod)
			if want.Cause != explain.Tainted { // the detail has the taint's value, which is hidden
				require.Equal(t, want.Groups, got.Groups, "seed %d, pod %s", seed, pod)
			}
			causes.Insert(got.Cause)
		}
	}
	require.ElementsMatch(t, []explain.Cause{explain.Full, explain.Fragmented, explain.Tainted, explain.NotDevices}, sets.List(causes))
}

func TestOccupancyDoesNotDependOnTheOrderOfObjects(t *testing.T) {
	s := randomTeams(rand.New(rand.NewPCG(7, 0)))
	before := s.Cluster().Occupancy(2)
	slices.Reverse(s.Pods)
	for i, claim := range s.Claims {
		claim.Name = fmt.Sprint(1000 - i)
	}
	require.Equal(t, before, s.Cluster().Occupancy(2))
}

func TestOwnClaimsOutweighAnOlderOccupancy(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0").AddT4("gpu-1")
	s.Run("ended", clustertest.GPU, "gpu-0").MoveTo(rival)
	s.RunShare("stays", "gpu-1", 4, 0).MoveTo(rival)
	tenant := s.SeenByTenant()
	tenant.Run("new", clustertest.Small, "gpu-0-1g-0")
	tenant.RunShare("alike", "gpu-1", 4, 0)

	n := tenant.Cluster().Nodes[0]
	require.Empty(t, n.PoolProblems())
	require.EqualValues(t, 18<<30, n.Chips[0].FreeMemory())
	require.EqualValues(t, 8<<30, n.ShareCapacity()[0].FreeMemory, "a share of the same size is not taken for the tenant's own")
}

func TestOccupancyFillsOnlyWhatIsMissing(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Run("ended", clustertest.GPU, "gpu-0").MoveTo(rival)
	seen := s.SeenByTenant()

	seen.Gaps = snapshot.Gaps{{Resource: snapshot.Nodes}}
	c := seen.Cluster()
	require.NotNil(t, c.Nodes[0].Object)
	require.Empty(t, c.Nodes[0].Claims(), "who may list all claims goes by those")

	seen.Gaps = snapshot.Gaps{{Resource: snapshot.Claims}}
	require.Equal(t, seen.Gaps, seen.Cluster().Gaps, "the user's own claims must be readable")

	seen = s.SeenByTenant()
	seen.Occupancies = seen.Occupancies[1:]
	require.Equal(t, seen.Gaps, seen.Cluster().Gaps, "a shard is missing")
}

func TestTenantRecognizesTheHiddenValuesThatItKnows(t *testing.T) {
	s := clustertest.New().AddA30("gpu-0")
	s.Nodes[0].Labels = map[string]string{"team": clustertest.Namespace}
	s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: "team", Value: clustertest.Namespace, Effect: corev1.TaintEffectNoSchedule}}
	n := s.SeenByTenant().Cluster().Nodes[0]
	require.NotEqual(t, clustertest.Namespace, n.Object.Labels["team"])
	require.True(t, n.Matches(labels.SelectorFromSet(s.Nodes[0].Labels)))
	require.False(t, n.Matches(labels.SelectorFromSet(labels.Set{"team": rival})))

	pod := s.Wait("own", clustertest.GPU, 1)
	pod.Spec.NodeSelector = s.Nodes[0].Labels
	require.Contains(t, causeOf(t, s.SeenByTenant().Cluster(), "own").Message, "does not tolerate its taint team")
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "team", Value: clustertest.Namespace}}
	require.Contains(t, causeOf(t, s.SeenByTenant().Cluster(), "own").Message, "devices are free")
}

func TestTenantLearnsWhetherAPlanIsForItsPod(t *testing.T) {
	s := clustertest.New().AddL4("gpu-0")
	own, others := s.Wait("own", clustertest.GPU, 1), s.Wait(rival, clustertest.GPU, 1).MoveTo(rival)
	rule := cordon.Rule(v1alpha1.TaintReserved, s.Cluster().Nodes[0].Devices[0])
	rule.Spec.Taint.Value, s.TaintRules = "room-1", []*resourceapi.DeviceTaintRule{rule}
	for pod, message := range map[*corev1.Pod]string{own.Pod: "made for this pod", others.Pod: "reserved for another pod"} {
		rule.Annotations = map[string]string{v1alpha1.AnnotationReservedFor: string(pod.UID)}
		seen := s.SeenByTenant()
		require.Contains(t, causeOf(t, seen.Cluster(), "own").Message, message)
		published, err := json.Marshal(seen.Occupancies)
		require.NoError(t, err)
		require.NotContains(t, string(published), pod.UID)
	}
}

func TestOccupancyTellsLittleOfANodeWithoutDevices(t *testing.T) {
	s := clustertest.New()
	s.Nodes[0].Labels = map[string]string{"project": "secret"}
	s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: "secret"}, {Key: corev1.TaintNodeNotReady}}
	require.Equal(t, []v1alpha1.NodeOccupancy{{Name: clustertest.Node, Taints: []v1alpha1.Taint{{Key: corev1.TaintNodeNotReady}}}},
		s.Cluster().Occupancy(1)[0].Nodes)
}
