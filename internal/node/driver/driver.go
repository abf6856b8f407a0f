// Package driver connects one vendor's hardware to the kubelet and the API
// server.
//
// Log levels: 0 is each change to the hardware and each problem, 2 each call
// and failed attempt, 4 and up what the libraries have to say.
package driver

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// Backend is the vendor's hardware, as a pool of workers serves it.
type Backend interface {
	device.Backend
	claims.Backend
}

// Options configure a driver.
type Options struct {
	Vendor  device.Vendor
	Host    device.Host
	Backend Backend
	// Config returns the configuration in force, as config.Source does.
	Config func() *v1alpha1.Config
	Client kubernetes.Interface
	Events record.EventRecorder

	NodeName   string
	KubeletDir string
	CDIDir     string
	// HookDir has the vendor's hook programs.
	HookDir string
	// PrepareTimeout is how long Prepare and Unprepare keep trying.
	PrepareTimeout time.Duration
	// Interval is the time between two looks at the hardware and the kubelet.
	Interval time.Duration
	// ReorderInterval is the least time between two changes of a slice's order.
	ReorderInterval time.Duration
	// GracePeriod is how long a claim must be over before it is collected.
	GracePeriod time.Duration
}

// Driver serves one vendor's hardware.
type Driver struct {
	Options
	probes
	leading atomic.Bool
	// omitting is set if the slices depend on which devices claims have.
	omitting atomic.Bool
	cordons  cordonCache
	calls    callMetrics
	reporter *reporter
	catalog  *inventory.Catalog
	claims   *claims.Manager
	board    *board
}

// New returns a driver that has touched nothing yet.
func New(options Options) *Driver {
	d := &Driver{Options: options, catalog: inventory.OpenCatalog(options.Host.PluginDir), board: newBoard(), calls: newCallMetrics()}
	d.claims = claims.New(claims.Options{
		Vendor:         d.Vendor,
		Host:           d.Host,
		NodeName:       d.NodeName,
		CDIDir:         d.CDIDir,
		Backend:        d.Backend,
		Catalog:        d.catalog,
		PrepareTimeout: d.PrepareTimeout,
		GracePeriod:    d.GracePeriod,
		Warn:           d.warnClaim,

		RetryInterval: d.Interval,
	})
	d.reporter = newReporter(d)
	return d
}

// Run serves the vendor's hardware, from when the node has any, until ctx
// ends. The slices and the partitions stay, so a restart does not disturb pods.
func (d *Driver) Run(ctx context.Context) error {
	logger := klog.FromContext(ctx).WithValues("driver", d.Vendor.Driver)
	ctx, fail := context.WithCancelCause(klog.NewContext(ctx, logger))
	defer fail(nil)

	if !d.awaitVendor(ctx) {
		return nil
	}
	if err := kubelet.CheckNoRival(ctx, d.KubeletDir, d.Vendor.Driver); err != nil {
		return err
	}
	if err := os.MkdirAll(d.Host.PluginDir, 0o750); err != nil {
		return err
	}
	withdraw, err := d.claims.LockJournalFormat()
	if err != nil {
		return err
	}
	defer withdraw()
	var wg sync.WaitGroup
	// On a full disk pods must still be able to end, so the hooks wait for room.
	if err := installHooks(d.Options); durable.IsFull(err) {
		logger.Error(err, "Serving without the present CDI hooks until the disk has room")
		wg.Go(func() { d.installHooksWhenAble(ctx) })
	} else if err != nil {
		return err
	}
	defer d.registered.Store(false)

	ready := make(chan struct{})
	wg.Go(func() { d.leadWhenAble(ctx, func() { close(ready) }) })
	wg.Go(func() { d.reporter.run(ctx) })
	<-ready
	fail(d.serve(ctx, fail))
	wg.Wait()
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// backoff gives the waits between the tries of something that keeps failing.
func (d *Driver) backoff() wait.DelayFunc {
	return wait.Backoff{Duration: d.Interval, Factor: 2, Steps: 4}.DelayFunc()
}

func (d *Driver) installHooksWhenAble(ctx context.Context) {
	_ = d.backoff().Until(ctx, false, true, func(context.Context) (bool, error) { // ends only with ctx
		return installHooks(d.Options) == nil, nil
	})
}

// present reports whether the node has the vendor's library. A node that once
// had cards counts too: its pods must be able to end during an upgrade.
func (d *Driver) present() bool {
	return d.Vendor.Library(d.Host) != "" || len(d.catalog.Snapshot().Cards) > 0
}

// awaitVendor waits until the vendor is present.
func (d *Driver) awaitVendor(ctx context.Context) bool {
	present := func(context.Context) (bool, error) { return d.present(), nil }
	if ok, _ := present(ctx); !ok {
		d.idle.Store(true)
		defer d.idle.Store(false)
		klog.FromContext(ctx).Info("The vendor's library is not installed; it is served if it appears", "driverRoot", d.Host.DriverRoot)
	}
	return wait.PollUntilContextCancel(ctx, d.Interval, true, present) == nil
}

// leadWhenAble publishes and recovers for as long as it holds the node's lock.
// During a rolling update two processes serve the kubelet, but two slice
// controllers would undo each other's writes. It calls ready once this process
// knows enough to serve.
func (d *Driver) leadWhenAble(ctx context.Context, ready func()) {
	locks := leaderLocks(d.Host)
	var log problemLog
	unlock, ok, _ := locks.TryLock(leaderName) // the loop reports an error that lasts
	if !ok {
		klog.FromContext(ctx).Info("Serving the kubelet only, until this process can take over the node")
		ready()
		ready = func() {}
	}
	for !ok && ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, d.Interval)
		var err error
		if unlock, err = locks.Lock(waiting, leaderName); err != nil && waiting.Err() == nil {
			log.report(ctx, "Cannot take the node's lock", err)
			<-waiting.Done()
		}
		cancel()
		ok = err == nil
		d.catalog.Reload()
	}
	if ok {
		defer unlock()
		newLeader(d).run(ctx, ready)
	}
}

// CheckReleased fails, saying why, while the driver has devices to look after.
func (d *Driver) CheckReleased(ctx context.Context) error {
	if used, err := HasState(d.Host); err != nil || !used {
		return err
	}
	return d.claims.CheckReleased(ctx)
}

func (d *Driver) warnClaim(claim journal.Claim, reason, message string) {
	d.Events.Event(claimReference(claim), corev1.EventTypeWarning, reason, message)
}

func claimReference(claim journal.Claim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaim",
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
}
