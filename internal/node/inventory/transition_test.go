package inventory

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func card(id, name string) device.Card {
	counters := device.Counters{device.Memory: 1}
	return device.Card{
		Address: device.Address{ID: id, Name: name},
		Chips:   []device.Chip{{Name: name, Counters: counters}},
		Devices: []device.AllocatableDevice{
			{PartitionSpec: device.PartitionSpec{DeviceName: name}, ConsumesCounters: device.CounterSets{name: counters}},
		},
	}
}

func TestNamesOutlastAChangeOfMinor(t *testing.T) {
	a, b := card("a", "gpu-0"), card("b", "gpu-1")
	swapped := []device.Address{{ID: "b", Name: "gpu-0"}, {ID: "a", Name: "gpu-1"}}
	require.Equal(t, []device.Address{b.Address, a.Address}, keepNames(swapped, []device.Card{a, b}))

	shifted := []device.Address{{ID: "new", Name: "gpu-0"}, {ID: "a", Name: "gpu-1"}}
	require.Equal(t, shifted, keepNames(shifted, []device.Card{a}))
}

func TestReplacementWaitsForItsName(t *testing.T) {
	old, replacement := []device.Card{card("old", "gpu-0")}, []device.Card{card("new", "gpu-0")}
	waiting := transition(old, replacement, nil)
	require.Equal(t, old, waiting.Cards)
	require.Equal(t, map[string][]string{"old": {"gpu-0"}}, waiting.Retiring)
	require.Equal(t, replacement, transition(old, replacement, []string{"old"}).Cards)
}

func TestOtherCountersRetireTheWholeCard(t *testing.T) {
	old, changed := card("a", "gpu-0"), card("a", "gpu-0")
	changed.Chips[0].Counters = device.Counters{device.Memory: 1, "cores": 1}
	changed.Devices = append(changed.Devices, device.AllocatableDevice{PartitionSpec: device.PartitionSpec{DeviceName: "new"}})
	next := transition([]device.Card{old}, []device.Card{changed}, nil)
	require.Equal(t, map[string][]string{"a": {"gpu-0"}}, next.Retiring)
	require.Equal(t, []device.Card{old}, next.Cards, "the new device could overlap the old")
}
