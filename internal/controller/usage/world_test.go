package usage

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

var (
	epoch       = time.Date(2026, 11, 29, 10, 0, 0, 0, time.UTC)
	errInjected = errors.New("injected failure")
)

// world is a cluster on a fake clock, with a controller that can be killed.
type world struct {
	t          *testing.T
	now        time.Time
	api, cache client.WithWatch
	// ledger is nil while the controller is down.
	ledger    *ledger
	labelKeys []string
	// podsLag keeps new pods out of the cache.
	podsLag bool

	claims map[string]*resourceapi.ResourceClaim
	// events are numbered from 1 by their resourceVersions. Those up to forgotten cannot be replayed.
	events    []pastEvent
	forgotten int

	writes int
	// disturb says whether a write fails, and whether it is applied all the same.
	disturb func() (fails, applied bool)
}

type pastEvent struct {
	object  client.Object
	deleted bool
}

func newWorld(t *testing.T) *world {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), resourceapi.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	builder := func() *fake.ClientBuilder {
		// The default tracker spends most of its time on managed fields.
		tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
		return fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker)
	}
	w := &world{t: t, now: epoch, claims: map[string]*resourceapi.ResourceClaim{}, labelKeys: []string{"team"}}
	w.disturb = func() (bool, bool) { return false, true }
	w.api = builder().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			return w.write(func() error { return c.Create(ctx, object) })
		},
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			return w.write(func() error { return c.Update(ctx, object) })
		},
	}).Build()
	w.cache = builder().WithIndex(&resourceapi.ResourceSlice{}, poolIndex, poolOfSlice).Build()
	w.publish(clustertest.New().AddA30("gpu-0").AddT4("gpu-1").Add910C(false))
	w.addNamespace("a", nil)
	w.addNamespace("b", map[string]string{"team": "blue"})
	return w
}

func (w *world) write(apply func() error) (err error) {
	w.writes++
	fails, applied := w.disturb()
	if applied {
		err = apply()
	}
	if fails {
		return errInjected
	}
	return err
}

func (w *world) publish(scene *clustertest.Scene) {
	for i, slice := range scene.Slices {
		slice.Name = "slice-" + strconv.Itoa(i)
		require.NoError(w.t, w.cache.Create(w.t.Context(), slice))
	}
}

func (w *world) addNamespace(name string, labels map[string]string) {
	meta := metav1.ObjectMeta{Name: name, UID: types.UID(name + w.now.String()), Labels: labels, CreationTimestamp: w.timestamp()}
	require.NoError(w.t, w.cache.Create(w.t.Context(), &corev1.Namespace{ObjectMeta: meta}))
}

func (w *world) timestamp() metav1.Time { return metav1.NewTime(w.now.Truncate(time.Second)) }

func (w *world) podsVersion() string { return strconv.Itoa(len(w.events)) }

func (w *world) replayClaims(_ context.Context, after, _ string, each func(*resourceapi.ResourceClaim, bool)) (bool, error) {
	return replayKind(w, after, each)
}

func (w *world) replayPods(_ context.Context, after string, each func(*corev1.Pod, bool)) (bool, error) {
	return replayKind(w, after, each)
}

func replayKind[T client.Object](w *world, after string, each func(T, bool)) (bool, error) {
	version, err := strconv.Atoi(after)
	if err != nil || version < w.forgotten {
		return false, err
	}
	for _, event := range w.events[version:] {
		if object, ok := event.object.(T); ok {
			each(object, event.deleted)
		}
	}
	return true, nil
}

func (w *world) emit(object client.Object, deleted bool) {
	w.events = append(w.events, pastEvent{object.DeepCopyObject().(client.Object), deleted})
	if claim, isClaim := object.(*resourceapi.ResourceClaim); isClaim && w.ledger != nil {
		event := claimEvent{claim: w.ledger.charges.stateOf(claim, deleted), version: w.podsVersion(), at: w.now}
		require.NoError(w.t, w.ledger.observe(w.t.Context(), event))
	}
}

// device returns an allocation result. A share has so many GiB.
func device(name string, shareGiB ...int64) resourceapi.DeviceRequestAllocationResult {
	result := resourceapi.DeviceRequestAllocationResult{Driver: clustertest.GPUDriver, Pool: clustertest.Node, Device: name}
	if name[0] == 'n' {
		result.Driver = clustertest.NPUDriver
	}
	for _, gib := range shareGiB {
		result.ShareID = new(types.UID("share"))
		result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{"memory": *resource.NewQuantity(gib<<30, resource.BinarySI)}
	}
	return result
}

