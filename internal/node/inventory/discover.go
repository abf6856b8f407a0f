// Package inventory knows which cards a node has.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Inventory is the cards of one vendor.
type Inventory struct {
	Cards []device.Card
	// Problems describes each card that is there but cannot be served.
	Problems []string
	// Misconfigured is how many of the problems lie with the configuration.
	Misconfigured int
}

// Discover asks the hardware. A broken card does not hide the others.
func Discover(ctx context.Context, backend device.Backend, config v1alpha1.Config) (Inventory, error) {
	return discover(ctx, backend, config, nil)
}

func discover(ctx context.Context, backend device.Backend, config v1alpha1.Config, known []device.Card) (Inventory, error) {
	listing, err := backend.List(ctx)
	if err != nil {
		return Inventory{}, err
	}
	_, listing.Broken = ignoredAmongBroken(listing, known, config)
	return describe(ctx, backend, listing, config, known), nil
}

// describe asks each listed card. One that fails is called by its chips' names, if it is among the known.
func describe(ctx context.Context, backend device.Backend, listing device.Listing, config v1alpha1.Config, known []device.Card) Inventory {
	cards := make([]device.Card, len(listing.Cards))
	errs := make([]error, len(listing.Cards))
	var wg sync.WaitGroup
	for i, address := range listing.Cards {
		wg.Go(func() { cards[i], errs[i] = shape(ctx, backend, address, config) })
	}
	wg.Wait()

	found := Inventory{Problems: listing.Broken}
	for i, address := range listing.Cards {
		j := index(known, address.ID)
		if errs[i] != nil && j >= 0 && ignores(config, known[j]) {
			cards[i], errs[i] = identityOf(known[j]), nil
		}
		if device.KindOf(errs[i]) == device.Misconfigured {
			found.Misconfigured++
		}
		if errs[i] != nil {
			name := cmp.Or(cards[i].ChipNames(), address.Name)
			if j >= 0 {
				name = known[j].ChipNames()
			}
			found.Problems = append(found.Problems, fmt.Sprintf("%s: %v", name, errs[i]))
			continue
		}
		found.Cards = append(found.Cards, cards[i])
	}
	return found
}

// Find returns the offer with a device's name, and its card.
func (inv Inventory) Find(name string) (device.Card, device.AllocatableDevice, bool) {
	for _, card := range inv.Cards {
		for _, dev := range card.Devices {
			if dev.DeviceName == name {
				return card, dev, true
			}
		}
	}
	return device.Card{}, device.AllocatableDevice{}, false
}
