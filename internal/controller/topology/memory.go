package topology

import (
	"cmp"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// A pool of nodes may be scaled to zero. Its pods must then be neither refused nor admitted without their constraints,
// so the rules keep the hardware that the cluster has had.

// recall adds the hardware that remember has returned to the present hardware. It forgets the classes that have gone.
func recall(view *model.View, present map[string]hardware, past map[string]v1alpha1.ClassHardware) {
	for class, then := range past {
		now, found := present[class]
		if !found {
			now = hardware{Driver: then.Driver, Type: then.Type}
		}
		if view.Class(class) == nil || !view.Serves(then.Driver) || now.Driver != then.Driver || now.Type != then.Type {
			continue
		}
		for _, set := range then.ChipSets {
			now.add(chipSet{ChipSet: set})
		}
		present[class] = now
	}
}

// remember returns the chip sets that name a topology. A node whose driver is too old to name one must not be
// remembered as hardware without rules.
func remember(byClass map[string]hardware) map[string]v1alpha1.ClassHardware {
	kept := map[string]v1alpha1.ClassHardware{}
	for class, h := range byClass {
		var lasting []v1alpha1.ChipSet
		for _, set := range h.ChipSets {
			if set.Topology != "" {
				lasting = append(lasting, set.ChipSet)
			}
		}
		slices.SortFunc(lasting, func(a, b v1alpha1.ChipSet) int {
			return cmp.Or(cmp.Compare(a.Topology, b.Topology), cmp.Compare(a.Chips, b.Chips), cmp.Compare(a.Groups, b.Groups))
		})
		if len(lasting) > 0 || h.onePerContainer() {
			kept[class] = v1alpha1.ClassHardware{Driver: h.Driver, Type: h.Type, ChipSets: slices.Compact(lasting)}
		}
	}
	return kept
}
