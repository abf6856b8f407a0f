package defrag

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

var (
	testNow    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	roomLimits = Limits{Evictions: 8, Steps: 1_000_000}
	everyMeans = Allow{Moves: true, Preemption: true}
)

// makeRoom plans for the pod named waiter, from objects that are trimmed as the controller's are.
func makeRoom(t *testing.T, s *clustertest.Scene, allow Allow, policy Policy) Plan {
	for _, pod := range s.Pods {
		snapshot.Trim(pod)
	}
	c := s.Cluster()
	policy.Now = testNow
	plan := MakeRoom(t.Context(), c, s.Budgets, c.Pod(clustertest.Namespace, "waiter"), allow, policy, roomLimits)
	for i, n := range s.Cluster().Nodes {
		require.Equal(t, n.FreeCounters, c.Nodes[i].FreeCounters, "the search must leave the model as it was")
		require.Equal(t, n.Available, c.Nodes[i].Available, "the search must leave the model as it was")
	}
	return plan
}

// summary is "no plan", "fits", or a plan's evictions in alphabetical order.
func summary(plan Plan) string {
	var steps []string
	for _, move := range plan.Moves {
		if move.To == nil {
			steps = append(steps, "preempt "+move.Pod.Name)
		} else {
			steps = append(steps, "move "+move.Pod.Name)
		}
	}
	slices.Sort(steps)
	switch {
	case plan.Room == nil:
		return "no plan"
	case len(steps) == 0:
		return "fits"
	}
	return strings.Join(steps, ", ")
}

func rank(pod clustertest.Pod, priority int32, age time.Duration) clustertest.Pod {
	pod.Spec.Priority, pod.Status.StartTime = &priority, new(metav1.NewTime(testNow.Add(-age)))
	return pod
}

func container(name corev1.ResourceName, amount int64) corev1.Container {
	list := corev1.ResourceList{name: *resource.NewQuantity(amount, resource.DecimalSI)}
	return corev1.Container{Resources: corev1.ResourceRequirements{Requests: list, Limits: list}}
}

func askFor(pod clustertest.Pod, name corev1.ResourceName, amount int64) clustertest.Pod {
	pod.Spec.Containers = append(pod.Spec.Containers, container(name, amount))
	return pod
}

func runWithoutDevice(s *clustertest.Scene, name string) clustertest.Pod {
	pod := s.WaitForResources(name)
	pod.Spec.NodeName, pod.Status.Phase = clustertest.Node, corev1.PodRunning
	return pod
}

// share adds a pod that uses the claim of another, and makes both of them bare pods.
func share(s *clustertest.Scene, name string, owner clustertest.Pod) clustertest.Pod {
	pod := runWithoutDevice(s, name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "claim", ResourceClaimName: &owner.Claim.Name}}
	pod.OwnerReferences, owner.OwnerReferences, owner.Claim.OwnerReferences = nil, nil, nil
	return pod
}

func guard(s *clustertest.Scene, allowed int32, pods ...clustertest.Pod) {
	key := fmt.Sprint("budget-", len(s.Budgets))
	for _, pod := range pods {
		pod.Labels[key] = "true"
	}
	s.Budgets = append(s.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: key},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{key: "true"}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	})
}

func avoid(pod, other clustertest.Pod) {
	other.Labels["name"] = other.Name
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": other.Name}}},
		},
	}}
}

// addTwin adds the node twin, with the same hardware, and puts running pods there.
func addTwin(s *clustertest.Scene, pods ...clustertest.Pod) {
	const name = "twin"
	node := s.Nodes[0].DeepCopy()
	node.Name, node.Labels = name, map[string]string{corev1.LabelHostname: name}
	s.Nodes = append(s.Nodes, node)
	for _, slice := range s.Slices {
		twin := slice.DeepCopy()
		twin.Name, twin.Spec.NodeName, twin.Spec.Pool.Name = slice.Name+name, new(name), name
		s.Slices = append(s.Slices, twin)
	}
	for _, pod := range pods {
		pod.Spec.NodeName, pod.Claim.Status.Allocation.Devices.Results[0].Pool = name, name
	}
}

