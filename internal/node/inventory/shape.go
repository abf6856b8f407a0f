package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// shape describes a card and applies the settings that mean the same for every
// vendor.
func shape(ctx context.Context, backend device.Backend, address device.Address, config v1alpha1.Config) (device.Card, error) {
	card, err := backend.Describe(ctx, address, config)
	if err != nil {
		return card, err
	}
	card.Ignored = true
	for _, chip := range card.Chips {
		settings := config.For(chip.Model, chip.Name)
		if ptr.Deref(settings.Ignore, false) {
			card.Devices = slices.DeleteFunc(card.Devices, func(o device.AllocatableDevice) bool { return slices.Contains(o.Chips, chip.Name) })
			continue
		}
		card.Ignored = false
		// Coupled chips cannot be served in different ways.
		card.Static = card.Static || settings.Mode == v1alpha1.Static
		if err := allowProfiles(&card, chip, settings.Profiles); err != nil {
			return card, err
		}
	}
	switch {
	case card.Ignored:
		card.Notes = []string{"The configuration leaves this chip alone."}
	case card.Static:
		err = freeze(ctx, backend, &card)
	}
	return card, err
}

// allowProfiles drops the chip's other partitions. Its counters stay, so what
// is left costs the same.
func allowProfiles(card *device.Card, chip device.Chip, allowed []string) error {
	concerned := func(o device.AllocatableDevice) bool { return !o.Whole() && o.Chips[0] == chip.Name }
	var known []string
	for _, dev := range card.Devices {
		if concerned(dev) && !slices.Contains(known, dev.Profile) {
			known = append(known, dev.Profile)
		}
	}
	if allowed == nil || known == nil {
		return nil
	}
	for _, name := range allowed {
		if !strings.ContainsAny(name, "*?[") && !slices.Contains(known, name) {
			return device.Misconfigured.Errorf("the configuration allows profile %q, which %s does not have; choose from %s, or narrow the rule with match.models",
				name, chip.Model, strings.Join(known, ", "))
		}
	}
	card.Devices = slices.DeleteFunc(card.Devices, func(o device.AllocatableDevice) bool { return concerned(o) && !v1alpha1.MatchesAny(allowed, o.Profile) })
	return nil
}

// freeze narrows a card to what exists on it now. Those devices cannot overlap,
// so they cost nothing and the card needs no counters.
func freeze(ctx context.Context, backend device.Backend, card *device.Card) error {
	seen, err := backend.Observe(ctx, card.Address)
	if err != nil {
		return err
	}
	var devices []device.AllocatableDevice
	for _, instance := range seen.Instances {
		dev, ok := offerFor(*card, instance)
		if !ok {
			card.Notes = append(card.Notes, fmt.Sprintf("%s is not served: it is incomplete, or its profile is unknown or not allowed.", instance))
			continue
		}
		identity, err := backend.Identify(ctx, device.Partition{PartitionSpec: dev.PartitionSpec, Card: card.Address, ID: instance.ID})
		if err != nil {
			return err
		}
		if identity.UUID != "" {
			dev.Attributes.SetString("uuid", identity.UUID)
		}
		devices = append(devices, dev)
	}
	for _, dev := range card.NonOverlappingDevices() {
		if dev.Whole() && seen.Has(device.Partition{PartitionSpec: dev.PartitionSpec}) && !ruledOut(*card, dev, seen) {
			devices = append(devices, dev)
		}
	}
	for i := range devices {
		devices[i].ConsumesCounters, devices[i].Static = nil, true
	}
	card.Devices, card.PinnedMode = devices, device.NoMode
	card.Notes = append(card.Notes, "The mode is static: what exists is served, and Kerf carves, destroys and switches nothing.")
	return nil
}

// ruledOut reports whether a sibling's partitions rule out a whole chip.
func ruledOut(card device.Card, whole device.AllocatableDevice, seen device.Observation) bool {
	left := card.SharedCounters()
	for _, instance := range seen.Instances {
		left.Sub(instance.ConsumesCounters)
	}
	return !left.Covers(whole.ConsumesCounters)
}

func offerFor(card device.Card, instance device.Instance) (device.AllocatableDevice, bool) {
	for _, dev := range card.Devices {
		if !instance.Complete || !instance.Is(device.Partition{PartitionSpec: dev.PartitionSpec, ID: instance.ID}) {
			continue
		}
		dev.Attributes = maps.Clone(dev.Attributes)
		if instance.ID == 0 {
			return dev, true
		}
		// It is told from its like by its id, which takes the place of the
		// copy's number.
		n := slices.Index(dev.IDs, instance.ID)
		dev.DeviceName = fmt.Sprintf("%s%d", strings.TrimRight(dev.DeviceName, "0123456789"), n)
		dev.IDs = []int{instance.ID}
		return dev, n >= 0
	}
	return device.AllocatableDevice{}, false
}
