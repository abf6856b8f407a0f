package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestUnknownVariables(t *testing.T) {
	unknown := unknownVariables(New(device.Vendor{Name: "nvidia"}), []string{
		"KERF_V=2", "KERF_SYNC_INTERVAL=1s", "KERF_NVIDIA_PAUSE_SELECTOR=", "KERF_HOST_ROOT=/host", "HTTPS_PROXY=proxy",
		"KERF_SERVICE_HOST=10.0.0.1", "KERF_METRICS_PORT=tcp://10.0.0.1:80", "KERF_METRICS_PORT_80_TCP_ADDR=10.0.0.1",
		"KERF_SYNC_INTERVALL=1s", "kerf_v=2",
	})
	require.Equal(t, []string{"KERF_SYNC_INTERVALL", "kerf_v"}, unknown)
}
