package main

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
	"github.com/kerf-dra/kerf/internal/controller/room"
	"github.com/kerf-dra/kerf/test/rig"
)

// crowdedScene is the cluster of a crowdedFleet as the controller's cache would have it, with a waiting pod for each of the needs.
func crowdedScene(h hardware, nodes int) *snapshot.Snapshot {
	scene, published, held := rig.NewScene(h.driver), newNode(h, v1alpha1.Pack), sets.New[string]()
	for _, t := range tenantsOf("") {
		held.Insert(t.device)
	}
	published.reorder(held)
	for i := range nodes {
		name := fmt.Sprint("node-", i)
		scene.AddNode(name, published.slices)
		scene.Nodes[i].Status.Allocatable[corev1.ResourceCPU] = share(typicalMix.units)[corev1.ResourceCPU]
		scene.Nodes[i].Status.Allocatable[corev1.ResourceMemory] = share(typicalMix.units)[corev1.ResourceMemory]
		for _, t := range tenantsOf(name) {
			pod := scene.Run(t.name, name, t.device, h.request("r", t.profile, 1))
			pod.ResourceVersion = "1"
			pod.Labels, pod.Spec.Containers = map[string]string{v1alpha1.LabelMovable: "true"}, t.object().Spec.Containers
		}
	}
	for i, slice := range scene.Slices {
		scene.Slices[i] = slice.DeepCopy()
		scene.Slices[i].ResourceVersion = "1"
		snapshot.Trim(scene.Slices[i])
	}
	for _, n := range needs {
		if pod, _ := scene.Wait(n.size.profile, h.request("r", n.size.profile, 1)); n.priorityClass != "" {
			pod.Spec.Priority = new(int32(1000))
		}
	}
	return &scene.Snapshot
}

func makeRoom(t testing.TB, c *cluster.Cluster, n need) {
	allow := defrag.Allow{Moves: true, Preemption: true}
	plan := defrag.MakeRoom(t.Context(), c, nil, c.Pod(namespace, n.size.profile), allow, defrag.Policy{}, room.SearchLimits)
	require.NotEmpty(t, plan.Moves, n.title)
	require.Equal(t, n.eviction == v1alpha1.EvictionMove, len(plan.Moves[0].To) > 0, n.title)
}

func TestCrowdedNodesHaveTheirNeeds(t *testing.T) {
	t.Parallel()
	c := cluster.New(crowdedScene(h100s(t), 1))
	for _, n := range needs {
		makeRoom(t, c, n)
	}
}

// BenchmarkDecision has the parts of what `bench controller` times, with no cluster, for profiling.
func BenchmarkDecision(b *testing.B) {
	for _, nodes := range []int{fewNodes, manyNodes} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			s := crowdedScene(h100s(b), nodes)
			c := cluster.New(s)
			b.Run("rebuild", func(b *testing.B) {
				for b.Loop() {
					c = cluster.Rebuild(c, s)
				}
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapAlloc>>20), "live-MiB")
			})
			for _, n := range needs {
				b.Run(string(n.eviction), func(b *testing.B) {
					makeRoom(b, c, n) // the first pod evaluates the selectors
					for b.Loop() {
						makeRoom(b, c, n)
					}
				})
			}
		})
	}
}

func TestSumSeries(t *testing.T) {
	text := []byte(`# HELP requests Requests.
requests{resource="pods",verb="PATCH"} 2
requests{resource="pods",verb="LIST"} 30
requests{resource="leases",verb="PUT"} 400
requests{resource="events",verb="POST"} 1e+03
requests_failed{resource="pods",verb="PUT"} 50000
`)
	writes, err := sumSeries(text, "requests", isWriteOtherThanLease)
	require.NoError(t, err)
	require.EqualValues(t, 1002, writes)
	_, err = sumSeries(text, "request", isWriteOtherThanLease)
	require.ErrorContains(t, err, "no metric request")
}

func TestWritesByResource(t *testing.T) {
	require.Equal(t, map[string]float64{"resourcequotas": 5}, writesByResource([]byte(`
apiserver_request_total{code="200",resource="resourcequotas",subresource="status",verb="PATCH"} 2
apiserver_request_total{code="201",resource="resourcequotas",subresource="",verb="POST"} 3
apiserver_request_total{code="200",resource="pods",subresource="",verb="LIST"} 30
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 400
`)))
}
