package kubelet_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

func TestPluginChips(t *testing.T) {
	cards := []device.Card{{Chips: []device.Chip{{Name: "gpu-0", UUID: "GPU-aa"}, {Name: "gpu-1", UUID: "GPU-bb"}}}}
	const gpu = "nvidia.com/gpu"
	vendor := device.Vendor{
		PluginResources: regexp.MustCompile(`^nvidia\.com/`),
		PluginChip: func(id string) string {
			if strings.HasPrefix(id, "MIG-") {
				return ""
			}
			return id
		},
	}
	for id, want := range map[string]map[string]string{
		"GPU-bb::3": {"gpu-1": gpu},
		"gpu-0":     {"gpu-0": gpu},
		"GPU-cc":    {},
		"MIG-dd":    {"gpu-0": gpu, "gpu-1": gpu},
	} {
		usage := kubelet.Usage{Plugins: []kubelet.PluginDevice{{Resource: gpu, ID: id}}}
		require.Equal(t, want, usage.PluginChips(vendor, cards), id)
	}

	other := kubelet.Usage{Plugins: []kubelet.PluginDevice{{Resource: "example.com/nic", ID: "eth0"}}}
	require.Empty(t, other.PluginChips(vendor, cards))
	require.Empty(t, other.PluginChips(device.Vendor{}, cards), "a vendor need not know of device plugins")
}
