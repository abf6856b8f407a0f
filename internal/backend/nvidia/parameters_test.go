package nvidia

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-dra/kerf/internal/device"
)

const header = `{"apiVersion": "resource.nvidia.com/v1beta1", "kind": `

func withMPS(config string) string {
	return header + `"GpuConfig", "sharing": {"strategy": "MPS", "mpsConfig": ` + config + `}}`
}

var parameterCases = []struct{ raw, refusal string }{
	{header + `"GpuConfig"}`, ""},
	{header + `"MigDeviceConfig", "sharing": {"strategy": "TimeSlicing"}}`, ""},
	{header + `"GpuConfig", "sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Default"}}}`, ""},
	{header + `"GpuConfig", "sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}}`, ""},
	{header + `"GpuConfig", "sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "long"}}}`, `interval is "long"`},
	{header + `"MigDeviceConfig", "sharing": {"timeSlicingConfig": {"interval": "Long"}}}`, "has no time slicing interval"},
	{header + `"GpuConfig", "sharing": {"strategy": "MPS", "mpsConfig": {"multiUser": true}}}`, ""},
	{header + `"MigDeviceConfig", "sharing": {"strategy": "MPS"}}`, ""},
	{header + `"GpuConfig", "sharing": {"mpsConfig": {}}}`, "mpsConfig has no effect"},
	{header + `"GpuConfig", "sharing": {"strategy": "MPS", "timeSlicingConfig": {"interval": "Long"}}}`, "MPS has no time slicing"},
	{withMPS(`{"defaultActiveThreadPercentage": 101}`), "from 0 to 100"},
	{withMPS(`{"defaultPinnedDeviceMemoryLimit": "1M"}`), "below 1Mi"},
	{withMPS(`{"defaultPerDevicePinnedMemoryLimit": {"0": "1e30"}}`), `for "0" is below 1Mi or beyond any GPU`},
	{withMPS(`{"defaultPinnedDeviceMemoryLimit": "1e-999999999"}`), "an exponent beyond"},
	{withMPS(`{"threads": 1}`), "unknown field"},
	{header + `"VfioDeviceConfig", "iommu": {"backendPolicy": "LegacyOnly"}}`, "VFIO"},
	{header + `"GpuConfig", "Sharing": {}}`, `unknown field "Sharing"`},
	{header + `"GpuConfig", "sharing": {"strategy": "Turns"}}`, `"Turns"`},
	{header + `"Config"}`, `kind is "Config"`},
	{`{}`, "apiVersion"},
	{`[`, "see GpuConfig"},
}

func TestParameters(t *testing.T) {
	for _, c := range parameterCases {
		if _, err := decodeParameters([]byte(c.raw)); c.refusal == "" {
			require.NoError(t, err, c.raw)
		} else {
			require.ErrorContains(t, err, c.refusal, c.raw)
		}
	}
}

func parse(spec device.PartitionSpec, raws ...string) (device.ClaimConfig, error) {
	configs := make([]resourceapi.DeviceAllocationConfiguration, len(raws))
	for i, raw := range raws {
		configs[i].Opaque = &resourceapi.OpaqueDeviceConfiguration{Parameters: runtime.RawExtension{Raw: []byte(raw)}}
	}
	return parseClaimConfig(configs, "gpu", spec)
}

func TestStoredFormOfAnMPSConfiguration(t *testing.T) {
	config, err := parse(device.PartitionSpec{}, header+`"GpuConfig"}`, withMPS(`{"defaultActiveThreadPercentage": 50, "multiUser": true,
		"defaultPinnedDeviceMemoryLimit": "10Gi", "defaultPerDevicePinnedMemoryLimit": {"1": "1G"}}`))
	require.NoError(t, err)
	require.EqualValues(t, `limits:{"entry":1,"multiUser":true,"threadPercentage":50,"memoryMiB":10240,"deviceMemoryMiB":{"1":953}}`, config)
}

func TestShareTakesNoTimeSliceAndNoMPSConfiguration(t *testing.T) {
	share := device.PartitionSpec{DeviceName: "gpu-0-shared", Shared: true}
	slice := func(interval string) string {
		return header + `"GpuConfig", "sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "` + interval + `"}}}`
	}
	_, err := parse(share, slice("Long"))
	require.ErrorContains(t, err, "would apply to its neighbours")
	_, err = parse(share, withMPS("{}"))
	require.ErrorContains(t, err, "leave out the strategy MPS")
	config, err := parse(share, slice("Long"), slice("Default"))
	require.NoError(t, err)
	require.Equal(t, device.DefaultConfig, config)
}

// Whatever is accepted asks for nothing that is not honoured.
func FuzzParameters(f *testing.F) {
	for _, c := range parameterCases {
		f.Add([]byte(c.raw))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if _, err := decodeParameters(raw); err != nil {
			return
		}
		var lenient parameters
		require.NoError(t, json.Unmarshal(raw, &lenient))
		require.Contains(t, []string{"GpuConfig", "MigDeviceConfig"}, lenient.Kind)
		require.Contains(t, []string{"", "TimeSlicing", "MPS"}, lenient.Sharing.Strategy)
		require.Contains(t, []string{"", "Default", "Short", "Medium", "Long"}, lenient.Sharing.TimeSlicing.Interval)
		require.True(t, lenient.Sharing.MPS == nil || lenient.Sharing.Strategy == "MPS")
	})
}
