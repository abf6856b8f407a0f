package nvidia

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

func TestPinningKeepsTheDevicesOfOneMode(t *testing.T) {
	both := support{whole: true, partitions: true, switchable: true}
	for name, c := range map[string]struct {
		before  support
		setting v1alpha1.MIGMode
		after   support
	}{
		"auto":                     {both, v1alpha1.MIGAuto, both},
		"on":                       {both, v1alpha1.MIGOn, support{partitions: true, switchable: true, pinned: PartitionedMode}},
		"off":                      {both, v1alpha1.MIGOff, support{whole: true, switchable: true, pinned: WholeMode}},
		"Ampere in the other mode": {support{whole: true}, v1alpha1.MIGOn, support{}},
		"a GPU without MIG":        {support{whole: true, noMIG: true}, v1alpha1.MIGOn, support{whole: true, noMIG: true}},
	} {
		got := c.before
		got.pin(c.setting)
		got.notes = nil
		require.Equal(t, c.after, got, name)
	}
}
