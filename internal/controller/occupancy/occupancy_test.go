package occupancy

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// world is a scene, and an API server that counts the publisher's writes.
type world struct {
	*clustertest.Scene
	api       client.WithWatch
	publisher *publisher
	writes    int
}

func (w *world) WithView(_ context.Context, use func(*model.View)) error {
	use(&model.View{Cluster: w.Cluster()})
	return nil
}

func newWorld(t *testing.T) *world {
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	w := &world{Scene: clustertest.New().AddA30("gpu-0"), api: fake.NewClientBuilder().WithScheme(scheme).Build()}
	counting := interceptor.NewClient(w.api, interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			w.writes++
			return api.Create(ctx, object)
		},
		Update: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			w.writes++
			return api.Update(ctx, object)
		},
	})
	unlimited := rate.NewLimiter(rate.Inf, 1)
	w.publisher = &publisher{viewer: w, uncached: w.api, writer: counting, limiter: unlimited, written: map[string]version{}}
	return w
}

// pass returns how many writes one pass makes.
func (w *world) pass(t *testing.T) int {
	w.writes = 0
	_, err := w.publisher.Reconcile(t.Context(), ctrl.Request{})
	require.NoError(t, err)
	return w.writes
}

func (w *world) stored(t *testing.T) []v1alpha1.Occupancy {
	var list v1alpha1.OccupancyList
	require.NoError(t, w.api.List(t.Context(), &list))
	return list.Items
}

func (w *world) addNodes(count int) {
	for range count {
		w.Nodes = append(w.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", len(w.Nodes))}})
	}
}

func TestOnlyWhatHasChangedIsWritten(t *testing.T) {
	w := newWorld(t)
	w.addNodes(999)
	require.Equal(t, maxShards, w.pass(t))
	require.Zero(t, w.pass(t), "at rest")

	w.Wait("waits", clustertest.GPU, 1)
	require.Zero(t, w.pass(t), "a waiting pod holds nothing")
	for i := range 4 {
		w.Run(fmt.Sprint("pod-", i), clustertest.Small, fmt.Sprint("gpu-0-1g-", i))
	}
	require.Equal(t, 1, w.pass(t), "the pods of one node")
	require.Zero(t, w.pass(t))
}

func TestShardsGrowWithTheClusterAndStay(t *testing.T) {
	w := newWorld(t)
	require.Equal(t, 1, w.pass(t))
	w.addNodes(3 * nodesPerShard)
	require.Equal(t, 4, w.pass(t))
	w.Nodes = w.Nodes[:1]
	w.pass(t)

	nodes := 0
	require.Len(t, w.stored(t), 4)
	for _, shard := range w.stored(t) {
		require.Equal(t, 4, shard.Shards)
		nodes += len(shard.Nodes)
	}
	require.Equal(t, 1, nodes)
	require.Equal(t, maxShards, shardCount(1_000_000, 0))
}

func TestAChangedOrDeletedShardIsRestored(t *testing.T) {
	w := newWorld(t)
	w.Run("runs", clustertest.GPU, "gpu-0")
	w.pass(t)
	want := w.stored(t)[0]

	edited := want.DeepCopy()
	edited.Pools = nil
	require.NoError(t, w.api.Update(t.Context(), edited))
	require.Equal(t, 1, w.pass(t))
	require.Equal(t, want.Pools, w.stored(t)[0].Pools)

	require.NoError(t, w.api.Delete(t.Context(), edited))
	require.Equal(t, 1, w.pass(t))
	require.Equal(t, want.Pools, w.stored(t)[0].Pools)
}
