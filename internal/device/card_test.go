package device

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWithoutCountersCoupledChipsAreOfferedAsTheirPair(t *testing.T) {
	all := Counters{Memory: 1}
	card := Card{
		Chips: []Chip{{Name: "a", Counters: all}, {Name: "b", Counters: all}},
		Devices: []AllocatableDevice{
			{PartitionSpec: PartitionSpec{DeviceName: "a", Chips: []string{"a"}}, ConsumesCounters: CounterSets{"a": all}},
			{PartitionSpec: PartitionSpec{DeviceName: "b", Chips: []string{"b"}}, ConsumesCounters: CounterSets{"b": all}},
			{PartitionSpec: PartitionSpec{DeviceName: "pair", Chips: []string{"a", "b"}}, ConsumesCounters: CounterSets{"a": all, "b": all}},
		},
	}
	require.Equal(t, card.Devices[:2], card.NonOverlappingDevices())
	card.Coupled = true
	require.Equal(t, card.Devices[2:], card.NonOverlappingDevices())
}
