package topology

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/kerf-dra/kerf/internal/controller/model"
)

// A pool of nodes may be scaled to zero. Its pods must then be neither refused nor admitted without their constraints,
// so the ConfigMap keeps the hardware that the cluster has had.

// recall adds the hardware that remember has returned to the present hardware. It forgets the classes that have gone.
func recall(view *model.View, present map[string]hardware, remembered string) {
	var past map[string]hardware
	if json.Unmarshal([]byte(remembered), &past) != nil {
		return // nothing is remembered yet, or an operator has cleared the entry
	}
	for class, then := range past {
		now, found := present[class]
		if !found {
			now = hardware{Driver: then.Driver, Type: then.Type}
		}
		if view.Class(class) == nil || !view.Serves(then.Driver) || now.Driver != then.Driver || now.Type != then.Type {
			continue
		}
		for _, set := range then.ChipSets {
			now.add(set)
		}
		present[class] = now
	}
}

// remember returns the chip sets that name a topology, as JSON. A node whose driver is too old to name one must not
// be remembered as hardware without rules.
func remember(byClass map[string]hardware) string {
	kept := map[string]hardware{}
	for class, h := range byClass {
		lasting := hardware{Driver: h.Driver, Type: h.Type}
		for _, set := range h.ChipSets {
			if set.Topology != "" {
				set.others = 0
				lasting.add(set)
			}
		}
		slices.SortFunc(lasting.ChipSets, func(a, b chipSet) int {
			return cmp.Or(cmp.Compare(a.Topology, b.Topology), cmp.Compare(a.Chips, b.Chips), cmp.Compare(a.Groups, b.Groups))
		})
		if len(lasting.ChipSets) > 0 || h.onePerContainer() {
			kept[class] = lasting
		}
	}
	text, _ := json.Marshal(kept) // strings and numbers always have an encoding
	return string(text)
}
