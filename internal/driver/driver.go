// Package driver connects one vendor's hardware to the kubelet and the API
// server.
//
// Log levels: 0 is each change to the hardware and each problem, 2 each call
// and failed attempt, 4 and up what the libraries have to say.
package driver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/claims"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/inventory"
)

// Options configure a driver.
type Options struct {
	Vendor  device.Vendor
	Host    device.Host
	Backend claims.Backend
	Config  v1alpha1.Config
	Client  kubernetes.Interface
	Events  record.EventRecorder

	NodeName   string
	KubeletDir string
	CDIDir     string
	// HookDir has the vendor's hook programs.
	HookDir string
	// Patience is how long Prepare and Unprepare keep trying.
	Patience time.Duration
}

// Run serves the vendor's hardware until ctx ends. The slices and the
// partitions stay when it returns, so a restart does not disturb pods.
func Run(ctx context.Context, options Options) error {
	logger := klog.FromContext(ctx).WithValues("driver", options.Vendor.Driver)
	ctx, fail := context.WithCancelCause(klog.NewContext(ctx, logger))
	defer fail(nil)

	found, err := inventory.Discover(ctx, options.Backend, options.Config)
	if err != nil {
		return err
	}
	logInventory(logger, found)
	if err := os.MkdirAll(options.Host.PluginDir, 0o750); err != nil {
		return err
	}
	if err := installHooks(options); err != nil {
		return err
	}

	manager := claims.New(claims.Options{
		Vendor:   options.Vendor,
		Host:     options.Host,
		NodeName: options.NodeName,
		CDIDir:   options.CDIDir,
		Backend:  options.Backend,
		Catalog:  found,
		Patience: options.Patience,
	})
	helper, err := kubeletplugin.Start(ctx, &plugin{claims: manager, fail: fail},
		kubeletplugin.DriverName(options.Vendor.Driver),
		kubeletplugin.KubeClient(options.Client),
		kubeletplugin.NodeName(options.NodeName),
		kubeletplugin.PluginDataDirectoryPath(options.Host.PluginDir),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(options.KubeletDir, "plugins_registry")),
		// Its one lock would make every card wait for the slowest.
		kubeletplugin.Serialize(false),
	)
	if err != nil {
		return fmt.Errorf("register with the kubelet: %w; check --kubelet-dir", err)
	}
	defer helper.Stop()

	publisher := newPublisher(options)
	publisher.set(found.Cards)
	publisher.run(ctx)
	if cause := context.Cause(ctx); cause != ctx.Err() { //nolint:errorlint // any other cause is a failure
		return cause
	}
	return nil
}

func logInventory(logger klog.Logger, found inventory.Inventory) {
	for _, card := range found.Cards {
		logger.Info("Found", "card", card.Name, "model", card.Chips[0].Model, "devices", len(card.Offers), "notes", card.Notes)
	}
	for _, problem := range found.Problems {
		logger.Error(nil, "Cannot serve a card", "problem", problem)
	}
}