// contest is a node of 4 CPUs and two GPUs, and a pod of priority 10 that waits for a whole GPU.
// Pod a has a quarter of one GPU, and b and c have a quarter each of the other. They have priority 0.
type contest struct {
	*clustertest.Scene
	a, b, c, waiter clustertest.Pod
	allow           Allow
	policy          Policy
}

func newContest() *contest {
	s := &contest{Scene: clustertest.New().AddA30("gpu-0").AddA30("gpu-1"), allow: everyMeans}
	s.Nodes[0].Labels = map[string]string{corev1.LabelHostname: clustertest.Node}
	s.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("4")
	s.a = rank(s.Run("a", clustertest.Small, "gpu-0-1g-0"), 0, time.Hour)
	s.b = rank(s.Run("b", clustertest.Small, "gpu-1-1g-0"), 0, 2*time.Hour)
	s.c = rank(s.Run("c", clustertest.Small, "gpu-1-1g-1"), 0, 2*time.Hour)
	s.waiter = s.Wait("waiter", clustertest.GPU, 1)
	s.waiter.Spec.Priority = new(int32(10))
	return s
}

type contestTest struct {
	change         func(*contest)
	want, obstacle string
}

func runContests(t *testing.T, prepare func(*contest), tests map[string]contestTest) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := newContest()
			prepare(s)
			test.change(s)
			plan := makeRoom(t, s.Scene, s.allow, s.policy)
			require.Equal(t, test.want, summary(plan), plan.Obstacles)
			require.Contains(t, strings.Join(plan.Obstacles, "\n"), test.obstacle)
		})
	}
}

func TestChoiceOfVictims(t *testing.T) {
	const onlyA, others = "preempt a", "preempt b, preempt c"
	runContests(t, func(*contest) {}, map[string]contestTest{
		"the fewest":          {func(*contest) {}, onlyA, ""},
		"the lowest priority": {func(s *contest) { rank(s.a, 1, time.Hour) }, others, ""},
		"the youngest":        {func(s *contest) { rank(s.Run("d", clustertest.Small, "gpu-0-1g-1"), 0, 3*time.Hour) }, others, ""},
		"an equal priority":   {func(s *contest) { s.waiter.Spec.Priority = nil }, "no plan", "has priority 0"},
		"a bare pod":          {func(s *contest) { s.a.OwnerReferences = nil }, onlyA, ""},
		"a Job":               {func(s *contest) { s.a.OwnedBy("Job", "job") }, onlyA, ""},
		"do-not-move":         {func(s *contest) { s.a.Labels[v1alpha1.AnnotationDoNotMove] = "true" }, onlyA, ""},
		"a static pod":        {func(s *contest) { s.a.OwnedBy("Node", "node") }, others, "belongs to its node"},
		"a DaemonSet's pod":   {func(s *contest) { s.a.OwnedBy("DaemonSet", "agent") }, others, "belongs to its node"},
		"a critical pod":      {func(s *contest) { rank(s.a, 2e9, time.Hour) }, others, "has priority 2000000000"},
		"another scheduler":   {func(s *contest) { s.a.Spec.SchedulerName = "volcano" }, others, "scheduler volcano"},
		"a new pod":           {func(s *contest) { s.policy.MinRunTime = 90 * time.Minute }, others, "less than 1h30m"},
		"a pod not started":   {func(s *contest) { s.policy.MinRunTime, s.a.Status.StartTime = time.Second, nil }, others, "1s"},
		"a spent budget":      {func(s *contest) { guard(s.Scene, 0, s.a) }, others, "allows 0"},
		"two budgets":         {func(s *contest) { guard(s.Scene, 1, s.a); guard(s.Scene, 1, s.a) }, others, "several"},
		"a budget too small":  {func(s *contest) { guard(s.Scene, 0, s.a); guard(s.Scene, 1, s.b, s.c) }, "no plan", "allows 1"},
		"an ending pod":       {func(s *contest) { s.a.DeletionTimestamp = &metav1.Time{} }, "fits", ""},
		"a lower pod elsewhere": {func(s *contest) {
			addTwin(s.Scene, rank(s.Run("d", clustertest.GPU, "gpu-0"), -1, 0), s.Run("e", clustertest.GPU, "gpu-1"))
		},
			"preempt d", ""},

		"a shared claim":             {func(s *contest) { share(s.Scene, "d", s.a) }, "preempt a, preempt d", ""},
		"a sharer that must stay":    {func(s *contest) { rank(share(s.Scene, "d", s.a), 10, 0) }, others, "has priority 10"},
		"a controller's named claim": {func(s *contest) { s.a.Claim.OwnerReferences = nil }, others, "kept by the replacement"},
		"a claim held for a group": {func(s *contest) {
			s.a.Claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "podgroups", UID: "group"}}
		}, others, "other than a known pod"},
	})
}

