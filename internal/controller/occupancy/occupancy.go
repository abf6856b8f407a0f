// Package occupancy publishes which devices are taken, without saying by whom. What is free depends on the claims of all
// namespaces, which a tenant may not read, so the kubectl plugin reads the Occupancies in their place.
//
// No pod waits for this package. While the controller is down, the plugin sees that from the Lease and gives partial answers.
package occupancy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// The number of shards doubles until each has about nodesPerShard nodes, or there are maxShards.
	nodesPerShard, maxShards = 16, 64
	// writesPerSecond bounds the writes, however many pods come and go.
	writesPerSecond = 5
	// Events are collected for a while before one pass. In a large cluster the delay
	// grows to delayFactor times the last survey, so that this job does not keep a core busy.
	minDelay, maxDelay = 500 * time.Millisecond, 10 * time.Second
	delayFactor        = 20
	// resyncPeriod bounds how long a shard stays wrong if someone else has changed or deleted it.
	resyncPeriod = 30 * time.Second
)

// Setup adds the job to a manager. The lease is the one that the manager holds.
func Setup(manager ctrl.Manager, clusterModel *model.Model, lease v1alpha1.LeaseReference) error {
	p := &publisher{
		viewer: clusterModel, uncached: manager.GetAPIReader(), writer: manager.GetClient(),
		lease: lease, limiter: rate.NewLimiter(writesPerSecond, 1), written: map[string]version{},
	}
	onAnyEvent := model.Batch(ctrl.Request{}, p.delay)
	// A pod's devices come and go with its claims. The pod itself changes only the CPU and memory that are left, which can wait.
	onPodEvent := model.Batch(ctrl.Request{}, func() time.Duration { return maxDelay })
	job := ctrl.NewControllerManagedBy(manager).Named("occupancy").
		Watches(&resourceapi.ResourceClaim{}, onAnyEvent).
		Watches(&resourceapi.ResourceSlice{}, onAnyEvent).
		Watches(&corev1.Pod{}, onPodEvent).
		Watches(&corev1.Node{}, onAnyEvent)
	if clusterModel.HasTaintRules() {
		job = job.Watches(&resourceapi.DeviceTaintRule{}, onAnyEvent)
	}
	return job.Complete(p)
}

type publisher struct {
	viewer   model.Viewer
	uncached client.Reader
	writer   client.Writer
	lease    v1alpha1.LeaseReference
	limiter  *rate.Limiter
	// written has the last write of each shard, by name. It saves keeping the shards themselves in memory.
	written map[string]version
	pace    model.Pace
}

// version identifies a shard as it was written.
type version struct {
	resourceVersion string
	checksum        [sha256.Size]byte
}

func (p *publisher) delay() time.Duration {
	return p.pace.Delay(delayFactor, minDelay, maxDelay)
}

// Reconcile writes the shards that are out of date.
func (p *publisher) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	stored, err := p.storedVersions(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	var shards []*v1alpha1.Occupancy
	began := time.Now()
	err = p.viewer.WithView(ctx, func(view *model.View) { shards = view.Occupancy(shardCount(len(view.Nodes), len(stored))) })
	if err != nil {
		return ctrl.Result{}, err
	}
	p.pace.Record(time.Since(began))
	var failures error
	for i, shard := range shards {
		shard.Name, shard.Lease = fmt.Sprint("shard-", i), p.lease
		failures = errors.Join(failures, p.write(ctx, shard, stored[shard.Name]))
	}
	if failures != nil {
		return ctrl.Result{}, failures
	}
	return ctrl.Result{RequeueAfter: resyncPeriod}, nil
}

// shardCount returns how many shards to write. The number never falls, because each change of it rewrites all shards.
func shardCount(nodes, stored int) int {
	count := 1
	for count < maxShards && (count*nodesPerShard < nodes || count < stored) {
		count *= 2
	}
	return count
}

// storedVersions returns the resourceVersion of each shard that the API server has, by name.
func (p *publisher) storedVersions(ctx context.Context) (map[string]string, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("OccupancyList"))
	if err := p.uncached.List(ctx, list); err != nil {
		return nil, fmt.Errorf("list the Occupancies: %w; the chart installs their CRD and the right to them", err)
	}
	versions := map[string]string{}
	for _, shard := range list.Items {
		versions[shard.Name] = shard.ResourceVersion
	}
	return versions, nil
}

// write stores a shard, unless the API server has it as it is. storedVersion is empty if the shard does not exist.
func (p *publisher) write(ctx context.Context, shard *v1alpha1.Occupancy, storedVersion string) error {
	content, err := json.Marshal(shard)
	if err != nil {
		return err
	}
	checksum := sha256.Sum256(content)
	if p.written[shard.Name] == (version{storedVersion, checksum}) {
		return nil
	}
	if err := p.limiter.Wait(ctx); err != nil {
		return err
	}
	// The client decodes the answer into the shard, whose maps belong to the informers' objects.
	shard = shard.DeepCopy()
	if shard.ResourceVersion = storedVersion; storedVersion == "" {
		err = p.writer.Create(ctx, shard)
	} else {
		err = p.writer.Update(ctx, shard)
	}
	if err != nil {
		return fmt.Errorf("write the Occupancy %s: %w", shard.Name, err)
	}
	p.written[shard.Name] = version{shard.ResourceVersion, checksum}
	return nil
}
