package room

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

var errKilled = errors.New("the controller has been killed")

// world is a fake API server with stand-ins for the kubelet, the ReplicaSet controller and the scheduler.
type world struct {
	t        *testing.T
	api      client.Client
	clock    *clocktesting.FakeClock
	recorder *events.FakeRecorder
	options  Options
	hasRules bool
	// killAt is the number of the write after which the controller dies, or 0.
	killAt, writes int
	killed         bool
	// refusal is the answer to every eviction, if set.
	refusal error
	evicted []string
	// ending are the evicted pods, which stay until the next tick on which holdVictims is false.
	ending      []*corev1.Pod
	holdVictims bool
	controller  *reconciler
}

func newWorld(t *testing.T, s *clustertest.Scene) *world {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(
		storagev1.AddToScheme(scheme),
		corev1.AddToScheme(scheme), resourceapi.AddToScheme(scheme), policyv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	w := &world{
		t: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), recorder: events.NewFakeRecorder(100), hasRules: true,
		options: Options{Preemption: true, Moves: true, MovesPerHour: 30},
	}
	w.api = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.Plan{}).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithIndex(&corev1.Node{}, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		WithRuntimeObjects(s.List().Items...).Build()
	return w
}

// WithView implements model.Viewer.
func (w *world) WithView(ctx context.Context, use func(*model.View)) error {
	s, err := model.ReadSnapshot(ctx, w.api, true)
	use(&model.View{Cluster: cluster.New(s), Drivers: []string{clustertest.GPUDriver}})
	return err
}

func (w *world) cluster() (c *cluster.Cluster) {
	require.NoError(w.t, w.WithView(w.t.Context(), func(view *model.View) { c = view.Cluster }))
	return c
}

// run lets so many seconds pass, with a pass of the controller in each.
func (w *world) run(seconds int) {
	for range seconds {
		if w.controller == nil {
			w.controller = &reconciler{
				Options: w.options, client: mortalClient{w.api, w}, fresh: w.api, viewer: w, recorder: w.recorder, clock: w.clock,
				hasTaintRules: w.hasRules, nextSearch: map[types.UID]time.Time{},
			}
		}
		_, err := w.controller.Reconcile(w.t.Context(), ctrl.Request{})
		if w.killed {
			w.controller, w.killed = nil, false
		} else {
			require.NoError(w.t, err)
		}
		w.clock.Step(time.Second)
		w.replaceEnding()
		w.schedule()
	}
}

func (w *world) replaceEnding() {
	if w.holdVictims {
		return
	}
	for _, pod := range w.ending {
		claim := w.cluster().Claim(pod.Namespace, pod.Name)
		w.change(pod.Name, func(pod *corev1.Pod) { pod.Finalizers = nil })
		require.NoError(w.t, w.api.Delete(w.t.Context(), claim.ResourceClaim))
		next := clustertest.New().Wait(pod.Name+"-next", claim.Spec.Devices.Requests[0].Exactly.DeviceClassName, 1)
		next.Labels, next.OwnerReferences, next.CreationTimestamp = pod.Labels, pod.OwnerReferences, metav1.NewTime(w.clock.Now())
		w.add(next)
	}
	w.ending = nil
}

func (w *world) add(pod clustertest.Pod) {
	require.NoError(w.t, errors.Join(w.api.Create(w.t.Context(), pod.Pod), w.api.Create(w.t.Context(), pod.Claim)))
}

func (w *world) change(name string, change func(*corev1.Pod)) {
	pod := &corev1.Pod{}
	require.NoError(w.t, w.api.Get(w.t.Context(), client.ObjectKey{Namespace: clustertest.Namespace, Name: name}, pod))
	change(pod)
	require.NoError(w.t, w.api.Update(w.t.Context(), pod))
}

