// Package controller wires up kerf-controller. Each of its jobs is a package below this one.
//
// The node driver never needs the controller, and the controller never allocates a
// device. It only changes what the cluster's own scheduler sees.
package controller

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kerf-dra/kerf/internal/controller/healing"
	"github.com/kerf-dra/kerf/internal/controller/model"
	"github.com/kerf-dra/kerf/internal/controller/room"
	"github.com/kerf-dra/kerf/internal/controller/steering"
)

// Run runs the controller until ctx ends, or until it loses its lease.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	manager, err := newManager(config, options)
	if err != nil {
		return err
	}
	clusterModel, err := model.New(ctx, manager, options.Drivers)
	if err != nil {
		return err
	}
	if err := manager.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	if err := manager.AddReadyzCheck("caches", clusterModel.Ready); err != nil {
		return err
	}

	if err := room.Setup(manager, clusterModel, options.Room); err != nil {
		return err
	}

	if options.Steering {
		if err := steering.Setup(manager, clusterModel); err != nil {
			return err
		}
	}

	if err := healing.Setup(ctx, manager, clusterModel, options.Healing); err != nil {
		return err
	}

	return manager.Start(ctx)
}

func newManager(config *rest.Config, options Options) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = options.QPS, options.Burst
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         model.CacheOptions(),
		Metrics:                       metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.ProbeAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              "kerf-controller",
		LeaderElectionNamespace:       options.LeaseNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, fmt.Errorf("start the controller: %w; check the connection to the cluster, and --leader-elect-namespace", err)
	}
	return manager, nil
}
