package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/event"
	"github.com/kerf-dra/kerf/internal/version"
)

type runFlags struct {
	*clusterFlags
	interval    time.Duration
	reorder     time.Duration
	httpAddress string
	uninstall   bool
	// pauseSelectors are by vendor.
	pauseSelectors map[string]*string
}

func runCommand(vendors []device.Vendor) *cobra.Command {
	r := runFlags{pauseSelectors: map[string]*string{}}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Serve this node's accelerators to the kubelet",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	r.clusterFlags = addClusterFlags(flags, vendors)
	flags.DurationVar(&r.interval, "sync-interval", 5*time.Second, "time between checks of the hardware, the kubelet and the configuration")
	flags.DurationVar(&r.reorder, "reorder-interval", time.Second, "least time between two writes that only change the order of devices")
	flags.StringVar(&r.httpAddress, "http-address", "", "address for /metrics, /healthz and /readyz, such as :8080 (default: none)")
	flags.BoolVar(&r.uninstall, "cleanup", false, "serve only until no claim is prepared, then clean up as the cleanup command does and exit")
	for _, vendor := range vendors {
		r.pauseSelectors[vendor.Name] = flags.String(vendor.Name+"-pause-selector", "", "let go of the "+vendor.Name+" driver while the node's labels match this selector")
	}
	return cmd
}

func (r *runFlags) run(ctx context.Context) error {
	if err := r.complete(); err != nil {
		return err
	}
	if r.interval <= 0 || r.reorder <= 0 {
		return fmt.Errorf("--sync-interval is %s and --reorder-interval %s; give durations above zero", r.interval, r.reorder)
	}
	client, err := r.client()
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Starting", "version", version.String(), "node", r.name)
	if r.uninstall {
		return r.serveUntilCleanedUp(ctx, client)
	}
	return r.serve(ctx, client, driver.RunAll)
}

// serve sets up the drivers of all vendors, and has run run them.
func (r *runFlags) serve(ctx context.Context, client kubernetes.Interface, run func(context.Context, []*driver.Driver) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	broadcaster := event.NewBroadcaster(ctx)
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kerf", Host: r.name})

	labels := r.watchLabels(ctx, client)
	source, err := r.followConfig(ctx, labels, events)
	if source == nil {
		return err
	}
	var drivers []*driver.Driver
	for _, vendor := range r.vendors {
		if err := r.followPause(ctx, vendor, labels); err != nil {
			return err
		}
		backend := r.backend(vendor)
		defer backend.Close()
		drivers = append(drivers, driver.New(driver.Options{
			Vendor:         vendor,
			Host:           r.host(vendor),
			Backend:        backend,
			Config:         func() *v1alpha1.Config { return source.CurrentFor(vendor.Name) },
			Client:         client,
			Events:         events,
			NodeName:       r.name,
			KubeletDir:     r.kubeletDir,
			CDIDir:         r.cdiDir,
			HookDir:        r.hookDir,
			PrepareTimeout: r.patience,
			Interval:       r.interval,
			GracePeriod:    r.grace,

			ReorderInterval: r.reorder,
		}))
	}
	if r.httpAddress != "" {
		stop, err := serveHTTP(ctx, r.httpAddress, drivers, source)
		if err != nil {
			return err
		}
		defer stop()
	}
	return run(ctx, drivers)
}
