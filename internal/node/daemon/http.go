package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/config"
	"github.com/kerf-dra/kerf/internal/node/driver"
	"github.com/kerf-dra/kerf/internal/version"
)

// serveHTTP serves the metrics, the load and the probes, until stop is called.
func serveHTTP(ctx context.Context, address string, drivers []*driver.Driver, source *config.Source) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; check --http-address", err)
	}
	probe := func(check func(*driver.Driver) error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for _, d := range drivers {
				if err := check(d); err != nil {
					http.Error(w, err.Error(), http.StatusServiceUnavailable)
					return
				}
			}
			fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	metrics := promhttp.HandlerFor(newRegistry(drivers, source), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET "+v1alpha1.NodeLoadPath, loadHandler(drivers))
	mux.Handle("GET /healthz", probe((*driver.Driver).Alive))
	mux.Handle("GET /readyz", probe((*driver.Driver).Ready))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.FromContext(ctx).Error(err, "The HTTP server has ended")
		}
	}()
	return func() { _ = server.Close() }, nil
}

func newRegistry(drivers []*driver.Driver, source *config.Source) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "kerf_build_info", Help: "The version of Kerf.", ConstLabels: prometheus.Labels{"version": version.String()},
		}, func() float64 { return 1 }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "kerf_config_valid", Help: "Whether the configuration file is in force. If not, the last good one is.",
		}, func() float64 {
			if source.Valid() && !slices.ContainsFunc(drivers, (*driver.Driver).Misconfigured) {
				return 1
			}
			return 0
		}),
	)
	for _, d := range drivers {
		d.Register(registry)
	}
	return registry
}
