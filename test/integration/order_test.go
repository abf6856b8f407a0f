package integration

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/node/packing"
	"github.com/kerf-dra/kerf/test/rig"
)

// burst returns what a run of claims gets from an order that does not change.
func burst(r *rig.Rig, order v1alpha1.Order, use packing.Use, selector string, count int) []string {
	scheduler := r.SchedulerFor(packing.New(r.Inventory.Cards).Rank(order, use))
	held := use.Allocated.UnsortedList()
	for range count {
		held = append(held, scheduler.Grant(held, selector))
	}
	return held[len(use.Allocated):]
}

func holding(devices ...string) packing.Use { return packing.Use{Allocated: sets.New(devices...)} }

func TestOrderFollowsTheNodesState(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "h100-80:3")
	oneG, use := rig.Profile("1g.10gb"), holding("gpu-2-mig-4g40gb-5-0")
	require.Equal(t, []string{"gpu-2-mig-1g10gb-19-6", "gpu-2-mig-1g10gb-19-4", "gpu-2-mig-1g10gb-19-5", "gpu-0-mig-1g10gb-19-6"},
		burst(r, v1alpha1.Pack, use, oneG, 4))
	require.Equal(t, []string{"gpu-0-mig-1g10gb-19-6", "gpu-1-mig-1g10gb-19-6", "gpu-0-mig-1g10gb-19-4", "gpu-1-mig-1g10gb-19-4"},
		burst(r, v1alpha1.Spread, use, oneG, 4))
	require.Equal(t, []string{"gpu-0-mig-1g10gb-19-6", "gpu-0-mig-1g10gb-19-4"}, burst(r, v1alpha1.Fixed, use, oneG, 2))

	// The last place beside a 3g is worth more than one beside a 4g.
	use.Allocated.Insert("gpu-0-mig-3g40gb-9-4")
	require.Equal(t, []string{"gpu-2-mig-2g20gb-14-4"}, burst(r, v1alpha1.Pack, use, rig.Profile("2g.20gb"), 1))

	// A GPU with a hand-made partition cannot be had whole anyway.
	largestTainted := packing.Use{Tainted: sets.New("gpu-1", "gpu-1-mig-7g80gb-0-0")}
	require.Equal(t, []string{"gpu-1-mig-1g10gb-19-6"}, burst(r, v1alpha1.Pack, largestTainted, oneG, 1))
}

func TestOrderKeepsHCCSGroupsWhole(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "910a:8")
	const chip = "device.attributes[device.driver].type == 'npu'"
	require.Equal(t, []string{"npu-4", "npu-5", "npu-7", "npu-0"}, burst(r, v1alpha1.Pack, holding("npu-6"), chip, 4))
	require.Equal(t, []string{"npu-4-vnpu-vir08-0"}, burst(r, v1alpha1.Pack, holding("npu-6"), rig.Profile("vir08"), 1))
	require.True(t, strings.HasPrefix(burst(r, v1alpha1.Pack, holding("npu-6-vnpu-vir08-0"), rig.Profile("vir04"), 1)[0], "npu-6-"))
}

func TestRankingAgreesWithTheAllocator(t *testing.T) {
	t.Parallel()
	for _, hardware := range []string{"h100-80,a30", "310p3-duo", "910b4:2"} {
		r := rig.New(t, hardware)
		node, scheduler, devices := packing.New(r.Inventory.Cards), r.Scheduler(), r.Devices()
		random := rand.New(rand.NewPCG(1, 2))
		var held []string
		for range 15 {
			ranking := node.Rank(v1alpha1.Pack, holding(held...))
			require.Equal(t, packing.New(r.Inventory.Cards).Rank(v1alpha1.Pack, holding(held...)), ranking, "history must not matter")
			require.Len(t, ranking, len(devices))
			var open []string
			for _, d := range devices {
				require.Equal(t, scheduler.Fits(held, d.Name), ranking[d.Name].Allocatable, "%s beside %v", d.Name, held)
				if ranking[d.Name].Allocatable {
					open = append(open, d.Name)
				}
			}
			if len(open) == 0 {
				held = slices.Delete(held, 0, 1)
			} else {
				held = append(held, open[random.IntN(len(open))])
			}
		}
	}
}
