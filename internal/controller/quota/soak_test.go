//go:build !race

// The soak has one goroutine at a time, and is ten times slower under the race detector.

package quota

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
)

var seeds = flag.Uint64("seeds", 8, "how many seeds TestSoak tries")

// TestSoak has pods come and go under lagging caches, lost writes, restarts and, in every second seed, two leaders.
func TestSoak(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newSoakWorld(t, seed)
			require.LessOrEqual(t, w.churn(1+int(seed%2)), w.hard())
			w.requireWhatFitsRuns()
		})
	}
}

// TestSoakNeedsTheGuard shows that the soak can fail, and that the gate alone would not hold.
func TestSoakNeedsTheGuard(t *testing.T) {
	for seed := range uint64(8) {
		w := newSoakWorld(t, seed)
		w.unguarded = true
		if w.churn(1) > w.hard() {
			return
		}
	}
	t.Fatal("no seed has exceeded the quota")
}

func newSoakWorld(t *testing.T, seed uint64) *world {
	w := newWorld(t, seed, []string{"30Gi", "50Gi", "90Gi"}[seed%3])
	w.addNode("small", clustertest.New().AddA30("gpu-0").AddT4("gpu-1"))
	w.addNode("medium", clustertest.New().AddA30("gpu-0").AddA30("gpu-1"))
	w.Claims = append(w.Claims, w.commonClaim())
	w.start().idle()
	return w
}

// commonClaim returns a claim of some size, under the name that several pods refer to.
func (w *world) commonClaim() *resourceapi.ResourceClaim {
	claim := clustertest.New().Wait("common", []string{clustertest.Small, clustertest.GPU}[w.random.IntN(2)], 1).Claim
	claim.UID, claim.OwnerReferences = types.UID("common-"+w.next()), nil
	return claim
}

func (w *world) randomPod() clustertest.Pod {
	s, name := clustertest.New(), "pod-"+w.next()
	var pod clustertest.Pod
	switch w.random.IntN(7) {
	case 0:
		pod = s.WaitForResources(name, "nvidia.com/gpu")
	case 1:
		pod = s.WaitForResources(name, "nvidia.com/mig-1g.6gb")
	case 2:
		pod = s.Wait(name, clustertest.MIG, 1+w.random.Int64N(3))
	case 3:
		pod = s.WaitForShare(name, 1+w.random.IntN(8), 0)
	case 4:
		pod = s.Wait(name, clustertest.MIG, 2)
		pod.Claim.Spec.Devices.Constraints = []resourceapi.DeviceConstraint{
			{DistinctAttribute: new(resourceapi.FullyQualifiedName(clustertest.GPUDriver + "/profile"))}}
	case 5:
		pod = s.Wait(name, clustertest.GPU, 1)
		pod.Claim.Spec.Devices.Requests[0] = resourceapi.DeviceRequest{Name: "r", FirstAvailable: []resourceapi.DeviceSubRequest{
			{Name: "a", DeviceClassName: clustertest.Small, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 2},
			{Name: "b", DeviceClassName: clustertest.GPU, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1},
		}}
	default:
		pod = s.WaitForResources(name)
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "claim", ResourceClaimName: new("common")}}
	}
	pod.Spec.Priority = new(w.random.Int32N(3))
	if w.random.IntN(4) == 0 {
		pod.Spec.NodeSelector = map[string]string{"name": []string{"small", "large"}[w.random.IntN(2)]}
	}
	return pod
}

// churn runs the faulty world for a while, and returns the most that the namespace has held.
func (w *world) churn(leaders int) (peak int64) {
	const ticks = 400
	w.faulty = true
	processes := []*process{w.start(), w.start()}[:leaders]
	for i := range ticks {
		if i == ticks/2 {
			// The node's devices are larger than those of the same names on the other nodes.
			w.addNode("large", clustertest.New().AddH100("gpu-0"))
		}
		w.disturb()
		for j := range processes {
			if w.random.IntN(60) == 0 {
				processes[j] = w.start()
			}
			processes[j].run()
		}
		for _, pod := range w.Pods {
			if w.random.IntN(8) == 0 {
				w.schedule(pod)
				peak = max(peak, w.held())
			}
		}
		w.endTick()
	}
	require.Positive(w.t, peak)
	return peak
}

// disturb does what the namespace's owner might do in one tick.
func (w *world) disturb() {
	switch roll := w.random.IntN(40); {
	case roll < 10 && len(w.Pods) < 12:
		pod := w.randomPod()
		w.submit(pod)
		if roll == 0 { // as if the policy had missed the pod
			pod.Spec.SchedulingGates = nil
		}
	case roll >= 10 && roll < 15 && len(w.Pods) > 0:
		w.deletePod(w.Pods[w.random.IntN(len(w.Pods))])
	case roll == 15 && named(w.Claims, "common").Status.Allocation == nil:
		w.storeClaim(w.commonClaim())
	}
}

// requireWhatFitsRuns lets the world come to rest, again and again, and ends the running pods each time.
func (w *world) requireWhatFitsRuns() {
	w.faulty = false
	p := w.start()
	for {
		for before := -1; before != w.writes; {
			before = w.writes
			p.idle()
			for _, pod := range w.Pods {
				w.schedule(pod)
			}
			p.idle()
		}
		require.LessOrEqual(w.t, w.held(), w.hard())
		require.Equal(w.t, w.held(), w.quotas[0].Status.Used.Name(v1alpha1.QuotaGPUMemory, "").Value())
		w.requireNoNeedlessWait()
		running := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		if len(running) == 0 {
			return
		}
		for _, pod := range running {
			w.deletePod(pod)
		}
	}
}

// requireNoNeedlessWait fails if a pod waits although a node has room, and the budget would do whichever node it got.
func (w *world) requireNoNeedlessWait() {
	left := w.hard() - w.held()
	for _, grant := range w.ledger.Spec.Grants {
		left -= grant.GPUMemory
	}
	for _, pod := range w.Pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		if found := w.placements(pod.Name); len(found) > 0 {
			require.True(w.t, slices.ContainsFunc(found, func(p placement) bool { return p.memory > left }), "%s waits", pod.Name)
			require.NotEmpty(w.t, w.events[pod.Name], "%s waits without an event", pod.Name)
		}
	}
}
