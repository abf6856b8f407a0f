package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// chipArg is a chip as the command line names it: CHIP, or VENDOR/CHIP. The vendor
// may also be given by its DRA driver name, as for `kubectl kerf`.
type chipArg string

// foundChip is the chip that a chipArg names.
type foundChip struct {
	vendor device.Vendor
	card   device.Card
	name   string
}

// candidates returns the vendors that could have the chip.
func (a chipArg) candidates(vendors []device.Vendor) (candidates []device.Vendor) {
	qualifier, name := v1alpha1.SplitChipName(string(a))
	for _, vendor := range vendors {
		named := qualifier == "" || qualifier == vendor.Name || qualifier == vendor.Driver
		if named && strings.HasPrefix(name, vendor.ConfigSchema.ChipPrefix) {
			candidates = append(candidates, vendor)
		}
	}
	return candidates
}

// find returns the chip, and fails unless exactly one vendor has it.
func (a chipArg) find(vendors []device.Vendor, cards device.CardsByVendor) (foundChip, error) {
	_, name := v1alpha1.SplitChipName(string(a))
	var found []foundChip
	var spellings []string
	for _, vendor := range a.candidates(vendors) {
		own := cards[vendor.Name]
		if i := slices.IndexFunc(own, func(card device.Card) bool { return card.HasChip(name) }); i >= 0 {
			found = append(found, foundChip{vendor: vendor, card: own[i], name: name})
			spellings = append(spellings, v1alpha1.QualifyChipName(vendor.Name, name))
		}
	}
	switch len(found) {
	case 0:
		return foundChip{}, fmt.Errorf("this node has no chip %q; `kerf inspect` lists them", a)
	case 1:
		return found[0], nil
	}
	return foundChip{}, fmt.Errorf("several vendors have a chip %q on this node; write %s", a, strings.Join(spellings, " or "))
}
