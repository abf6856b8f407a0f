package layouts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/test/rig"
)

// vnpuSearch visits the layouts of one chip.
type vnpuSearch struct {
	*rig.Rig
	t         *testing.T
	scheduler *rig.Scheduler
	card      device.Card
	templates []string
	seen      map[string]bool
}

func TestVNPULayouts(t *testing.T) {
	for _, hardware := range strings.Fields(`310p3 310p3-48 310p3-duo 910a 910a-32 910b2 910b3 910b4 910b4-1
		910c:policy=independent 910c-24:policy=independent`) {
		t.Run(hardware, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, hardware)
			s := vnpuSearch{Rig: r, t: t, scheduler: r.Scheduler(), card: r.Inventory.Cards[0], seen: map[string]bool{}}
			var err error
			s.templates, err = r.Templates("npu-0")
			require.NoError(t, err)
			var offers []device.Offer
			for _, offer := range s.card.Offers {
				if !offer.Whole() && offer.Chips[0] == "npu-0" {
					offers = append(offers, offer)
					require.Contains(t, s.templates, offer.Profile)
					require.Empty(t, s.scheduler.Grant([]string{offer.Device}, rig.Named("npu-0")), "whole chip granted beside %s", offer.Device)
					require.Empty(t, s.scheduler.Grant([]string{"npu-0"}, rig.Named(offer.Device)), "granted beside the whole chip")
				}
			}
			s.explore(nil, offers)
			t.Logf("%d layouts", len(s.seen))
		})
	}
}

// explore checks the held layout and all that extend it: the driver carves each
// device that is granted, and the hardware refuses each template that is not.
func (s *vnpuSearch) explore(held []device.Offer, candidates []device.Offer) {
	var names []string
	for _, offer := range held {
		names = append(names, offer.Device)
	}
	var granted []device.Offer
	for _, offer := range candidates {
		if s.scheduler.Fits(names, offer.Device) {
			granted = append(granted, offer)
		}
	}
	for _, template := range s.templates {
		if !slices.ContainsFunc(granted, func(o device.Offer) bool { return o.Profile == template }) {
			_, err := s.Carve("npu-0", template, -1)
			require.Error(s.t, err, "%s fits beside %v and is not granted", template, names)
		}
	}
	for _, offer := range granted {
		next := append(slices.Clone(held), offer)
		if key := layoutKey(next); !s.seen[key] {
			s.seen[key] = true
			partition := device.Partition{Cut: offer.Cut, Card: s.card.Address, ID: offer.IDs[len(held)]}
			require.NoError(s.t, s.Backend.Create(s.Ctx, partition), "%s is granted beside %v", offer.Device, names)
			s.explore(next, granted)
			require.NoError(s.t, s.Destroy("npu-0", partition.ID))
		}
	}
}

// layoutKey is the same for layouts that differ only in interchangeable copies.
func layoutKey(offers []device.Offer) string {
	var parts []string
	for _, offer := range offers {
		parts = append(parts, fmt.Sprint(offer.Profile, offer.Costs))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
