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
	"github.com/kerf-dra/kerf/internal/claims"
	"github.com/kerf-dra/kerf/internal/claims/journal"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/inventory"
	"github.com/kerf-dra/kerf/internal/kubelet"
)

// Options configure a driver.
type Options struct {
	Vendor  device.Vendor
	Host    device.Host
	Backend claims.Backend
	// Config returns the configuration in force, as config.Source does.
	Config func() *v1alpha1.Config
	Client kubernetes.Interface
	Events record.EventRecorder

	NodeName   string
	KubeletDir string
	CDIDir     string
	// HookDir has the vendor's hook programs.
	HookDir string
	// Patience is how long Prepare and Unprepare keep trying.
	Patience time.Duration
	// Interval is the time between two looks at the hardware and the kubelet.
	Interval time.Duration
	// ReorderInterval is the least time between two changes of a slice's order.
	ReorderInterval time.Duration
	// Grace is how long a claim must be over before it is collected.
	Grace time.Duration
}

// Driver serves one vendor's hardware.
type Driver struct {
	Options
	probes
	leading  atomic.Bool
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
		Vendor:   d.Vendor,
		Host:     d.Host,
		NodeName: d.NodeName,
		CDIDir:   d.CDIDir,
		Backend:  d.Backend,
		Catalog:  d.catalog,
		Patience: d.Patience,
		Grace:    d.Grace,
		Warn:     d.warnClaim,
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
	withdraw, err := d.claims.Announce()
	if err != nil {
		return err
	}
	defer withdraw()
	if err := installHooks(d.Options); err != nil {
		return err
	}

	var wg sync.WaitGroup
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

// awaitVendor waits until the vendor's library is installed. A node that once
// had cards does not wait: its pods must be able to end during an upgrade.
func (d *Driver) awaitVendor(ctx context.Context) bool {
	present := func(context.Context) (bool, error) {
		return d.Vendor.Library(d.Host) != "" || len(d.catalog.Snapshot().Cards) > 0, nil
	}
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
	unlock, ok := locks.TryLock(leaderName)
	if !ok {
		klog.FromContext(ctx).Info("Serving the kubelet only, until this process can take over the node")
		ready()
		ready = func() {}
	}
	for !ok && ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, d.Interval)
		var err error
		if unlock, err = locks.Lock(waiting, leaderName); err != nil {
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

func (d *Driver) warnClaim(claim journal.Claim, reason, message string) {
	d.Events.Event(claimReference(claim), corev1.EventTypeWarning, reason, message)
}

func claimReference(claim journal.Claim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaim",
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
}