// schedule ignores priorities. It goes by name, so the pod "waiter" comes after all of its rivals.
func (w *world) schedule() {
	c := w.cluster()
	for _, pod := range c.Pods((*cluster.Pod).WaitsForNode) {
		node, claim := c.Node(clustertest.Node), pod.Claims[0].ResourceClaim
		if node.ExclusionReason(pod) != "" {
			continue
		}
		devices, err := c.Select(w.t.Context(), node.Devices, cluster.Alternatives(claim.Spec.Devices.Requests[0])[0])
		require.NoError(w.t, err)
		if i := slices.IndexFunc(devices, func(d *cluster.Device) bool { return d.Fits() && d.InService(nil) }); i >= 0 {
			node.FreeCounters.Consume(devices[i])
			claim.Status = clustertest.New().Run(pod.Name, clustertest.GPU, devices[i].Name).Claim.Status
			require.NoError(w.t, errors.Join(w.api.Delete(w.t.Context(), claim), w.recreate(claim)))
			w.change(pod.Name, func(pod *corev1.Pod) { pod.Spec.NodeName = clustertest.Node })
		}
	}
}

func (w *world) recreate(object client.Object) error {
	object.SetResourceVersion("")
	return w.api.Create(w.t.Context(), object)
}

func (w *world) plans() (plans []*v1alpha1.Plan) {
	require.NoError(w.t, model.List(w.t.Context(), w.api, &v1alpha1.PlanList{}, &plans))
	return plans
}

func (w *world) requireOutcome(phase v1alpha1.PlanPhase, evicted ...string) {
	w.t.Helper()
	plans := w.plans()
	require.Len(w.t, plans, 1)
	require.Equal(w.t, phase, plans[0].Status.Phase, plans[0].Status.Message)
	require.ElementsMatch(w.t, evicted, w.evicted)
	w.requireNoTaints()
}

func (w *world) requireNoTaints() {
	w.t.Helper()
	var rules resourceapi.DeviceTaintRuleList
	require.NoError(w.t, w.api.List(w.t.Context(), &rules))
	require.Empty(w.t, rules.Items)
	require.Empty(w.t, w.cluster().Node(clustertest.Node).Object.Spec.Taints)
}

func (w *world) deviceOf(pod string) string {
	for _, d := range w.cluster().Pod(clustertest.Namespace, pod).HeldDevices() {
		return d.Name
	}
	return ""
}

// write carries out one write of the controller. The controller does not learn the outcome of the write at which it dies.
func (w *world) write(do func() error) error {
	if w.killed {
		return errKilled
	}
	err := do()
	w.writes++
	if w.killed = w.writes == w.killAt; w.killed {
		return errKilled
	}
	return err
}

// mortalClient passes the controller's writes through world.write.
type mortalClient struct {
	client.Client
	w *world
}

func (c mortalClient) Create(ctx context.Context, o client.Object, options ...client.CreateOption) error {
	o.SetCreationTimestamp(metav1.NewTime(c.w.clock.Now()))
	return c.w.write(func() error { return c.Client.Create(ctx, o, options...) })
}

func (c mortalClient) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.w.write(func() error { return c.Client.Patch(ctx, o, patch, options...) })
}

func (c mortalClient) Delete(ctx context.Context, o client.Object, options ...client.DeleteOption) error {
	return c.w.write(func() error { return c.Client.Delete(ctx, o, options...) })
}

func (c mortalClient) DeleteAllOf(ctx context.Context, o client.Object, options ...client.DeleteAllOfOption) error {
	return c.w.write(func() error { return c.Client.DeleteAllOf(ctx, o, options...) })
}

func (c mortalClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c mortalClient) SubResource(name string) client.SubResourceClient {
	return mortalSubResource{c.Client.SubResource(name), c.w}
}

type mortalSubResource struct {
	client.SubResourceClient
	w *world
}

func (c mortalSubResource) Update(ctx context.Context, o client.Object, options ...client.SubResourceUpdateOption) error {
	return c.w.write(func() error { return c.SubResourceClient.Update(ctx, o, options...) })
}

// Create is the Eviction API.
func (c mortalSubResource) Create(ctx context.Context, pod, eviction client.Object, _ ...client.SubResourceCreateOption) error {
	w := c.w
	return w.write(func() error {
		if w.refusal != nil || len(eviction.(*policyv1.Eviction).DeleteOptions.DryRun) > 0 {
			return w.refusal
		}
		w.evicted = append(w.evicted, pod.GetName())
		w.change(pod.GetName(), func(pod *corev1.Pod) {
			pod.Finalizers = []string{"example.com/grace-period"}
			w.ending = append(w.ending, pod)
		})
		return w.api.Delete(ctx, pod)
	})
}
