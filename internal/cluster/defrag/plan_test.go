package defrag

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

// scene is two GPUs and a pod that waits for a whole one. The only plan moves
// mover from gpu-0 to the last free slice of gpu-1.
type scene struct {
	*clustertest.Scene
	mover, waiter clustertest.Pod
}

func newScene() scene {
	s := scene{Scene: clustertest.New().AddA30("gpu-0").AddA30("gpu-1")}
	s.mover = s.Run("mover", clustertest.Small, "gpu-0-1g-0")
	for _, slice := range []string{"0", "1", "2"} {
		s.Run("bare-"+slice, clustertest.Small, "gpu-1-1g-"+slice).OwnerReferences = nil
	}
	s.waiter = s.Wait("waiter", clustertest.GPU, 1)
	return s
}

var testLimits = Limits{Evictions: 8, Steps: 100_000}

func (s scene) plan(t *testing.T) Plan {
	c := s.Cluster()
	pod := c.Pod(clustertest.Namespace, "waiter")
	return Find(t.Context(), c, s.Budgets, &Demand{Pod: pod, Claims: c.UnallocatedClaims(pod)}, testLimits)
}

func TestWhoMayBeEvicted(t *testing.T) {
	movable := map[string]string{v1alpha1.LabelMovable: "true"}
	stay := map[string]string{v1alpha1.AnnotationDoNotMove: "true"}
	const ofJob = "pod default/mover belongs to a Job, and is not labelled kerf.dev/movable=true"
	for name, test := range map[string]struct {
		kind     string
		change   func(scene)
		obstacle string
	}{
		"a ReplicaSet's pod":  {"ReplicaSet", func(scene) {}, ""},
		"a Job's pod":         {"Job", func(scene) {}, ofJob},
		"another kind of job": {"PyTorchJob", func(scene) {}, "belongs to a PyTorchJob"},
		"a pod that is not restarted": {"Workflow", func(s scene) { s.mover.Spec.RestartPolicy = corev1.RestartPolicyNever },
			"belongs to a Workflow"},
		"a movable pod":       {"Job", func(s scene) { s.mover.Labels = movable }, ""},
		"a movable namespace": {"Job", func(s scene) { s.Namespaces[0].Labels = movable }, ""},
		"an unread namespace": {"Job", func(s scene) { s.Namespaces = nil }, "namespace cannot be read"},
		"a pod that opts out": {"Job",
			func(s scene) { s.Namespaces[0].Labels, s.mover.Labels[v1alpha1.LabelMovable] = movable, "false" }, ofJob},
		"do-not-move":            {"Job", func(s scene) { s.mover.Labels, s.mover.Annotations = movable, stay }, "has the annotation"},
		"do-not-move as a label": {"ReplicaSet", func(s scene) { s.mover.Labels = stay }, "has the label"},
		"do-not-move on the namespace": {"Job", func(s scene) { s.mover.Labels, s.Namespaces[0].Annotations = movable, stay },
			"the namespace of pod default/mover"},
		"the same priority": {"ReplicaSet", func(s scene) { s.mover.Spec.Priority, s.waiter.Spec.Priority = new(int32(5)), new(int32(5)) },
			""},
		"a higher priority": {"ReplicaSet", func(s scene) { s.waiter.Spec.Priority = new(int32(-10)) },
			"has priority 0, and the room is for priority -10"},
		"movable, of higher priority": {"Job", func(s scene) { s.mover.Labels, s.mover.Spec.Priority = movable, new(int32(1)) },
			"has priority 1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.mover.OwnedBy(test.kind, "owner")
			test.change(s)
			plan := s.plan(t)
			if test.obstacle == "" {
				require.Len(t, plan.Moves, 1)
			} else {
				require.Nil(t, plan.Room)
				require.Contains(t, strings.Join(plan.Obstacles, "\n"), test.obstacle)
			}
		})
	}
}

