package inventory

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// A chip is often ignored because it is broken, and then it cannot say what it
// is. So the configuration is matched against what was known of it.

// ignoredAmongBroken returns the known cards that the configuration ignores and that
// are missing from a listing with broken cards. It also returns the listing's messages
// about broken cards, or none if those cards can only be the ignored ones.
func ignoredAmongBroken(listing device.Listing, known []device.Card, config v1alpha1.Config) (ignored []device.Card, broken []string) {
	if len(listing.Broken) == 0 {
		return nil, nil
	}
	servedMissing := false
	for _, card := range known {
		switch {
		case lists(listing, card) || hasCard(ignored, card.ID): // a card that is retiring is both published and ignored
		case ignores(config, card):
			ignored = append(ignored, identityOf(card))
		default:
			servedMissing = true
		}
	}
	if servedMissing || len(listing.Broken) > len(ignored) {
		return ignored, listing.Broken
	}
	return ignored, nil
}

func lists(listing device.Listing, card device.Card) bool {
	return slices.ContainsFunc(listing.Cards, func(a device.Address) bool { return a.ID == card.ID })
}

// ignores reports whether the configuration leaves all of a card's chips alone.
func ignores(config v1alpha1.Config, card device.Card) bool {
	return !slices.ContainsFunc(card.Chips, func(chip device.Chip) bool {
		return !ptr.Deref(config.For(chip.Model, chip.Name).Ignore, false)
	})
}

// identityOf returns an ignored card that has only what the configuration's rules match on.
func identityOf(card device.Card) device.Card {
	identity := device.Card{Address: card.Address, Ignored: true}
	for _, chip := range card.Chips {
		identity.Chips = append(identity.Chips, device.Chip{Name: chip.Name, Model: chip.Model, UUID: chip.UUID})
	}
	return identity
}
