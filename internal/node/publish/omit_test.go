package publish

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestOmissionsNeverFreeCountersThatAreStillOnOffer(t *testing.T) {
	card := device.Card{Chips: []device.Chip{{Name: "gpu-0", Counters: device.Counters{device.Memory: 3}}}}
	for _, name := range []string{"a", "b", "c"} {
		spec := device.PartitionSpec{DeviceName: name, Chips: []string{"gpu-0"}, Profile: "third"}
		card.Devices = append(card.Devices, device.AllocatableDevice{PartitionSpec: spec, ConsumesCounters: device.CounterSets{"gpu-0": {device.Memory: 1}}})
	}
	published := func(effect resourceapi.DeviceTaintEffect, tainted ...string) (names []string) {
		taints := Taints{}
		for _, name := range tainted {
			taints[name] = []resourceapi.DeviceTaint{{Effect: effect}}
		}
		cards := []device.Card{card}
		for _, slice := range Omit(Partitionable(cards, nil), Omissions(cards, taints, sets.New("a"))) {
			require.NotZero(t, len(slice.Devices)+len(slice.SharedCounters))
			names = append(names, Names(slice.Devices)...)
		}
		return names
	}
	require.Equal(t, []string{"a", "c"}, published(resourceapi.DeviceTaintEffectNoSchedule, "a", "b"))
	require.Empty(t, published(resourceapi.DeviceTaintEffectNoSchedule, "a", "b", "c"))
	require.Equal(t, []string{"a", "b", "c"}, published(resourceapi.DeviceTaintEffectNone, "a", "b", "c"))
}
