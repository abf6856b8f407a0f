package claims

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// occupant is something that takes room on a card.
type occupant struct {
	description string
	claim       types.UID // empty for a partition that Kerf did not make
	device      string
	costs       device.CounterSets
}

// admit refuses a record that overlaps anything else on the card. The scheduler
// cannot be relied on: it gives a force-deleted pod's device away while the
// container still runs, and knows nothing of partitions made by hand.
func (v *visit) admit(card device.Card, record journal.Record) error {
	occupants := v.occupants(record)
	left := card.SharedCounters()
	for _, o := range occupants {
		left.Sub(o.costs)
	}
	var inTheWay []string
	for _, o := range occupants {
		if o.device == record.Partition.DeviceName || left.ConflictsWith(o.costs, record.ConsumesCounters) {
			inTheWay = append(inTheWay, o.description)
			// The scheduler would not have allocated both if it knew of both.
			if o.claim != "" && !IsTrial(record.Claim) {
				v.m.suspects.Store(o.claim, true)
			}
		}
	}
	if len(inTheWay) == 0 {
		return nil
	}
	return device.Transient.Errorf("%s has no room for it beside %s; the pod starts once that is gone, or delete the pod so that it is allocated anew",
		v.chips, strings.Join(inTheWay, " and "))
}

func (v *visit) occupants(except journal.Record) []occupant {
	var occupants []occupant
	for i, r := range v.records {
		_, exists := v.own(r)
		// Until its record goes, a release would undo whatever took its place.
		byPlace := v.m.mayHaveChanged(r, v.boot) && r.Partition.ID == 0
		if !r.Admin && i != v.index(except) && (exists || byPlace || r.OnHold() || r.Phase != journal.Releasing) {
			description := fmt.Sprintf("%s of claim %s", r.Partition.DeviceName, r.Claim)
			occupants = append(occupants, occupant{description, r.Claim.UID, r.Partition.DeviceName, r.ConsumesCounters})
		}
	}
	for _, instance := range v.foreign() {
		if instance.ConsumptionIsUpperBound && !except.Partition.Whole() {
			continue
		}
		occupants = append(occupants, occupant{description: fmt.Sprintf("a partition that Kerf did not make (%s)", instance), costs: instance.ConsumesCounters})
	}
	return occupants
}

// foreign returns the instances that no record owns.
func (v *visit) foreign() []device.Instance {
	return slices.DeleteFunc(slices.Clone(v.seen.Instances), func(instance device.Instance) bool {
		return slices.ContainsFunc(v.records, func(r journal.Record) bool {
			_, ours := v.own(r)
			return ours && instance.Is(r.Partition)
		})
	})
}
