package backend

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestEachVendorHasWhatIsRequired(t *testing.T) {
	var names []string
	for _, vendor := range Vendors() {
		require.Empty(t, validation.IsDNS1123Label(vendor.Name), "the name is part of flags and of VENDOR/CHIP")
		require.Empty(t, validation.IsDNS1123Subdomain(vendor.Driver), vendor.Name)
		require.NotNil(t, vendor.Library, vendor.Name)
		require.NotNil(t, vendor.Open, vendor.Name)
		require.NotContains(t, names, vendor.Name)
		require.NotContains(t, names, vendor.Driver)
		names = append(names, vendor.Name, vendor.Driver)
	}
}