func TestNobodyIsPreemptedInVain(t *testing.T) {
	runContests(t, func(s *contest) { askFor(s.waiter, "cpu", 2) }, map[string]contestTest{
		"a victim for its CPU": {func(s *contest) {
			askFor(runWithoutDevice(s.Scene, "big"), "cpu", 3)
			askFor(runWithoutDevice(s.Scene, "little"), "cpu", 1)
		}, "preempt a, preempt big", ""},
		"victims that free both": {func(s *contest) { askFor(s.b, "cpu", 2); askFor(s.c, "cpu", 2); rank(s.a, 0, 3*time.Hour) },
			"preempt b, preempt c", ""},
		"an ending pod's CPU": {func(s *contest) { askFor(runWithoutDevice(s.Scene, "d"), "cpu", 4).DeletionTimestamp = &metav1.Time{} },
			"preempt a", ""},
		"CPU that cannot be had": {func(s *contest) { rank(askFor(runWithoutDevice(s.Scene, "d"), "cpu", 3), 10, 0) }, "no plan", "cpu"},
		"a rival":                {func(s *contest) { avoid(s.b, s.waiter); rank(s.c, 10, 0) }, "preempt a, preempt b", ""},
		"a rival that must stay": {func(s *contest) { avoid(s.waiter, rank(s.b, 10, 0)) }, "no plan", "anti-affinity"},
		"a peer": {func(s *contest) {
			avoid(s.waiter, s.a)
			s.waiter.Spec.Affinity = &corev1.Affinity{PodAffinity: (*corev1.PodAffinity)(s.waiter.Spec.Affinity.PodAntiAffinity)}
		}, "preempt b, preempt c", ""},
		"an unknown volume": {func(s *contest) {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
			s.waiter.Spec.Volumes = []corev1.Volume{{VolumeSource: source}}
		}, "no plan", "cannot be checked"},
		"preemptionPolicy Never": {func(s *contest) { s.waiter.Spec.PreemptionPolicy = new(corev1.PreemptNever) }, "no plan", "Never"},
		"a gate": {func(s *contest) { s.waiter.Spec.SchedulingGates = make([]corev1.PodSchedulingGate, 1) },
			"no plan", "gated"},
		"a claim still to be made": {func(s *contest) {
			second := corev1.PodResourceClaim{Name: "second", ResourceClaimTemplateName: new("template")}
			s.waiter.Spec.ResourceClaims = append(s.waiter.Spec.ResourceClaims, second)
		}, "no plan", "does not exist"},
		"the scheduler's own preemption": {func(s *contest) {
			victim := runWithoutDevice(s.Scene, "d")
			victim.DeletionTimestamp, s.waiter.Status.NominatedNodeName = &metav1.Time{}, clustertest.Node
			victim.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: corev1.PodReasonPreemptionByScheduler}}
		}, "no plan", "the scheduler is making room"},
		"a nomination that is over": {func(s *contest) { s.waiter.Status.NominatedNodeName = clustertest.Node }, "preempt a", ""},
		"a plan's taints": {func(s *contest) {
			s.Taint("gpu-0", v1alpha1.TaintReserved, "plan")
			s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: v1alpha1.TaintReserved, Effect: corev1.TaintEffectNoSchedule}}
		}, "preempt a", ""},
		"a cordoned node":  {func(s *contest) { s.Nodes[0].Spec.Unschedulable = true }, "no plan", "cordoned"},
		"an excluded node": {func(s *contest) { s.policy.ExcludeNode = func(*cluster.Node) bool { return true } }, "no plan", ""},
		"tainted devices":  {func(s *contest) { s.Taint("gpu-0", "broken", "") }, "preempt b, preempt c", ""},
		"no preemption":    {func(s *contest) { s.allow.Preemption = false }, "no plan", "not labelled"},
	})
}

