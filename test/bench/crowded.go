package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

const urgentClass = "urgent"

var size1g, size3g, size4g, size7g = h100Sizes[0], h100Sizes[3], h100Sizes[4], h100Sizes[5]

// crowdedFleet is a fleet whose nodes have 16 movable pods each. Every GPU has a 4g, and beside it a 3g on six GPUs and
// a 1g on two. So a 1g fits on every node, a 3g fits once a 1g has moved, and no moves make room for a 7g.
type crowdedFleet struct {
	*fleet
	plans client.Client
	nodes int
	// tenants are the running pods, by name.
	tenants map[string]tenant
}

// tenant is a running pod and its device.
type tenant struct {
	workPod
	device string
}

func tenantsOf(node string) (tenants []tenant) {
	add := func(s size, gpu int, partition string) {
		device := fmt.Sprintf("gpu-%d-mig-%s", gpu, partition)
		tenants = append(tenants, tenant{workPod{job: job{size: s}, name: node + "-" + device, node: node}, device})
	}
	for gpu := range gpus {
		add(size4g, gpu, "4g40gb-5-0")
		if gpu < gpus-2 {
			add(size3g, gpu, "3g40gb-9-4")
		} else {
			add(size1g, gpu, "1g10gb-19-4")
		}
	}
	return tenants
}

func newCrowdedFleet(ctx context.Context) (*crowdedFleet, error) {
	h, err := discover(ctx, typicalMix.models)
	if err != nil {
		return nil, err
	}
	f := &crowdedFleet{tenants: map[string]tenant{}}
	if f.fleet, err = newFleet(ctx, h, defaultScheduler); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	schemeErr := v1alpha1.AddToScheme(scheme)
	f.plans, err = client.New(f.lab.RESTConfig(), client.Options{Scheme: scheme})
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgentClass}, Value: 1000}
	_, classErr := f.client.SchedulingV1().PriorityClasses().Create(ctx, class, metav1.CreateOptions{})
	if err := errors.Join(err, schemeErr, classErr, f.installKinds(ctx)); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the cluster: %w", err), f.close())
	}
	return f, nil
}

// grow adds nodes with their pods until there are so many.
func (f *crowdedFleet) grow(ctx context.Context, nodes int) error {
	names, err := f.addNodes(ctx, nodes)
	if err != nil {
		return err
	}
	var tenants []tenant
	for _, name := range names {
		for _, t := range tenantsOf(name) {
			f.tenants[t.name], tenants = t, append(tenants, t)
		}
	}
	return inParallel(len(tenants), func(i int) error { return f.house(ctx, tenants[i]) })
}

// addNodes adds nodes without their pods until there are so many, and returns the names of the new ones.
func (f *crowdedFleet) addNodes(ctx context.Context, nodes int) (names []string, err error) {
	for ; f.nodes < nodes; f.nodes++ {
		names = append(names, fmt.Sprint("node-", f.nodes))
	}
	held := sets.New[string]()
	for _, t := range tenantsOf("") {
		held.Insert(t.device)
	}
	published := newNode(f.hardware, v1alpha1.Pack)
	published.reorder(held)
	return names, inParallel(len(names), func(i int) error {
		_, err := f.addNode(ctx, names[i], published)
		return err
	})
}

// createWithClaim stores a movable pod and a claim that the pod owns. The pod has an owner of a made-up kind,
// since the controller would look up a ReplicaSet before it moved the pod.
func (f *crowdedFleet) createWithClaim(ctx context.Context, p *workPod, class string) (*corev1.Pod, *resourceapi.ResourceClaim, error) {
	pod := p.object()
	pod.Labels = map[string]string{v1alpha1.LabelMovable: "true"}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Workload", Name: p.name, UID: uuid.NewUUID(), Controller: new(true)},
	}
	pod.Spec.NodeName, pod.Spec.PriorityClassName = p.node, class
	if p.gated {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.GateQuota}}
	}
	pod, err := f.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, nil, err
	}
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{f.request("r", p.profile, 1)}
	claim, err = f.client.ResourceV1().ResourceClaims(pod.Namespace).Create(ctx, claim, metav1.CreateOptions{})
	return pod, claim, err
}

