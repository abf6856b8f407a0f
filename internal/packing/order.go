// Package packing orders devices. The scheduler takes the first device that
// fits, so the order is Kerf's placement policy.
package packing

import (
	"cmp"
	"slices"

	"github.com/kerf-dra/kerf/internal/device"
)

// kind is what makes devices interchangeable to a claim.
type kind struct {
	profile string
	size    device.Size
}

func kindOf(offer device.Offer) kind { return kind{offer.Profile, offer.Size} }

// Order groups the devices of a node by profile, the smallest first, so that
// a claim for "at least this much" gets no more than it needs. Within a group,
// one card is filled before the next, from its least damaging placement.
func Order(cards []device.Card) [][]device.Offer {
	groups := map[kind][]device.Offer{}
	for _, card := range cards {
		byKind := map[kind][]device.Offer{}
		for _, offer := range card.Offers {
			byKind[kindOf(offer)] = append(byKind[kindOf(offer)], offer)
		}
		for k, offers := range byKind {
			groups[k] = append(groups[k], leastDamagingFirst(card, offers, byKind)...)
		}
	}
	ordered := make([][]device.Offer, 0, len(groups))
	for _, offers := range groups {
		ordered = append(ordered, offers)
	}
	slices.SortFunc(ordered, func(a, b []device.Offer) int {
		return cmp.Or(a[0].Size.Compare(b[0].Size), cmp.Compare(a[0].Profile, b[0].Profile))
	})
	return ordered
}

// leastDamagingFirst orders placements for a run of claims: each is the best
// on a card where those before it are taken. When the card is full, the rest
// are ordered as on an idle one.
func leastDamagingFirst(card device.Card, placements []device.Offer, byKind map[kind][]device.Offer) []device.Offer {
	pending := slices.Clone(placements)
	ordered := make([]device.Offer, 0, len(pending))
	left, idle := card.Budget(), true
	for len(pending) > 0 {
		best, bestWorth := -1, int64(-1)
		for i, candidate := range pending {
			if !idle && !left.Covers(candidate.Costs) {
				continue
			}
			left.Sub(candidate.Costs)
			if w := worth(left, byKind); w > bestWorth {
				best, bestWorth = i, w
			}
			left.Add(candidate.Costs)
		}
		if idle = best < 0; idle {
			left = card.Budget()
			continue
		}
		left.Sub(pending[best].Costs)
		ordered = append(ordered, pending[best])
		pending = slices.Delete(pending, best, best+1)
	}
	return ordered
}

// worth measures what a card can still serve. Each profile counts by its size
// and by the share of its placements that is open, so the only place for a
// large profile is the last to be given away.
func worth(left device.Costs, byKind map[kind][]device.Offer) (total int64) {
	for k, placements := range byKind {
		for _, offer := range placements {
			if left.Covers(offer.Costs) {
				total += k.size.Memory / int64(len(placements))
			}
		}
	}
	return total
}
