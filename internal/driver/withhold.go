package driver

import (
	"cmp"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/claims/journal"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/inventory"
	kerfslices "github.com/kerf-dra/kerf/internal/slices"
)

// A ban keeps some devices of a card from being allocated. Taints do not pass
// through counters, so it names every device concerned.
type ban struct {
	taint resourceapi.DeviceTaint
	// subject is the chip or card, and message the cause and the remedy.
	subject, message string
	devices          []string
}

func (b ban) unhealthy() bool { return b.taint.Key == v1alpha1.TaintUnhealthy }

// bans returns all that is to be withheld on the node, the gravest first.
func (d *Driver) bans(catalog *inventory.Snapshot, f findings) (bans []ban) {
	plugins := f.usage.PluginChips(d.Vendor, catalog.Cards)
	for _, card := range catalog.Cards {
		add := func(key, value string, effect resourceapi.DeviceTaintEffect, subject, message string, concerned func(device.Offer) bool) {
			b := ban{taint: resourceapi.DeviceTaint{Key: key, Value: value, Effect: effect}, subject: subject, message: message}
			for _, offer := range card.Offers {
				if concerned(offer) {
					b.devices = append(b.devices, offer.Device)
				}
			}
			if len(b.devices) > 0 {
				bans = append(bans, b)
			}
		}
		withhold := func(value, subject, message string, concerned func(device.Offer) bool) {
			add(v1alpha1.TaintWithheld, value, resourceapi.DeviceTaintEffectNoSchedule, subject, message, concerned)
		}
		all := func(device.Offer) bool { return true }

		c, seen := f.conditions[card.ID]
		for _, chip := range card.Chips {
			onChip := func(offer device.Offer) bool { return slices.Contains(offer.Chips, chip.Name) }
			if fault, ok := c.faultOf(chip.Name); ok {
				effect := cmp.Or(d.Config().For(chip.Model, chip.Name).UnhealthyEffect, resourceapi.DeviceTaintEffectNoSchedule)
				add(v1alpha1.TaintUnhealthy, fault.Code, effect, chip.Name, fault.Message, onChip)
			}
			if resource, ok := plugins[chip.Name]; ok {
				withhold("device-plugin", chip.Name, fmt.Sprintf("a device plugin serves it as %s; remove that plugin from the node and let its pods end", resource), onChip)
			}
		}
		switch err := c.err(); {
		case !seen:
			withhold(unchecked, card.Name, "it has not been checked yet", all)
		case err != nil:
			withhold("unavailable", card.Name, err.Error(), all)
		}
		if c.Blocked != nil {
			withhold("mode-blocked", card.Name, c.Blocked.Cause.Error(), func(offer device.Offer) bool { return offer.Mode() == c.Blocked.Mode })
		}
		if len(c.Foreign) > 0 {
			left := card.Budget()
			for _, instance := range c.Foreign {
				left.Sub(instance.Costs)
			}
			withhold("occupied", card.Name, fmt.Sprintf("it has partitions that Kerf did not make, %v; they return when those are destroyed", c.Foreign),
				func(offer device.Offer) bool { return !left.Covers(offer.Costs) })
		}
		if len(c.Stuck) > 0 {
			left := card.Budget()
			for _, record := range c.Stuck {
				left.Sub(record.Costs)
			}
			withhold("releasing", card.Name, fmt.Sprintf("%s is released but cannot be destroyed; stop the process that uses it, or reset the chip", c.Stuck[0].Partition.Device),
				func(offer device.Offer) bool {
					return !left.Covers(offer.Costs) || slices.ContainsFunc(c.Stuck, func(r journal.Record) bool { return r.Partition.Device == offer.Device })
				})
		}
		withhold("missing", card.Name, "they no longer exist, and in static mode Kerf does not carve",
			func(offer device.Offer) bool { return slices.Contains(c.Missing, offer.Device) })
		withhold(retiring, card.Name, "the configuration or the hardware has changed; they go once no claim has them",
			func(offer device.Offer) bool { return slices.Contains(catalog.Retiring[card.ID], offer.Device) })
	}
	return bans
}

// Taint values that other code looks for.
const (
	unchecked = "unchecked"
	retiring  = "retiring"
)

// faultOf counts a card that does not answer as a fault of each of its chips.
// A driver that is away says nothing of them.
func (c condition) faultOf(chip string) (device.Fault, bool) {
	if i := slices.IndexFunc(c.faults, func(f device.Fault) bool { return f.Chip == chip }); i >= 0 {
		return c.faults[i], true
	}
	switch kind := device.KindOf(c.err()); {
	case kind == device.Lost, kind == device.Hung:
		return device.Fault{Code: string(kind), Message: c.err().Error()}, true
	case c.checkErr != nil && kind != device.Unloaded:
		return device.Fault{Code: "failing", Message: c.checkErr.Error()}, true
	}
	return device.Fault{}, false
}

// taints gives each device the first ban of each key. The API allows no second.
func taints(bans []ban) kerfslices.Taints {
	byDevice := kerfslices.Taints{}
	for _, b := range bans {
		for _, name := range b.devices {
			if !slices.ContainsFunc(byDevice[name], func(t resourceapi.DeviceTaint) bool { return t.Key == b.taint.Key }) {
				byDevice[name] = append(byDevice[name], b.taint)
			}
		}
	}
	return byDevice
}