func TestPreemptionForExtendedResources(t *testing.T) {
	const gpu, all = "nvidia.com/gpu", "preempt a, preempt b, preempt c"
	runContests(t, func(s *contest) { s.waiter.Spec.ResourceClaims = nil; askFor(s.waiter, gpu, 1) }, map[string]contestTest{
		"one container":     {func(*contest) {}, "preempt a", ""},
		"two containers":    {func(s *contest) { askFor(s.waiter, gpu, 1) }, all, ""},
		"an init container": {func(s *contest) { s.waiter.Spec.InitContainers = []corev1.Container{container(gpu, 1)} }, "preempt a", ""},
		"a sidecar": {func(s *contest) {
			s.waiter.Spec.InitContainers = []corev1.Container{container(gpu, 1)}
			s.waiter.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}, all, ""},
		"a victim with one": {func(s *contest) {
			askFor(s.a, "nvidia.com/mig-1g.6gb", 1).Spec.ResourceClaims = nil
			s.a.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: s.a.Claim.Name}
		}, "preempt a", ""},
		"a device plugin": {func(s *contest) { s.Nodes[0].Status.Allocatable[gpu] = resource.MustParse("2") }, "no plan", ""},
	})
}

func TestUnattendedMoves(t *testing.T) {
	// crowd leaves a no place but on the node twin, where d runs.
	crowd := func(s *contest) (d clustertest.Pod) {
		s.Run("half", clustertest.MIG, "gpu-1-2g-2")
		d = s.Run("d", clustertest.Small, "gpu-0-1g-0")
		addTwin(s.Scene, d, s.Run("e", clustertest.GPU, "gpu-1"))
		return d
	}
	runContests(t, func(s *contest) { s.a.Labels[v1alpha1.LabelMovable] = "true" }, map[string]contestTest{
		"before preemption":      {func(*contest) {}, "move a", ""},
		"preemptionPolicy Never": {func(s *contest) { s.waiter.Spec.PreemptionPolicy = new(corev1.PreemptNever) }, "move a", ""},
		"no moves":               {func(s *contest) { s.allow.Moves = false }, "preempt a", ""},
		"a movable namespace":    {func(s *contest) { s.Namespaces[0].Labels, s.a.Labels = s.a.Labels, nil }, "move a", ""},
		"do-not-move":            {func(s *contest) { s.a.Labels[v1alpha1.AnnotationDoNotMove] = "true" }, "preempt a", ""},
		"a protected pod":        {func(s *contest) { s.policy.Protected = func(*cluster.Pod) bool { return true } }, "preempt a", ""},
		"a new pod":              {func(s *contest) { s.policy.MinRunTime = 3 * time.Hour }, "no plan", "less than 3h"},
		"a higher priority":      {func(s *contest) { rank(s.a, 11, 0) }, "preempt b, preempt c", ""},
		"to another node":        {func(s *contest) { crowd(s) }, "move a", ""},
		"not to a rival":         {func(s *contest) { avoid(crowd(s), s.a); s.allow.Preemption = false }, "no plan", "anti-affinity"},
		"not beside the waiter":  {func(s *contest) { avoid(s.waiter, s.a) }, "preempt a", ""},
		"not to an excluded node": {func(s *contest) {
			crowd(s)
			s.policy.ExcludeNode = func(n *cluster.Node) bool { return n.Name == "twin" }
		}, "preempt a", ""},
	})
}

func TestPendingPlansAreTakenAsDone(t *testing.T) {
	for name, test := range map[string]struct{ victim, kept, want string }{
		"a victim":                       {"a", "", "fits"},
		"a victim whose room is kept":    {"a", "gpu-0-1g-0", "preempt b, preempt c"},
		"a free device that is kept":     {"", "gpu-0-1g-3", "preempt b, preempt c"},
		"a kept device that has its pod": {"", "gpu-0-1g-0", "preempt b, preempt c"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newContest().Cluster()
			pending := Pending{
				Victims: sets.New(c.Pods(func(pod *cluster.Pod) bool { return pod.Name == test.victim })...),
				Devices: cluster.FilterDevices(c.Nodes[0].Devices, func(d *cluster.Device) bool { return d.Name == test.kept }),
			}
			before := slices.Clone(c.Nodes[0].FreeCounters)
			plan := MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), everyMeans, Policy{Pending: pending}, roomLimits)
			require.Equal(t, test.want, summary(plan))
			require.Equal(t, before, c.Nodes[0].FreeCounters)
			require.True(t, c.Pod(clustertest.Namespace, "a").Active(), "the search must leave the model as it was")
		})
	}
}

