package layouts

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/test/rig"
)

// placement is a MIG instance that a model file allows, and the device that
// the driver publishes for it.
type placement struct {
	profile string
	start   int
	device  string
}

type modelFile struct {
	Vendor   string `json:"vendor"`
	Profiles []struct {
		Name   string `json:"name"`
		Starts []int  `json:"starts"`
	} `json:"profiles"`
}

func TestMIGLayouts(t *testing.T) {
	files, err := filepath.Glob("../sim/models/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range append(files, "../integration/testdata/unheard-of.yaml") {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		var model modelFile
		require.NoError(t, yaml.Unmarshal(data, &model))
		if model.Vendor != "nvidia" {
			continue
		}
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, file)
			scheduler := r.Scheduler()
			placements := published(t, r, model)
			t.Logf("%d layouts", exploreMIG(t, r, scheduler, nil, placements))

			if _, _, whole := r.Inventory.Find("gpu-0"); whole {
				require.Equal(t, "gpu-0", scheduler.Grant(nil, rig.Named("gpu-0")))
				require.Empty(t, scheduler.Grant([]string{"gpu-0"}, "true"), "granted beside the whole GPU")
				for _, p := range placements {
					require.Empty(t, scheduler.Grant([]string{p.device}, rig.Named("gpu-0")), "whole GPU granted beside %s", p.device)
				}
			}
		})
	}
}

// published pairs the model's placements with the driver's partitions, and
// fails if either has one that the other lacks.
func published(t *testing.T, r *rig.Rig, model modelFile) []placement {
	var possible, offered []placement
	for _, profile := range model.Profiles {
		for _, start := range profile.Starts {
			possible = append(possible, placement{profile: profile.Name, start: start})
		}
	}
	var named []placement
	for _, dev := range r.Inventory.Cards[0].Devices {
		if !dev.Whole() {
			offered = append(offered, placement{profile: dev.Profile, start: dev.Placement})
			named = append(named, placement{dev.Profile, dev.Placement, dev.DeviceName})
		}
	}
	require.ElementsMatch(t, possible, offered)
	return named
}

// exploreMIG visits each layout that extends the held one, and counts them.
// What both sides refuse is not tried again in a fuller layout.
func exploreMIG(t *testing.T, r *rig.Rig, scheduler *rig.Scheduler, held []string, candidates []placement) (layouts int) {
	var fitting []placement
	for _, p := range slices.Backward(candidates) {
		granted := scheduler.Fits(held, p.device)
		partition, err := r.Carve("gpu-0", p.profile, p.start)
		require.Equal(t, granted, err == nil, "%s beside %v: granted is %t, and the hardware says: %v", p.device, held, granted, err)
		if granted {
			layouts += 1 + exploreMIG(t, r, scheduler, append(slices.Clone(held), p.device), fitting)
			fitting = append(fitting, p)
			require.NoError(t, r.Destroy("gpu-0", partition.ID))
		}
	}
	return layouts
}
