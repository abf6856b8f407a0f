package quota

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	testclock "k8s.io/utils/clock/testing"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	gi   = 1 << 30
	tick = 250 * time.Millisecond
	// guardLag is how many ticks the API server's copy of the ledger can be behind.
	guardLag = 3
)

// state is what the API server has stored. Its objects and lists are replaced, and never changed.
type state struct {
	snapshot.Snapshot
	quotas []*corev1.ResourceQuota
	ledger *v1alpha1.QuotaLedger
}

// world is an API server with one namespace. Its scheduler is in scheduler_test.go.
type world struct {
	state
	t      testing.TB
	random *rand.Rand
	clock  *testclock.FakeClock
	// history has the state after each tick.
	history []state
	serial  int
	// sizes has the memory of each POOL/DEVICE.
	sizes map[string]int64

	// faulty makes writes fail, caches lag and controllers restart.
	faulty bool
	// unguarded lets every allocation through.
	unguarded bool
	writes    int
	events    map[string][]string
}

func newWorld(t testing.TB, seed uint64, hard string) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), clock: testclock.NewFakeClock(time.Unix(1e9, 0)),
		sizes: map[string]int64{}, events: map[string][]string{}}
	w.Classes = clustertest.New().AddT4("gpu-0").Classes
	w.setQuota(hard)
	return w
}

func (w *world) next() string {
	w.serial++
	return strconv.Itoa(w.serial)
}

func (w *world) setQuota(hard string) {
	object := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: clustertest.Namespace, Name: "team", UID: "team"}}
	object.Spec.Hard = corev1.ResourceList{v1alpha1.QuotaGPUMemory: resource.MustParse(hard)}
	w.quotas = []*corev1.ResourceQuota{object}
}

func (w *world) hard() int64 { return w.quotas[0].Spec.Hard.Name(v1alpha1.QuotaGPUMemory, "").Value() }

// addNode adds the one node of a scene under another name.
func (w *world) addNode(name string, s *clustertest.Scene) {
	s.Nodes[0].Name, s.Nodes[0].Labels = name, map[string]string{"name": name}
	for _, slice := range s.Slices {
		slice.Name, slice.ResourceVersion, slice.Spec.NodeName, slice.Spec.Pool.Name = name+slice.Name, w.next(), &name, name
		for _, d := range slice.Spec.Devices {
			memory := d.Capacity["memory"].Value
			w.sizes[name+"/"+d.Name] = memory.Value()
		}
	}
	w.Nodes, w.Slices = slices.Concat(w.Nodes, s.Nodes), slices.Concat(w.Slices, s.Slices)
}

// submit stores a pod of a scene with the gate, and the pod's claim.
func (w *world) submit(pod clustertest.Pod) {
	pod.CreationTimestamp = metav1.NewTime(w.clock.Now())
	pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateQuota})
	w.Pods = append(slices.Clip(w.Pods), pod.Pod)
	if pod.Claim != nil {
		w.Claims = append(slices.Clip(w.Claims), pod.Claim)
	}
}

func named[T metav1.Object](objects []T, name string) (none T) {
	if i := slices.IndexFunc(objects, func(o T) bool { return o.GetName() == name }); i >= 0 {
		return objects[i]
	}
	return none
}

func without[T metav1.Object](objects []T, name string) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(o T) bool { return o.GetName() == name })
}

func (w *world) changePod(name string, change func(*corev1.Pod)) {
	pod := named(w.Pods, name).DeepCopy()
	change(pod)
	w.Pods = append(without(w.Pods, name), pod)
}

func (w *world) storeClaim(claim *resourceapi.ResourceClaim) {
	w.Claims = append(without(w.Claims, claim.Name), claim)
}

// deletePod also does the work of the controller manager: it releases the pod's claims, and deletes those that the pod owns.
func (w *world) deletePod(pod *corev1.Pod) {
	w.Pods = without(w.Pods, pod.Name)
	for _, claim := range w.Claims {
		claim = claim.DeepCopy()
		claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor,
			func(user resourceapi.ResourceClaimConsumerReference) bool { return user.UID == pod.UID })
		if metav1.IsControlledBy(claim, pod) {
			w.Claims = without(w.Claims, claim.Name)
		} else if len(claim.Status.ReservedFor) == 0 && claim.Status.Allocation != nil {
			claim.Status.Allocation = nil
			w.storeClaim(claim)
		}
	}
}

func (w *world) endTick() {
	w.history = append(w.history, w.state)
	w.clock.Step(tick)
}

// write makes a change. In a faulty world the request or its answer may be lost.
func (w *world) write(change func() error) error {
	w.writes++
	if w.faulty && w.random.IntN(15) == 0 {
		if w.random.IntN(2) == 0 {
			_ = change()
		}
		return apierrors.NewConflict(schema.GroupResource{}, "", errors.New("lost"))
	}
	return change()
}

func (w *world) replaceLedger(version string, next *v1alpha1.QuotaLedger) error {
	return w.write(func() error {
		if w.ledger == nil && version != "" || w.ledger != nil && w.ledger.ResourceVersion != version {
			return apierrors.NewConflict(schema.GroupResource{}, "", errors.New("out of date"))
		}
		w.ledger = next
		return nil
	})
}

