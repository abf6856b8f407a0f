package nvidia

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

func TestNoXIDIsInTwoClasses(t *testing.T) {
	all := slices.Concat(applicationXIDs, informationalXIDs, containedXIDs)
	slices.Sort(all)
	require.Equal(t, all, slices.Compact(slices.Clone(all)))
}

func TestWhatAnXIDDoesToHealth(t *testing.T) {
	config := v1alpha1.Config{Rules: []v1alpha1.Rule{{Settings: v1alpha1.Settings{IgnoredXIDs: []uint64{48}}}}}
	apply := func(event device.Event) (health device.Health) {
		applyEvent(&health, device.Address{ID: "GPU-a", Name: "gpu-0"}, event, config)
		return health
	}
	require.True(t, harmless(13))
	require.Zero(t, apply(device.Event{Code: 48}))

	for xid, code := range map[uint64]string{79: "xid-79", 9999: "xid-9999"} {
		require.False(t, harmless(xid))
		health := apply(device.Event{Code: xid})
		require.Empty(t, health.Incidents)
		require.Equal(t, code, health.Alarms[0].Code)
		require.Contains(t, health.Alarms[0].Message, "`kerf clear gpu-0`")
	}

	health := apply(device.Event{Code: 94, Instance: &device.Instance{Profile: "1g.10gb", Placement: 2}})
	require.Empty(t, health.Alarms)
	spec := device.PartitionSpec{Chips: []string{"gpu-0"}, Profile: "1g.10gb", Placement: 2}
	require.True(t, health.Incidents[0].Concerns(device.Partition{PartitionSpec: spec}))
	spec.Placement = 3
	require.False(t, health.Incidents[0].Concerns(device.Partition{PartitionSpec: spec}))
}
