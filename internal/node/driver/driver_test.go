package driver

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

func TestDriverRegistersAndRemovesItsSockets(t *testing.T) {
	n := newNode(t)
	t.Chdir(t.TempDir()) // a socket's path must be short
	n.options.KubeletDir, n.options.Host.PluginDir = ".", "plugin"
	registry := kubelet.RegistryDir(".")
	require.NoError(t, os.Mkdir(registry, 0o750))
	d := New(n.options)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- d.Run(ctx) }()

	require.Eventually(t, func() bool { return len(kubelet.Sockets(registry, "")) == 1 }, time.Minute, time.Millisecond)
	require.Error(t, d.Ready())
	conn, err := kubelet.Dial(kubelet.Sockets(registry, "")[0])
	require.NoError(t, err)
	defer conn.Close()
	_, err = registration.NewRegistrationClient(conn).NotifyRegistrationStatus(ctx,
		&registration.RegistrationStatus{PluginRegistered: true}, grpc.WaitForReady(true))
	require.NoError(t, err)
	require.NoError(t, d.Ready())
	require.NoError(t, d.Alive())
	require.NoError(t, kubelet.CheckNoRival(ctx, ".", fake.Driver), "one Kerf is no rival of another")

	stop()
	require.NoError(t, <-result)
	require.Error(t, d.Ready())
	require.Empty(t, kubelet.Sockets(registry, ""))
}

func TestNodeWithoutTheVendorIsReadyAndLeftAlone(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		n.options.Vendor.Library = func(device.Host) string { return "" }
		d := New(n.options)
		go func() { _ = d.Run(t.Context()) }()
		nodetest.Advance(time.Hour)
		require.NoError(t, d.Ready())
		require.Empty(t, n.api.TakeRequests())
		used, err := HasState(n.options.Host)
		require.NoError(t, err)
		require.False(t, used)
	})
}

func TestHooksAreInstalledAndUpdated(t *testing.T) {
	n := newNode(t)
	n.options.Vendor.Hooks, n.options.HookDir = []string{"hook"}, t.TempDir()
	d := New(n.options)
	require.ErrorContains(t, d.installHooks(t.Context()), "--hook-dir")
	for _, version := range []string{"first", "second"} {
		require.NoError(t, os.WriteFile(filepath.Join(n.options.HookDir, "hook"), []byte(version), 0o600))
		require.NoError(t, d.installHooks(t.Context()))
		installed, err := os.ReadFile(filepath.Join(n.options.Host.PluginDir, "hook"))
		require.NoError(t, err)
		require.Equal(t, version, string(installed))
	}
}

func TestKubeletIsToldTheHealthOfDevices(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		watch := func(p *process) <-chan kubeletplugin.DeviceHealthReport {
			reports := make(chan kubeletplugin.DeviceHealthReport, 10)
			go func() { _ = p.plugin.WatchHealthStatus(t.Context(), reports) }()
			return reports
		}
		reports := watch(n.start())
		require.Equal(t, kubeletplugin.HealthStatusHealthy, (<-reports).Devices[0].Health)

		n.backend.SetHealth(0, faulty("chip-0", "hot"))
		devices := (<-reports).Devices
		require.Equal(t, kubeletplugin.HealthStatusUnhealthy, devices[0].Health)
		require.Equal(t, "the chip has hot", devices[0].Message)
		require.Equal(t, kubeletplugin.HealthStatusHealthy, devices[7].Health)
		require.Equal(t, devices, (<-reports).Devices, "the kubelet forgets a report that is not repeated")

		require.Empty(t, (<-watch(n.launch())).Devices, "only the leader reports")
	})
}

func TestCordonShowsInTheMetrics(t *testing.T) {
	runOnNode(t, func(t *testing.T, n *node) {
		registry := prometheus.NewPedanticRegistry()
		n.start().Register(registry)
		for _, dev := range fake.Card(1).Devices {
			require.NoError(t, n.api.Tracker().Add(nodetest.CordonRule(dev.DeviceName)))
		}
		nodetest.Advance(interval)
		families, err := registry.Gather()
		require.NoError(t, err)
		sums := map[string]float64{}
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				sums[family.GetName()] += metric.GetGauge().GetValue()
			}
		}
		require.EqualValues(t, 7, sums["kerf_tainted_devices"])
		require.EqualValues(t, 7, sums["kerf_free_partitions"])
	})
}