// house stores a tenant as the scheduler and the kubelet would leave it.
func (f *crowdedFleet) house(ctx context.Context, t tenant) error {
	pod, claim, err := f.createWithClaim(ctx, &t.workPod, "")
	if err != nil {
		return err
	}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: f.driver, Pool: t.node, Device: t.device}},
	}}
	_, claimErr := f.client.ResourceV1().ResourceClaims(pod.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
	_, podErr := f.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return errors.Join(claimErr, podErr)
}

// submit stores a pod that waits for the scheduler.
func (f *crowdedFleet) submit(ctx context.Context, s size, priorityClass string) (*workPod, error) {
	f.serial++
	p := &workPod{job: job{size: s}, name: fmt.Sprint("pod-", f.serial)}
	_, _, err := f.createWithClaim(ctx, p, priorityClass)
	return p, err
}

// placeOne has the scheduler bind a pod that fits, and removes the pod again.
func (f *crowdedFleet) placeOne(ctx context.Context) error {
	p, err := f.submit(ctx, size1g, "")
	if err != nil {
		return err
	}
	err = await(ctx, "the scheduler has bound a pod", func(ctx context.Context) (bool, error) {
		pod, err := f.client.CoreV1().Pods(namespace).Get(ctx, p.name, metav1.GetOptions{})
		return err == nil && pod.Spec.NodeName != "", err
	})
	return errors.Join(err, f.remove(ctx, []*workPod{p}))
}

// makeRoomForOne submits a pod, and lets the controller go as far as the evictions. Then it puts the cluster back as it was.
func (f *crowdedFleet) makeRoomForOne(ctx context.Context, n need) error {
	p, err := f.submit(ctx, n.size, n.priorityClass)
	if err != nil {
		return err
	}
	plan, err := f.awaitPlan(ctx, p, "has begun its evictions", func(plan *v1alpha1.Plan) bool { return plan.Status.EvictionsBegan })
	if err != nil {
		return err
	}
	if err := f.remove(ctx, []*workPod{p}); err != nil {
		return err
	}
	if _, err := f.awaitPlan(ctx, p, "has finished", (*v1alpha1.Plan).Finished); err != nil {
		return err
	}
	for _, eviction := range plan.Spec.Evictions {
		if eviction.Kind != n.eviction {
			return fmt.Errorf("the plan has an eviction of the kind %s", eviction.Kind)
		}
		t := f.tenants[eviction.Pod.Name]
		if err := errors.Join(f.remove(ctx, []*workPod{&t.workPod}), f.house(ctx, t)); err != nil {
			return err
		}
	}
	return await(ctx, "the plan's taints have gone", func(ctx context.Context) (bool, error) {
		node, err := f.client.CoreV1().Nodes().Get(ctx, plan.Spec.Room.Node, metav1.GetOptions{})
		return err == nil && len(node.Spec.Taints) == 0, err
	})
}

func (f *crowdedFleet) awaitPlan(ctx context.Context, p *workPod, what string, done func(*v1alpha1.Plan) bool) (*v1alpha1.Plan, error) {
	var found *v1alpha1.Plan
	err := await(ctx, "a plan for the pod "+what, func(ctx context.Context) (bool, error) {
		var list v1alpha1.PlanList
		err := f.plans.List(ctx, &list)
		if i := slices.IndexFunc(list.Items, func(plan v1alpha1.Plan) bool { return plan.Spec.Pod.Name == p.name && done(&plan) }); i >= 0 {
			found = &list.Items[i]
		}
		return found != nil, err
	})
	return found, err
}

func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 5*time.Minute, true, done); err != nil {
		return fmt.Errorf("wait until %s: %w", what, err)
	}
	return nil
}
