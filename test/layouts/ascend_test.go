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
			var devices []device.AllocatableDevice
			for _, dev := range s.card.Devices {
				if !dev.Whole() && dev.Chips[0] == "npu-0" {
					devices = append(devices, dev)
					require.Contains(t, s.templates, dev.Profile)
					require.Empty(t, s.scheduler.Grant([]string{dev.DeviceName}, rig.Named("npu-0")), "whole chip granted beside %s", dev.DeviceName)
					require.Empty(t, s.scheduler.Grant([]string{"npu-0"}, rig.Named(dev.DeviceName)), "granted beside the whole chip")
				}
			}
			s.explore(nil, devices)
			t.Logf("%d layouts", len(s.seen))
		})
	}
}

// explore checks the held layout and all that extend it: the driver carves each
// device that is granted, and the hardware refuses each template that is not.
func (s *vnpuSearch) explore(held []device.AllocatableDevice, candidates []device.AllocatableDevice) {
	var names []string
	for _, dev := range held {
		names = append(names, dev.DeviceName)
	}
	var granted []device.AllocatableDevice
	for _, dev := range candidates {
		if s.scheduler.Fits(names, dev.DeviceName) {
			granted = append(granted, dev)
		}
	}
	for _, template := range s.templates {
		if !slices.ContainsFunc(granted, func(o device.AllocatableDevice) bool { return o.Profile == template }) {
			_, err := s.Carve("npu-0", template, -1)
			require.Error(s.t, err, "%s fits beside %v and is not granted", template, names)
		}
	}
	for _, dev := range granted {
		next := append(slices.Clone(held), dev)
		if key := layoutKey(next); !s.seen[key] {
			s.seen[key] = true
			partition := device.Partition{PartitionSpec: dev.PartitionSpec, Card: s.card.Address, ID: dev.IDs[len(held)]}
			require.NoError(s.t, s.Backend.Create(s.Ctx, partition), "%s is granted beside %v", dev.DeviceName, names)
			s.explore(next, granted)
			require.NoError(s.t, s.Destroy("npu-0", partition.ID))
		}
	}
}

// layoutKey is the same for layouts that differ only in interchangeable copies.
func layoutKey(devices []device.AllocatableDevice) string {
	var parts []string
	for _, dev := range devices {
		parts = append(parts, fmt.Sprint(dev.Profile, dev.ConsumesCounters))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