// worldAPI is the world as an apiServer.
type worldAPI struct{ w *world }

func (a worldAPI) Quotas(context.Context, string) ([]*corev1.ResourceQuota, error) {
	return a.w.quotas, nil
}

func (a worldAPI) Claims(context.Context, string) ([]*resourceapi.ResourceClaim, error) {
	return a.w.Claims, nil
}

func (a worldAPI) SaveLedger(_ context.Context, ledger *v1alpha1.QuotaLedger) error {
	stored := ledger.DeepCopy()
	stored.ResourceVersion = a.w.next()
	return a.w.replaceLedger(ledger.ResourceVersion, stored)
}

func (a worldAPI) DeleteLedger(_ context.Context, ledger *v1alpha1.QuotaLedger) error {
	return a.w.replaceLedger(ledger.ResourceVersion, nil)
}

func (a worldAPI) LiftGate(_ context.Context, pod *corev1.Pod) error {
	return a.w.write(func() error {
		if named(a.w.Pods, pod.Name) == nil {
			return apierrors.NewNotFound(schema.GroupResource{}, pod.Name)
		}
		a.w.changePod(pod.Name, func(p *corev1.Pod) {
			p.Spec.SchedulingGates = slices.DeleteFunc(p.Spec.SchedulingGates,
				func(gate corev1.PodSchedulingGate) bool { return gate.Name == v1alpha1.GateQuota })
		})
		return nil
	})
}

func (a worldAPI) SetUsed(_ context.Context, object *corev1.ResourceQuota, used corev1.ResourceList) error {
	return a.w.write(func() error {
		if stored := named(a.w.quotas, object.Name).DeepCopy(); stored != nil {
			stored.Status.Used = used
			a.w.quotas = append(without(a.w.quotas, object.Name), stored)
		}
		return nil
	})
}

func (a worldAPI) ClearUsed(ctx context.Context, object *corev1.ResourceQuota, keys []corev1.ResourceName) error {
	used := object.Status.Used.DeepCopy()
	for _, key := range keys {
		delete(used, key)
	}
	return a.SetUsed(ctx, object, used)
}

func (a worldAPI) Warn(_ context.Context, pod *corev1.Pod, message string) error {
	return a.w.write(func() error {
		a.w.events[pod.Name] = append(a.w.events[pod.Name], message)
		return nil
	})
}

// process is one run of the controller. Each of its caches is at some tick of the world's history.
type process struct {
	*enforcer
	w                                   *world
	pods, claims, nodes, quotas, ledger int
	model                               *cluster.Cluster
}

// start starts a controller. Its caches may begin well behind those of the controller before it.
func (w *world) start() *process {
	at := max(len(w.history)-30, 0)
	p := &process{w: w, pods: at, claims: at, nodes: at, quotas: at, ledger: at, model: &cluster.Cluster{}}
	p.enforcer = &enforcer{keys: quota.DefaultKeys(), viewer: p, api: worldAPI{w}, clock: w.clock}
	return p
}

func (p *process) WithView(_ context.Context, use func(*model.View)) error {
	objects := p.w.history[p.nodes].Snapshot
	objects.Pods, objects.Claims = p.w.history[p.pods].Pods, p.w.history[p.claims].Claims
	p.model = cluster.Rebuild(p.model, &objects)
	use(&model.View{Cluster: p.model, Drivers: []string{clustertest.GPUDriver}})
	return nil
}

// run lets the caches catch up, in a faulty world only some of them and only part of the way, and makes a pass.
func (p *process) run() *outcome {
	w, latest := p.w, len(p.w.history)-1
	for cache, odds := range []int{2, 8, 2, 2, 1} {
		at := []*int{&p.pods, &p.claims, &p.nodes, &p.quotas, &p.ledger}[cache]
		if !w.faulty {
			*at = latest
		} else if w.random.IntN(odds) == 0 {
			*at += w.random.IntN(latest - *at + 1)
		}
	}
	objects := cached{quotas: w.history[p.quotas].quotas, gatedNamespaces: sets.New[string]()}
	if ledger := w.history[p.ledger].ledger; ledger != nil {
		objects.ledgers = append(objects.ledgers, ledger)
	}
	if slices.ContainsFunc(w.history[p.pods].Pods, quota.Gated) {
		objects.gatedNamespaces.Insert(clustertest.Namespace)
	}
	result, err := p.pass(w.t.Context(), objects)
	require.NoError(w.t, err)
	return result
}

// idle runs only the controller, for long enough that closed grants go.
func (p *process) idle() (last *outcome) {
	for range 2 * closingTime / tick {
		p.w.endTick()
		last = p.run()
	}
	return last
}

// gated returns the names of the pods that have the gate, in order.
func (w *world) gated() (names []string) {
	for _, pod := range w.Pods {
		if quota.Gated(pod) {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (w *world) grantedGiB(uid types.UID) int64 { return w.ledger.Spec.Grants[uid].GPUMemory / gi }
