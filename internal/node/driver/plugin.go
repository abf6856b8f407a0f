package driver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/metrics"
	"github.com/kerf-dra/kerf/internal/node/nodestate"
	"github.com/kerf-dra/kerf/internal/node/status"
)

// kubeletPlugin answers the kubelet's calls. It implements kubeletplugin.DRAPlugin.
type kubeletPlugin struct {
	nodeName string
	claims   *claims.Manager
	catalog  *inventory.Catalog
	state    *nodestate.Cache
	reporter *status.Reporter
	calls    *metrics.Calls
	// fail stops the driver.
	fail context.CancelCauseFunc
}

func (d *Driver) newPlugin(fail context.CancelCauseFunc) *kubeletPlugin {
	return &kubeletPlugin{
		nodeName: d.options.NodeName, claims: d.claims, catalog: d.catalog, state: d.state, reporter: d.reporter, calls: d.calls, fail: fail,
	}
}

// PrepareResourceClaims prepares the claims of one pod.
func (p *kubeletPlugin) PrepareResourceClaims(
	ctx context.Context, batch []*resourceapi.ResourceClaim,
) (map[types.UID]kubeletplugin.PrepareResult, error) {
	return serveEach(batch, func(claim *resourceapi.ResourceClaim) (types.UID, kubeletplugin.PrepareResult) {
		logger := klog.FromContext(ctx).WithValues("claim", klog.KObj(claim))
		began := time.Now()
		devices, err := p.claims.Prepare(klog.NewContext(ctx, logger), claim)
		p.recordCall(logger, metrics.Prepare, began, err)
		p.reporter.PrepareDone(claim, err)
		return claim.UID, kubeletplugin.PrepareResult{Devices: devices, Err: err}
	}), nil
}

// UnprepareResourceClaims releases the claims of one pod.
func (p *kubeletPlugin) UnprepareResourceClaims(ctx context.Context, batch []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return serveEach(batch, func(claim kubeletplugin.NamespacedObject) (types.UID, error) {
		logger := klog.FromContext(ctx).WithValues("claim", klog.KRef(claim.Namespace, claim.Name))
		began := time.Now()
		err := p.claims.Unprepare(klog.NewContext(ctx, logger), claim.UID)
		p.recordCall(logger, metrics.Unprepare, began, err)
		// This also wakes the publisher. Where the API server drops taints, a faulty
		// device must leave the slices before another pod takes it.
		p.state.ForgetIncidents(claim.UID)
		return claim.UID, err
	}), nil
}

// HandleError stops the driver on an error of the gRPC servers, unless they can recover from it.
func (p *kubeletPlugin) HandleError(ctx context.Context, err error, msg string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		klog.FromContext(ctx).Error(err, msg)
		return
	}
	p.fail(fmt.Errorf("%s: %w", msg, err))
}

// serveEach serves a pod's claims concurrently, because they share one deadline.
func serveEach[Claim, Result any](batch []Claim, serve func(Claim) (types.UID, Result)) map[types.UID]Result {
	results := make(map[types.UID]Result, len(batch))
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, claim := range batch {
		wg.Go(func() {
			uid, result := serve(claim)
			mu.Lock()
			defer mu.Unlock()
			results[uid] = result
		})
	}
	wg.Wait()
	return results
}

func (p *kubeletPlugin) recordCall(logger klog.Logger, call metrics.Call, began time.Time, err error) {
	p.calls.Observe(call, began, err)
	if err != nil {
		logger.Error(err, "Call failed", "call", string(call))
		return
	}
	logger.V(2).Info("Call succeeded", "call", string(call))
}
