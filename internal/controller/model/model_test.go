package model

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

func TestViewIsRebuiltOnlyAfterAChange(t *testing.T) {
	m := &Model{view: &View{Cluster: &cluster.Cluster{}}}
	store := toolscache.NewStore(toolscache.MetaNamespaceKeyFunc)
	nodes := newKind(func() bool { return true }, store, &m.objects.Nodes)
	m.kinds = []*kind{nodes}
	hasNode := func() (found bool) {
		require.NoError(t, m.WithView(t.Context(), func(v *View) { found = v.Node("a") != nil }))
		return found
	}
	require.False(t, hasNode())
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	require.NoError(t, store.Add(node))
	require.False(t, hasNode())
	nodes.OnAdd(node, false)
	require.True(t, hasNode())
	require.False(t, nodes.changed.Load())
}

func TestHeartbeatIsNoChange(t *testing.T) {
	before := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "1"}}
	after := before.DeepCopy()
	after.ResourceVersion = "2"
	after.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, LastHeartbeatTime: metav1.Now()}}
	require.True(t, isHeartbeat(before, snapshot.Trim(after)))
	after.Spec.Unschedulable = true
	require.False(t, isHeartbeat(before, after))
	require.False(t, isHeartbeat(&corev1.Pod{}, &corev1.Pod{}))
}