func TestPreemptionOnAFullNode(t *testing.T) {
	small := clustertest.Selector("profile", "1g.10gb")
	for name, test := range map[string]struct {
		class      string
		count, cpu int64
		victims    int
	}{
		"8 GPUs":                  {clustertest.GPU, 8, 0, 56},
		"4 GPUs":                  {clustertest.GPU, 4, 0, 28},
		"a GPU and half the CPUs": {clustertest.GPU, 1, 28, 28},
		"20 partitions":           {clustertest.MIG, 20, 0, 20},
		"8 NPUs":                  {clustertest.NPU, 8, 0, 32},
		"5 vNPUs":                 {clustertest.VNPU, 5, 0, 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New()
			s.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("56")
			for chip := range 8 {
				s.AddH100(fmt.Sprint("gpu-", chip)).Add310P(fmt.Sprint("npu-", chip))
				for slot := range 7 {
					name := fmt.Sprintf("gpu-%d-1g-%d", chip, slot)
					askFor(rank(s.Run(name, clustertest.MIG, name, small), 0, time.Duration(slot*8+chip)), "cpu", 1)
				}
				for slot := range 4 {
					name := fmt.Sprintf("npu-%d-vir02-%d", chip, slot)
					s.Run(name, clustertest.VNPU, name)
				}
			}
			askFor(s.Wait("waiter", test.class, test.count), "cpu", test.cpu).Spec.Priority = new(int32(1))
			plan := makeRoom(t, s, everyMeans, Policy{})
			require.Len(t, plan.Room, int(test.count))
			require.Len(t, plan.Moves, test.victims)
		})
	}
}

func TestMovablePodsFillAnH100InEveryOrder(t *testing.T) {
	orders := sets.New[[4]string]()
	for medium := range 4 {
		for large := range 4 {
			if order := [4]string{"1g.10gb", "1g.10gb", "1g.10gb", "1g.10gb"}; medium != large {
				order[medium], order[large] = "2g.20gb", "3g.40gb"
				orders.Insert(order)
			}
		}
	}
	require.Len(t, orders, 12)
	moves := 0
	for order := range orders {
		var devices []string
		for _, profile := range order {
			s := clustertest.New().AddH100("gpu-0")
			s.Namespaces[0].Labels = map[string]string{v1alpha1.LabelMovable: "true"}
			for i, device := range devices {
				s.Run(device, clustertest.MIG, device, clustertest.Selector("profile", order[i]))
			}
			require.GreaterOrEqual(t, slices.Min(s.Cluster().Nodes[0].FreeCounters), int64(0))
			s.Wait("waiter", clustertest.MIG, 1, clustertest.Selector("profile", profile))
			plan := makeRoom(t, s, Allow{Moves: true}, Policy{})
			require.NotNil(t, plan.Room, "%s in %v", profile, order)
			before := slices.Clone(devices)
			for _, move := range plan.Moves {
				devices[slices.Index(before, move.From[0].Name)] = move.To[0].Name
			}
			devices, moves = append(devices, plan.Room[0].Name), moves+len(plan.Moves)
		}
		require.Contains(t, devices, "gpu-0-3g-4", "the only layout that holds all four")
	}
	require.Positive(t, moves)
}

func TestSelectorsDoNotUseUpTheSteps(t *testing.T) {
	s := newContest()
	addTwin(s.Scene)
	c := s.Cluster()
	limits := Limits{Evictions: 8, Steps: stepsPerSelection * len(c.Nodes[0].Devices)}
	plan := MakeRoom(t.Context(), c, nil, c.Pod(clustertest.Namespace, "waiter"), everyMeans, Policy{}, limits)
	require.Equal(t, "fits", summary(plan))
}
