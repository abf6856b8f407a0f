package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/loop"
)

// KeeperOptions configure a Keeper.
type KeeperOptions struct {
	Client       kubernetes.Interface
	Driver, Node string
	// RestoreDelay is how long slices that someone has deleted stay missing.
	RestoreDelay time.Duration
	// RetryInterval is the first wait after the Node could not be read.
	RetryInterval time.Duration
	// OnError is told of each problem with publishing.
	OnError func(ctx context.Context, err error, msg string)
}

// Keeper keeps a node's pool in the API server.
//
// The slices are owned by the Node, and the upstream controller looks up its UID
// only once. If the Node is deleted and registered anew, the garbage collector
// removes each slice that names the old UID. So whenever a slice is deleted, the
// Keeper reads the Node, and replaces the controller if the UID has changed.
type Keeper struct {
	KeeperOptions
	// stored has a storedSlice for each of the node's slices in the API server.
	stored cache.Store
	// deleted signals that a slice was deleted.
	deleted chan struct{}
	// updates has the latest pool that Run has not taken yet, and desired the last that it has.
	updates chan []resourceslice.Slice
	desired []resourceslice.Slice
}

// storedSlice is what a Keeper remembers of a slice in the API server.
type storedSlice struct {
	metav1.ObjectMeta
	pool  resourceapi.ResourcePool
	order sliceOrder
}

// Selector selects the slices of one driver on one node.
func Selector(driver, node string) string {
	return fields.Set{resourceapi.ResourceSliceSelectorNodeName: node, resourceapi.ResourceSliceSelectorDriver: driver}.String()
}

// NewKeeper watches the node's own slices until ctx ends. It returns once it
// knows them, and fails only if ctx ends first.
func NewKeeper(ctx context.Context, options KeeperOptions) (*Keeper, error) {
	k := &Keeper{KeeperOptions: options, deleted: make(chan struct{}, 1), updates: make(chan []resourceslice.Slice, 1)}
	var informer cache.Controller
	k.stored, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: loop.ListWatch(k.Client, k.Client.ResourceV1().ResourceSlices(), Selector(k.Driver, k.Node)),
		ObjectType:    &resourceapi.ResourceSlice{},
		Handler:       cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { k.noteDeletion() }},
		Transform:     trimSlice,
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return nil, context.Cause(ctx)
	}
	return k, nil
}

// trimSlice keeps the informer from holding a second copy of every device.
func trimSlice(object any) (any, error) {
	slice, ok := object.(*resourceapi.ResourceSlice)
	if !ok {
		return object, nil
	}
	meta := metav1.ObjectMeta{Name: slice.Name, ResourceVersion: slice.ResourceVersion}
	return &storedSlice{ObjectMeta: meta, pool: slice.Spec.Pool, order: orderOf(slice.Spec.Devices)}, nil
}

func (k *Keeper) noteDeletion() {
	select {
	case k.deleted <- struct{}{}:
	default:
	}
}

// storedOrder returns the order of each slice in the API server, or nil
// unless the pool there is complete.
func (k *Keeper) storedOrder() (order []sliceOrder) {
	var stored []*storedSlice
	for _, object := range k.stored.List() {
		stored = append(stored, object.(*storedSlice))
	}
	slices.SortFunc(stored, func(a, b *storedSlice) int { return strings.Compare(a.Name, b.Name) })
	for _, slice := range stored {
		if slice.pool != stored[0].pool || slice.pool.ResourceSliceCount != int64(len(stored)) {
			return nil
		}
		order = append(order, slice.order)
	}
	return order
}

// Update replaces the pool, and does not wait. Only one goroutine may call it.
func (k *Keeper) Update(pool []resourceslice.Slice) {
	select {
	case <-k.updates: // Run has not taken it yet
	default:
	}
	k.updates <- pool
}

// Run publishes the pool, and then each update of it, until ctx ends.
func (k *Keeper) Run(ctx context.Context, pool []resourceslice.Slice) {
	k.desired = pool
	for ctx.Err() == nil {
		_ = loop.UntilSuccess(ctx, k.RetryInterval, k.publishWhileNodeExists) // the only error is ctx's
	}
}

// publishWhileNodeExists runs one controller, whose slices belong to the present
// Node, until that Node is deleted or ctx ends. It reports whether it could start.
func (k *Keeper) publishWhileNodeExists(ctx context.Context) (started bool) {
	controller, owner, err := k.startController(ctx)
	if err != nil {
		if ctx.Err() == nil {
			k.OnError(ctx, err, "Cannot publish ResourceSlices yet")
		}
		return false
	}
	defer controller.Stop()
	for {
		select {
		case k.desired = <-k.updates:
			controller.Update(k.resources(k.desired))
		case <-k.deleted:
			if k.ownerIsGone(ctx, owner) {
				klog.FromContext(ctx).Info("The Node was deleted; its successor gets the slices")
				return true
			}
		case <-ctx.Done():
			return true
		}
	}
}

func (k *Keeper) startController(ctx context.Context) (*resourceslice.Controller, types.UID, error) {
	node, err := k.Client.CoreV1().Nodes().Get(ctx, k.Node, metav1.GetOptions{})
	if err != nil {
		return nil, "", fmt.Errorf("read the Node that is to own them: %w", err)
	}
	select {
	case k.desired = <-k.updates: // never publish a pool that is already out of date
	default:
	}
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName:   k.Driver,
		KubeClient:   k.Client,
		Owner:        &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: k.Node, UID: node.UID},
		Resources:    k.resources(k.desired),
		SyncDelay:    &k.RestoreDelay,
		ErrorHandler: k.OnError,
	})
	return controller, node.UID, err
}

// ownerIsGone reports whether the Node with this UID was deleted. If the Node cannot
// be read, it reports false. That needs no retry: the controller restores the slices
// under the old UID, and the garbage collector's next deletion brings another check.
func (k *Keeper) ownerIsGone(ctx context.Context, owner types.UID) bool {
	node, err := k.Client.CoreV1().Nodes().Get(ctx, k.Node, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return node.UID != owner
}

func (k *Keeper) resources(pool []resourceslice.Slice) *resourceslice.DriverResources {
	if len(pool) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{k.Node: {Slices: pool}}}
}
