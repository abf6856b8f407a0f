package packing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/device/fake"
)

// cardsWithTwins returns linked cards on which every device has a twin.
func cardsWithTwins(count int) (cards []device.Card) {
	for number := range count {
		card := fake.SharedCard(number)
		card.Group = "ring"
		cards = append(cards, card)
	}
	return cards
}

func consumed(memorySlices float64, compute, shares int64) device.Counters {
	return device.Counters{"memory": int64(memorySlices * fake.SliceMemory), "compute": compute, "shares": shares}
}

// allocatableTwins returns the twins as the scheduler would try them.
func allocatableTwins(cards []device.Card, order v1alpha1.Order, open map[string]device.Counters, tainted ...string) (names []string) {
	ranking := New(cards).Rank(order, Use{Allocated: sets.KeySet(open), Consumed: open, Tainted: sets.New(tainted...)})
	for _, card := range cards {
		for _, dev := range card.Devices {
			if dev.Shared && ranking[dev.DeviceName].Allocatable {
				names = append(names, dev.DeviceName)
			}
		}
	}
	slices.SortFunc(names, ranking.Compare)
	return names
}

func TestTwinsDoNotChangeTheRanksOfOtherDevices(t *testing.T) {
	cards, without := cardsWithTwins(3), cardsWithTwins(3)
	for i := range without {
		without[i].Devices = slices.DeleteFunc(without[i].Devices, func(dev device.AllocatableDevice) bool { return dev.Shared })
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		use := Use{Allocated: sets.New[string](), Tainted: sets.New[string]()}
		for _, card := range without {
			use.Allocated.Insert(card.Devices[random.IntN(len(card.Devices))].DeviceName)
			use.Tainted.Insert(card.Devices[random.IntN(len(card.Devices))].DeviceName)
			if random.IntN(2) == 0 {
				use.Allocated.Clear()
			}
		}
		for _, order := range []v1alpha1.Order{v1alpha1.Pack, v1alpha1.Spread, v1alpha1.Fixed} {
			ranking := New(cards).Rank(order, use)
			for name, want := range New(without).Rank(order, use) {
				require.Equal(t, want, ranking[name], "%s under %s, with %v", name, order, use)
			}
		}
	}
}

func TestOpenTwinsComeFirstAndTheFullestFirst(t *testing.T) {
	cards := cardsWithTwins(4)
	open := map[string]device.Counters{
		"chip-0-shared":      consumed(1, 0, fake.MaxShares-1),
		"chip-1-shared":      consumed(0.1, 90, 1),
		"chip-2-2s-0-shared": consumed(1, 10, 1),
	}
	fullestFirst := []string{"chip-1-shared", "chip-2-2s-0-shared", "chip-0-shared"}
	require.Equal(t, fullestFirst, allocatableTwins(cards, v1alpha1.Pack, open)[:3])

	spread := allocatableTwins(cards, v1alpha1.Spread, open)
	slices.Reverse(spread)
	require.Equal(t, fullestFirst, spread[:3])

	require.Equal(t, allocatableTwins(cards, v1alpha1.Pack, nil), allocatableTwins(cards, v1alpha1.Fixed, open))
}

func TestOpenTwinIsAllocatableWhileAShareFits(t *testing.T) {
	open := map[string]device.Counters{
		"chip-0-shared": consumed(4, 0, 1),
		"chip-1-shared": consumed(1, 0, fake.MaxShares),
		"chip-2-shared": consumed(1, 100, 1),
		"chip-3-shared": consumed(1, 0, 1),
	}
	require.Equal(t, []string{"chip-2-shared"}, allocatableTwins(cardsWithTwins(4), v1alpha1.Pack, open, "chip-3-shared"))
}

func TestTwinIsOpenedWhereItSpoilsLeast(t *testing.T) {
	ranking := New(cardsWithTwins(2)).Rank(v1alpha1.Pack, Use{Allocated: sets.New("chip-1-1s-3")})
	for _, worse := range []string{"chip-1-1s-0-shared", "chip-0-1s-0-shared"} {
		require.Negative(t, ranking.Compare("chip-1-1s-2-shared", worse))
	}
	require.Negative(t, ranking.Compare("chip-1-2s-0-shared", "chip-0-2s-0-shared"))
}

func TestPartitionsPackBesideAnOpenTwin(t *testing.T) {
	use := Use{Allocated: sets.New("chip-1-1s-3-shared")}
	require.Equal(t, "chip-1-1s-2", allocatableInOrder(cardsWithTwins(2), v1alpha1.Pack, use, "1s")[0])
}
