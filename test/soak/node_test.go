package soak

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/test/rig"
)

// cluster is the Node object and its ResourceSlices, which the driver's Keeper publishes.
type cluster struct {
	*fake.Clientset
	t    *testing.T
	size int
}

func newCluster(r *rig.Rig, t *testing.T) *cluster {
	pool := publish.Whole(r.Inventory.Cards, nil)
	c := &cluster{Clientset: fake.NewClientset(), t: t, size: len(pool)}
	// The fake gives out neither names nor versions.
	var version atomic.Int64
	c.PrependReactor("create", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
		slice := action.(clienttesting.CreateAction).GetObject().(*resourceapi.ResourceSlice)
		slice.ResourceVersion = strconv.FormatInt(version.Add(1), 10)
		slice.Name, slice.UID = slice.GenerateName+slice.ResourceVersion, uuid.NewUUID()
		return false, nil, nil
	})
	keeper, err := publish.NewKeeper(r.Ctx, publish.KeeperOptions{
		Client: c, Driver: r.Vendor.Driver, Node: rig.NodeName,
		// Only a new controller restores slices here. The old one would race with it,
		// and the fake lacks the ordering of a real API server.
		RestoreDelay: time.Hour, RetryInterval: time.Millisecond, OnError: func(context.Context, error, string) {},
	})
	require.NoError(t, err)
	owner := c.registerNode()
	go keeper.Run(r.Ctx, pool)
	require.True(t, c.settles(owner))
	return c
}

func (c *cluster) registerNode() types.UID {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: rig.NodeName, UID: uuid.NewUUID()}}
	_, err := c.CoreV1().Nodes().Create(c.t.Context(), node, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return node.UID
}

// collectGarbage deletes the slices of all other owners, and counts those that stay.
func (c *cluster) collectGarbage(owner types.UID) (owned int) {
	list, err := c.ResourceV1().ResourceSlices().List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	for _, slice := range list.Items {
		if slice.OwnerReferences[0].UID == owner {
			owned++
		} else {
			_ = c.ResourceV1().ResourceSlices().Delete(c.t.Context(), slice.Name, metav1.DeleteOptions{}) // the driver may be first
		}
	}
	return owned
}

// settles reports whether the Node comes to own the whole pool.
func (c *cluster) settles(owner types.UID) bool {
	defer c.ClearActions()
	return wait.PollUntilContextTimeout(c.t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return c.collectGarbage(owner) == c.size, nil
	}) == nil
}

// recreateNode deletes the Node, which the kubelet registers again with a new UID.
// If that takes long, the cluster has force-deleted the node's pods meanwhile.
func (w *world) recreateNode() bool {
	w.note("re-create the Node")
	require.NoError(w.t, w.cluster.CoreV1().Nodes().Delete(w.Ctx, rig.NodeName, metav1.DeleteOptions{}))
	if w.chance(50) {
		w.cluster.collectGarbage("")
		for _, c := range w.claims {
			c.forceDeleted = true
		}
	}
	if !w.cluster.settles(w.cluster.registerNode()) {
		w.violated(rightDevices, "the new Node does not get its slices")
	}
	return true
}