// run starts a pod on a claim, which it allocates unless another pod has.
func (w *world) run(namespace, claimName, team string, devices ...resourceapi.DeviceRequestAllocationResult) *corev1.Pod {
	name := "pod-" + w.podsVersion()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"team": team}},
		Spec:       corev1.PodSpec{NodeName: "node", ResourceClaims: []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: &claimName}}},
		Status:     corev1.PodStatus{StartTime: new(w.timestamp())},
	}
	if !w.podsLag {
		require.NoError(w.t, w.cache.Create(w.t.Context(), pod))
	}
	w.emit(pod, false)
	claim := w.claims[claimName]
	if claim == nil {
		claim = &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: claimName, CreationTimestamp: w.timestamp()}}
		claim.Status.Allocation = &resourceapi.AllocationResult{AllocationTimestamp: new(w.timestamp())}
		claim.Status.Allocation.Devices.Results = devices
		w.claims[claimName] = claim
	}
	claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{Name: name, UID: pod.UID})
	w.emit(claim, false)
	return pod
}

// ending is how a pod ends.
type ending int

const (
	finishesAndStays ending = iota
	finishesAndGoes
	forceDeleted
)

// end ends a pod, and deallocates its claim after the last.
func (w *world) end(pod *corev1.Pod, how ending) {
	require.NoError(w.t, w.cache.Delete(w.t.Context(), pod))
	if how == forceDeleted {
		pod.DeletionTimestamp = new(w.timestamp())
	} else {
		pod.Status.Phase = corev1.PodSucceeded
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: w.timestamp()}}
	}
	if how == finishesAndStays {
		pod.ResourceVersion = ""
		require.NoError(w.t, w.cache.Create(w.t.Context(), pod))
	}
	w.emit(pod, how != finishesAndStays)
	claim := w.claims[*pod.Spec.ResourceClaims[0].ResourceClaimName]
	if claim.Status.ReservedFor = claim.Status.ReservedFor[1:]; len(claim.Status.ReservedFor) == 0 {
		claim.Status.Allocation = nil
		delete(w.claims, claim.Name)
	}
	w.emit(claim, false)
}

// tryStart starts a controller as job.follow does.
func (w *world) tryStart() error {
	charges := &charger{cache: w.cache, drivers: []string{clustertest.GPUDriver, clustertest.NPUDriver}, labelKeys: w.labelKeys}
	j := &job{api: w.api, cache: w.cache, history: w, charges: charges, onStored: func(*v1alpha1.UsageDay) {}}
	record, err := j.load(w.t.Context())
	if err != nil {
		return err
	}
	present := listing{version: w.podsVersion(), at: w.now}
	for _, claim := range w.claims {
		if state := charges.stateOf(claim, false); state.allocated() {
			present.claims = append(present.claims, *state)
		}
	}
	if w.ledger, err = j.resume(w.t.Context(), record, present); err != nil {
		w.ledger = nil
	}
	return err
}

func (w *world) start() { require.NoError(w.t, w.tryStart()) }

func (w *world) kill() { w.ledger = nil }

func (w *world) forgetEvents() { w.forgotten = len(w.events) + 1 }

// pass lets time pass, and has a running controller store its totals.
func (w *world) pass(duration time.Duration) {
	w.now = w.now.Add(duration)
	if w.ledger != nil {
		require.NoError(w.t, w.ledger.storeIfDue(w.t.Context(), w.now))
	}
}

// days returns the stored days in order.
func (w *world) days() (days []v1alpha1.UsageDay) {
	var list v1alpha1.UsageRecordList
	require.NoError(w.t, w.api.List(w.t.Context(), &list))
	for _, record := range list.Items { // "current" sorts last
		if len(days) == 0 || !days[len(days)-1].From.Equal(&record.Day.From) {
			days = append(days, record.Day)
		}
	}
	return days
}

func (w *world) summary(by ...usage.Dimension) usage.Summary {
	return (&usage.History{Days: w.days()}).Summarize(usage.Grouping{By: by}, w.now)
}

// hours returns the usage by the values of one dimension.
func (w *world) hours(by usage.Dimension) map[string]usage.Hours {
	hours := map[string]usage.Hours{}
	for _, item := range w.summary(by).Items {
		hours[item.Group[by]] = item.Hours
	}
	return hours
}
