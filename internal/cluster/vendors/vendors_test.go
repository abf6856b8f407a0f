package vendors

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachVendorHasItsOwnDriverAndName(t *testing.T) {
	for _, vendor := range table {
		require.NotEmpty(t, vendor.Name, vendor.Driver)
		for _, other := range table {
			require.Equal(t, other.Driver == vendor.Driver, other.IsNamed(vendor.Name), "%s as a name of %s", vendor.Name, other.Driver)
		}
		require.Equal(t, vendor.Name, ForDriver(vendor.Driver).Name)
	}
}

func TestIsNamed(t *testing.T) {
	for _, word := range []string{"Ascend", "huawei", "npu", "npu.huawei.com"} {
		require.True(t, ForDriver("npu.huawei.com").IsNamed(word), word)
	}
	unknown := ForDriver("gpu.example.com")
	require.True(t, unknown.IsNamed("example"))
	require.False(t, unknown.IsNamed("nvidia"))
	require.False(t, unknown.IsNamed(""))
}

func TestDomain(t *testing.T) {
	for name, want := range map[string]string{"1g.6gb.mig.nvidia.com": "nvidia.com", "nvidia.com/mig-1g.6gb": "nvidia.com", "any": "any"} {
		require.Equal(t, want, Domain(name))
	}
}
