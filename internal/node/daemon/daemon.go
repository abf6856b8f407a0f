// Package daemon is the process that `kerf run` starts. It runs one driver per
// vendor, and what the drivers share: the configuration, the node's labels, the
// events and the HTTP server.
package daemon

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/worker"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/node/event"
)

// Options configure the daemon.
type Options struct {
	// Driver has the options that all drivers share. The daemon fills in each
	// driver's Vendor, Host, Backend, Config and Events.
	Driver driver.Options
	// Vendors are those to serve.
	Vendors []Vendor

	// ConfigPath, LastGoodConfigPath and KnownVendors are for config.Source.
	ConfigPath, LastGoodConfigPath string
	KnownVendors                   []device.Vendor

	// HTTPAddress is where to serve metrics and probes, or "".
	HTTPAddress string
}

// Vendor is one vendor to serve.
type Vendor struct {
	Worker worker.Options
	// PauseWhen selects the node's labels under which Kerf lets go of the vendor's driver.
	PauseWhen Selectors
}

// Run serves the node until ctx ends.
func Run(ctx context.Context, options Options) error {
	return withDrivers(ctx, options, driver.RunAll)
}

// withDrivers sets up the drivers of all vendors, calls run, and takes them down again.
func withDrivers(ctx context.Context, options Options, run func(context.Context, []*driver.Driver) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, nodeName := options.Driver.Client, options.Driver.NodeName

	broadcaster := event.NewBroadcaster(ctx)
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	events := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kerf", Host: nodeName})

	labels := watchNodeLabels(ctx, client, nodeName)
	source := &config.Source{Path: options.ConfigPath, LastGood: options.LastGoodConfigPath, Vendors: options.KnownVendors, Labels: labels}
	reloader := &configReloader{source: source, events: events, nodeName: nodeName}
	err := reloader.start(ctx, options.Driver.Interval)
	if ctx.Err() != nil {
		return nil // asked to stop before there was a configuration
	}
	if err != nil {
		return err
	}

	var drivers []*driver.Driver
	for _, vendor := range options.Vendors {
		if err := followPauseSelectors(ctx, vendor, labels); err != nil {
			return err
		}
		pool := worker.NewPool(vendor.Worker)
		defer pool.Close()
		own := options.Driver
		own.Vendor, own.Host, own.Backend, own.Events = vendor.Worker.Vendor, vendor.Worker.Host, pool, events
		own.Config = func() *v1alpha1.Config { return source.CurrentFor(vendor.Worker.Vendor.Name) }
		drivers = append(drivers, driver.New(own))
	}
	if options.HTTPAddress != "" {
		stop, err := serveHTTP(ctx, options.HTTPAddress, drivers, source)
		if err != nil {
			return err
		}
		defer stop()
	}
	return run(ctx, drivers)
}
