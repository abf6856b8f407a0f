package soak

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/recovery"
	"github.com/kerf-dra/kerf/test/rig"
)

// kerf is one run of the driver, from its start until it is killed. Goroutines cannot
// be killed, so kill takes away their access instead: the driver reaches its files
// through a symbolic link, which kill breaks, and the hardware through unlessKilled.
type kerf struct {
	*worker.Pool
	w       *world
	manager *claims.Manager
	link    string

	ctx      context.Context
	cancel   context.CancelFunc
	killOnce sync.Once
	// killCountdown counts down before and after each call of the backend. At 0 the driver is killed.
	killCountdown atomic.Int64
}

// start starts a driver as the real one starts, with new workers if pool is nil.
func (w *world) start(pool *worker.Pool) {
	if pool == nil {
		self, err := os.Executable()
		require.NoError(w.t, err)
		pool = worker.NewPool(worker.Options{Vendor: w.Vendor, Host: w.Host, Command: []string{self, "worker"}, Timeout: time.Minute})
	}
	k := &kerf{Pool: pool, w: w, link: filepath.Join(w.Host.Root, "alive")}
	k.ctx, k.cancel = context.WithCancel(w.Ctx)
	require.NoError(w.t, renameio.Symlink(".", k.link))
	host := w.Host
	host.PluginDir = filepath.Join(k.link, filepath.Base(host.PluginDir))
	k.manager = claims.New(claims.Options{
		Vendor:         w.Vendor,
		Host:           host,
		NodeName:       rig.NodeName,
		CDIDir:         filepath.Join(k.link, filepath.Base(w.CDIDir)),
		Backend:        k,
		Catalog:        w.Inventory,
		PrepareTimeout: 30 * time.Second,
		GracePeriod:    time.Hour, // endGrace ends it
		Warn:           func(journal.Claim, string, string) {},
	})
	w.kerf = k
	k.adopt()
}

// adopt rebuilds lost records, as the driver does at its start and then at intervals.
func (k *kerf) adopt() {
	var usage kubelet.Usage
	for c, h := range k.w.holdings {
		if c.phase == running && !c.forceDeleted {
			name := types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
			usage.Claims = append(usage.Claims, kubelet.HeldDevice{Claim: name, CDIID: h.ids[len(h.ids)-1]})
		}
	}
	require.NoError(k.w.t, k.manager.AdoptFromCDIFiles(k.ctx))
	require.NoError(k.w.t, recovery.AdoptRunning(k.ctx, k.manager, apiServer{w: k.w}, usage))
}

func (k *kerf) kill() {
	k.killOnce.Do(func() {
		assert.NoError(k.w.t, renameio.Symlink(os.DevNull, k.link))
		k.cancel()
	})
}

func (k *kerf) dead() bool { return k.ctx.Err() != nil }

func (k *kerf) killWorkers() {
	for _, pid := range workers(k.w) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // fails only if it has just exited
	}
	k.awaitIdle()
	k.Close()
}

// awaitIdle waits for the calls whose callers have given up.
func (k *kerf) awaitIdle() {
	var calls sync.WaitGroup
	for _, card := range k.w.Inventory.Cards {
		calls.Add(1)
		k.WhenIdle(card.Address, calls.Done)
	}
	calls.Wait()
}

// unlessKilled makes a call to the backend. The driver may be killed before or after it.
func (k *kerf) unlessKilled(call func() error) error {
	countDown := func() {
		if k.killCountdown.Add(-1) == 0 {
			k.kill()
		}
	}
	defer countDown()
	countDown()
	if k.dead() {
		return device.Refused.Errorf("killed")
	}
	return call()
}

func (k *kerf) Observe(ctx context.Context, card device.Address) (seen device.Observation, err error) {
	err = k.unlessKilled(func() error {
		seen, err = k.Pool.Observe(ctx, card)
		return err
	})
	return seen, err
}

func (k *kerf) Edits(ctx context.Context, p device.Partition) (edits device.Edits, err error) {
	err = k.unlessKilled(func() error {
		edits, err = k.Pool.Edits(ctx, p)
		return err
	})
	return edits, err
}

func (k *kerf) SetMode(ctx context.Context, card device.Address, mode device.Mode) error {
	return k.unlessKilled(func() error { return k.Pool.SetMode(ctx, card, mode) })
}

func (k *kerf) Create(ctx context.Context, p device.Partition) error {
	return k.unlessKilled(func() error { return k.Pool.Create(ctx, p) })
}

// CreateAndObserve makes its three calls one by one, so that the driver can be killed between them.
func (k *kerf) CreateAndObserve(ctx context.Context, p device.Partition) (device.CreateResult, error) {
	return device.CreateAndObserve(ctx, k, p)
}

func (k *kerf) Destroy(ctx context.Context, p device.Partition) error {
	return k.unlessKilled(func() error { return k.Pool.Destroy(ctx, p) })
}

func (k *kerf) SyncLimits(ctx context.Context, card device.Address, partitions []device.Partition) error {
	return k.unlessKilled(func() error {
		k.w.noteLimits(card, partitions)
		return k.Pool.SyncLimits(ctx, card, partitions)
	})
}

// apiServer has the model's claims. Unlike client-go's fake, it does not grow with each call.
type apiServer struct {
	resourceclient.ResourceClaimInterface
	w *world
}

func (a apiServer) ResourceClaims(string) resourceclient.ResourceClaimInterface { return a }

func (a apiServer) Get(_ context.Context, name string, _ metav1.GetOptions) (*resourceapi.ResourceClaim, error) {
	for _, c := range a.w.claims {
		if c.Name == name && !c.forceDeleted {
			return c.DeepCopy(), nil
		}
	}
	return nil, apierrors.NewNotFound(resourceapi.Resource("resourceclaims"), name)
}