func TestRoomForAProfile(t *testing.T) {
	s := newScene()
	s.AddL4("gpu-2")
	s.mover.Spec.Priority = new(int32(100))
	find := func(demand Demand) Plan { return Find(t.Context(), s.Cluster(), nil, &demand, testLimits) }
	require.Equal(t, "gpu-2", find(Demand{Profile: cluster.Whole}).Room[0].Name)
	require.Nil(t, find(Demand{Profile: cluster.Whole, Model: "a30"}).Room)
	require.Equal(t, "gpu-0", find(Demand{Profile: cluster.Whole, Model: "a30", Priority: 100}).Room[0].Name)
}

func TestReplacementGetsTheCapacityItAsksFor(t *testing.T) {
	s := newScene()
	s.mover.Claim.Status.Allocation.Devices.Results[0].Device = "gpu-0-2g-0"
	s.mover.Request().DeviceClassName = clustertest.MIG
	require.Len(t, s.plan(t).Moves, 1)
	s.mover.Request().Capacity = &resourceapi.CapacityRequirements{
		Requests: map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse("10Gi")},
	}
	require.Nil(t, s.plan(t).Room)
}

func TestPlanIsCheckedAgainstTheClusterAsItIsNow(t *testing.T) {
	for want, change := range map[string]func(scene, Plan){
		"":                                      func(scene, Plan) {},
		"a place that an evicted pod needs":     func(s scene, _ Plan) { s.Run("newcomer", clustertest.Small, "gpu-1-1g-3") },
		"needs has been taken or withheld":      func(s scene, _ Plan) { s.Taint("gpu-1", v1alpha1.TaintUnhealthy, "xid-79") },
		"the room on node has been taken":       func(s scene, _ Plan) { s.Run("newcomer", clustertest.Small, "gpu-0-1g-3") },
		"on node has been taken or withheld":    func(s scene, p Plan) { s.TaintRules = append(s.TaintRules, newRunTaints(p).rules...) },
		"pod default/mover has gone":            func(s scene, _ Plan) { s.Pods = s.Pods[1:] },
		"pod default/mover has the label":       func(s scene, _ Plan) { s.mover.Labels[v1alpha1.AnnotationDoNotMove] = "true" },
		"what the room was for no longer waits": func(s scene, _ Plan) { s.waiter.Spec.NodeName = "elsewhere" },
		"would not start pod default/waiter": func(s scene, _ Plan) {
			s.waiter.Refused(`0/1 nodes are available: persistentvolumeclaim "data" is being deleted.`)
		},
		"disruption budget default/all allows 0": func(s scene, _ Plan) {
			s.Budgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "all"},
				Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
		},
	} {
		plan, later := newScene().plan(t), newScene()
		own := newRunTaints(plan)
		later.TaintRules = own.rules
		change(later, plan)
		err := newCurrentCluster(&later.Snapshot, own).check(t.Context(), plan, nil, plan.Moves)
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}

func TestChainWaitsOnlyForReplacementsThatCanLand(t *testing.T) {
	// The 2g can leave gpu-0 only once a 1g has cleared half of gpu-1.
	s := scene{Scene: clustertest.New().AddA30("gpu-0").AddA30("gpu-1")}
	s.Run("large", clustertest.MIG, "gpu-0-2g-0", clustertest.Selector("profile", "2g.12gb"))
	s.Run("small", clustertest.Small, "gpu-1-1g-0")
	s.Run("bare", clustertest.Small, "gpu-1-1g-2").OwnerReferences = nil
	s.Wait("waiter", clustertest.GPU, 1)
	plan := s.plan(t)
	require.Len(t, plan.Moves, 2)
	large, small := plan.Moves[0].Pod, plan.Moves[1].Pod
	now := newCurrentCluster(&s.Snapshot, newRunTaints(plan))
	require.False(t, now.canReplace(t.Context(), []*cluster.Pod{large}))
	require.True(t, now.canReplace(t.Context(), []*cluster.Pod{small}))
	require.NoError(t, now.check(t.Context(), plan, []*cluster.Pod{small}, plan.Moves[:1]))
}

