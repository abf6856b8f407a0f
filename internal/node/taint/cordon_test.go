package taint

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
	"github.com/kerf-dra/kerf/internal/node/nodetest"
)

func TestGapsOnACardOfTwoChips(t *testing.T) {
	var card device.Card
	for name, chips := range map[string][]string{"npu-0": {"npu-0"}, "npu-1": {"npu-1"}, "pair": {"npu-0", "npu-1"}, "vnpu": {"npu-0"}} {
		card.Devices = append(card.Devices, device.AllocatableDevice{PartitionSpec: device.PartitionSpec{DeviceName: name, Chips: chips}})
	}
	require.Empty(t, gapsOn(card, nil))
	require.Empty(t, gapsOn(card, sets.New("npu-1", "pair")))
	require.Equal(t, []string{"vnpu"}, gapsOn(card, sets.New("npu-0", "pair")))
	require.ElementsMatch(t, []string{"npu-0", "npu-1", "vnpu"}, gapsOn(card, sets.New("pair")))
}

func TestCordonsAreCachedAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		otherNode := nodetest.CordonRule("chip-1")
		otherNode.Spec.DeviceSelector.Pool = new("other")
		api := nodetest.NewAPIServer(t, nodetest.CordonRule("chip-0"), nodetest.CordonRule("unpublished"), otherNode)
		cordons := Cordons{Client: api, Driver: fake.Driver, NodeName: nodetest.NodeName}
		cards := []device.Card{chip0, fake.Card(1)}

		for range 3 {
			require.Equal(t, []string{"chip-0"}, cordons.Taint(t.Context(), cards, nil, time.Second).Devices)
		}
		require.Len(t, api.TakeRequests(), 1)

		api.Fail("list devicetaintrules")
		gaps, err := cordons.Gaps(t.Context(), cards)
		require.Error(t, err)
		require.Equal(t, allDevices[1:], gaps)
	})
}