func TestEachRunHasRulesOfItsOwn(t *testing.T) {
	plan := newScene().plan(t)
	first, second := newRunTaints(plan), newRunTaints(plan)
	require.Len(t, first.rules, 13, "all devices of both GPUs but the destination")
	require.NotEqual(t, first.rules[0].Name, second.rules[0].Name)

	delete(second.rules[0].Labels, v1alpha1.LabelRun)
	notes := OtherRuns(append(first.rules, second.rules[0]))
	require.Len(t, notes, 2)
	require.Contains(t, notes[0], "kubectl delete devicetaintrules -l 'kerf.dev/purpose=defrag,!kerf.dev/run'")
	require.Regexp(t, "^13 DeviceTaintRules .* on node.*-l 'kerf.dev/purpose=defrag,kerf.dev/run="+first.run+"'", notes[1])
}

func TestWhetherAJobReplacesItsPod(t *testing.T) {
	ended := func(kind batchv1.JobConditionType) batchv1.JobStatus {
		return batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: kind, Status: corev1.ConditionTrue}}}
	}
	three := batchv1.JobSpec{Completions: new(int32(3))}
	for _, test := range []struct {
		job  batchv1.Job
		want forecast
	}{
		{batchv1.Job{Spec: three}, forecast{}},
		{batchv1.Job{Spec: three, Status: batchv1.JobStatus{Failed: 1}}, forecast{backingOff: true}},
		{batchv1.Job{Spec: three, Status: batchv1.JobStatus{Succeeded: 2}}, forecast{refusal: "needs no further pod"}},
		{batchv1.Job{Status: batchv1.JobStatus{Succeeded: 1}}, forecast{refusal: "needs no further pod"}},
		{batchv1.Job{Status: ended(batchv1.JobSuccessCriteriaMet)}, forecast{refusal: "is complete"}},
		{batchv1.Job{Status: ended(batchv1.JobFailureTarget)}, forecast{refusal: "has failed"}},
		{batchv1.Job{Spec: batchv1.JobSpec{Suspend: new(true)}}, forecast{refusal: "is suspended"}},
	} {
		require.Equal(t, test.want, jobForecast(&test.job, []*corev1.Pod{{}}), "beside one active pod: %+v", test.job)
	}
}

func TestAnotherVendorsChipOfTheSameNameIsLeftAlone(t *testing.T) {
	s := newScene()
	s.AddOther("gpu-0")
	s.Run("bystander", clustertest.Other, "gpu-0-half-0")
	plan := s.plan(t)
	require.Len(t, plan.Moves, 1)
	require.Equal(t, "mover", plan.Moves[0].Pod.Name)
	for _, rule := range newRunTaints(plan).rules {
		require.Equal(t, clustertest.GPUDriver, *rule.Spec.DeviceSelector.Driver, rule.Name)
	}
}

func TestSelectorsAreNotEvaluatedOnExcludedNodes(t *testing.T) {
	s := newScene()
	s.Nodes[0].Spec.Unschedulable = true
	c := s.Cluster()
	pod := c.Pod(clustertest.Namespace, "waiter")
	search := newSearch(c, testLimits.Steps)
	require.Empty(t, search.variants(t.Context(), newPlacement(&Demand{Pod: pod, Claims: c.UnallocatedClaims(pod)}), c.Nodes[0]))
	require.Empty(t, search.selections)
	require.Equal(t, []string{"node node has such devices, but it is cordoned"}, s.plan(t).Obstacles)
}

func TestSearchKeepsToItsLimitsAndRestoresTheCounters(t *testing.T) {
	c := newScene().Cluster()
	n := c.Nodes[0]
	counters, available := slices.Clone(n.FreeCounters), n.Available
	find := func(limits Limits) Plan { return Find(t.Context(), c, nil, &Demand{Profile: cluster.Whole}, limits) }
	require.True(t, find(Limits{Evictions: 0, Steps: 1000}).HitEvictionLimit)
	require.True(t, find(Limits{Evictions: 8, Steps: 3}).StoppedShort)
	require.Len(t, find(testLimits).Moves, 1)
	require.Equal(t, counters, n.FreeCounters)
	require.Equal(t, available, n.Available)
}
