package driver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims"
	"github.com/kerf-dra/kerf/internal/node/inventory"
	"github.com/kerf-dra/kerf/internal/node/publish"
	"github.com/kerf-dra/kerf/internal/node/recovery"
)

// A ban keeps some devices of a card from being allocated. Taints do not pass
// through counters, so it names every device concerned.
type ban struct {
	taint resourceapi.DeviceTaint
	// subject is the chip or card, and message the cause and the remedy.
	subject, message string
	devices          []string
}

// isFault reports whether the ban is for a fault of the hardware.
func (b ban) isFault() bool {
	return b.taint.Key == v1alpha1.TaintUnhealthy || b.taint.Key == v1alpha1.TaintLinkDown || b.taint.Value == carveFailed
}

// reason is that of the ban's event.
func (b ban) reason() string {
	switch b.taint.Key {
	case v1alpha1.TaintUnhealthy:
		return "ChipUnhealthy"
	case v1alpha1.TaintLinkDown:
		return "LinkDown"
	}
	return "DevicesWithheld"
}

// bans returns all that is to be withheld on the node, the gravest first.
func (d *Driver) bans(catalog *inventory.Snapshot, f findings) (bans []ban) {
	plugins := f.usage.PluginChips(d.Vendor, catalog.Cards)
	for _, card := range catalog.Cards {
		c, seen := f.conditions[card.ID]
		b := cardBans{card: card}
		for _, chip := range card.Chips {
			b.addFaults(chip.Name, c, d.Config().For(chip.Model, chip.Name).UnhealthyEffect)
			if resource, ok := plugins[chip.Name]; ok {
				message := fmt.Sprintf("a device plugin serves it as %s; remove that plugin from the node and let its pods end", resource)
				b.withhold("device-plugin", chip.Name, message, onChip(chip.Name))
			}
		}
		switch err := c.err(); {
		case !seen:
			b.withhold(unchecked, card.ChipNames(), "it has not been checked yet", anyOffer)
		case err != nil:
			b.withhold("unavailable", card.ChipNames(), err.Error(), anyOffer)
		}
		b.addObstacles(c.State)
		b.addLeftovers(f.leftovers)
		b.add(cordonTaint, card.ChipNames(), "they have appeared since the chip was cordoned, and return with `kubectl kerf uncordon`", named(f.cordonGaps))
		b.withhold(retiring, card.ChipNames(), "the configuration or the hardware has changed; they go once no claim has them",
			named(catalog.Retiring[card.ID]))
		bans = append(bans, b.bans...)
	}
	return bans
}

// cardBans collects the bans of one card.
type cardBans struct {
	card device.Card
	bans []ban
}

// selection says which of a card's devices a ban concerns.
type selection func(device.AllocatableDevice) bool

func anyOffer(device.AllocatableDevice) bool { return true }

func onChip(chip string) selection {
	return func(dev device.AllocatableDevice) bool { return slices.Contains(dev.Chips, chip) }
}

func named(names []string) selection {
	return func(dev device.AllocatableDevice) bool { return slices.Contains(names, dev.DeviceName) }
}

func (b *cardBans) add(taint resourceapi.DeviceTaint, subject, message string, concerned selection) {
	added := ban{taint: taint, subject: subject, message: message}
	for _, dev := range b.card.Devices {
		if concerned(dev) {
			added.devices = append(added.devices, dev.DeviceName)
		}
	}
	if len(added.devices) > 0 {
		b.bans = append(b.bans, added)
	}
}

func (b *cardBans) withhold(cause, subject, message string, concerned selection) {
	taint := resourceapi.DeviceTaint{Key: v1alpha1.TaintWithheld, Value: cause, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	b.add(taint, subject, message, concerned)
}

// addFaults bans a faulty chip, and one whose link is down from being used whole.
func (b *cardBans) addFaults(chip string, c condition, effect resourceapi.DeviceTaintEffect) {
	if fault, ok := c.faultOf(chip); ok {
		effect = cmp.Or(effect, resourceapi.DeviceTaintEffectNoSchedule)
		b.add(resourceapi.DeviceTaint{Key: v1alpha1.TaintUnhealthy, Value: fault.Code, Effect: effect}, chip, fault.Message, onChip(chip))
	}
	if i := slices.IndexFunc(c.linkFaults, func(f device.Fault) bool { return f.Chip == chip }); i >= 0 {
		fault := c.linkFaults[i]
		taint := resourceapi.DeviceTaint{Key: v1alpha1.TaintLinkDown, Value: fault.Code, Effect: resourceapi.DeviceTaintEffectNoSchedule}
		b.add(taint, chip, fault.Message, func(dev device.AllocatableDevice) bool { return dev.Whole() && onChip(chip)(dev) })
	}
}

// addObstacles bans what the last sweep has shown that Prepare would refuse.
func (b *cardBans) addObstacles(state claims.State) {
	chips := b.card.ChipNames()
	if blocked := state.Blocked; blocked != nil {
		b.withhold("mode-blocked", chips, blocked.Cause.Error(), named(state.NeedBlockedMode))
	}
	if len(state.Foreign) > 0 {
		left := b.card.SharedCounters()
		for _, instance := range state.Foreign {
			left.Sub(instance.ConsumesCounters)
		}
		message := fmt.Sprintf("it has partitions that Kerf did not make, %v; they return when those are destroyed", state.Foreign)
		b.withhold("occupied", chips, message, func(dev device.AllocatableDevice) bool { return !left.Covers(dev.ConsumesCounters) })
	}
	if len(state.Stuck) > 0 {
		left := b.card.SharedCounters()
		var stuck []string
		for _, record := range state.Stuck {
			left.Sub(record.ConsumesCounters)
			stuck = append(stuck, record.Partition.DeviceName)
		}
		message := fmt.Sprintf("%s is released but cannot be destroyed: %v", stuck[len(stuck)-1], state.StuckCause)
		b.withhold("releasing", chips, message, func(dev device.AllocatableDevice) bool {
			return !left.Covers(dev.ConsumesCounters) || named(stuck)(dev)
		})
	}
	for _, failure := range state.Failing {
		message := fmt.Sprintf("they keep failing to be made, and return when one of Kerf's own trials succeeds: %v", failure.Cause)
		b.withhold(carveFailed, failure.Chips, message, named(failure.Devices))
	}
	b.withhold("no-id", chips, "each partition id is in use, or a running container still has its node; they return when a pod on the chip ends",
		named(state.WithoutID))
	b.withhold("missing", chips, "they no longer exist, and in static mode Kerf does not carve", named(state.Missing))
}

// addLeftovers bans the room that the scheduler wrongly takes for free.
func (b *cardBans) addLeftovers(leftovers []recovery.Leftover) {
	var obstructed, holders []string
	for _, leftover := range leftovers {
		if leftover.Partition.Card.ID == b.card.ID {
			obstructed = append(obstructed, leftover.Obstructs...)
			holders = append(holders, fmt.Sprintf("%s of claim %s", leftover.Partition.DeviceName, leftover.Claim))
		}
	}
	message := strings.Join(holders, " and ") + " is no longer allocated, but a container may still be using it, as after a forced deletion; " +
		"they return when the kubelet releases it, or after --grace-period"
	b.withhold("in-use", b.card.ChipNames(), message, named(obstructed))
}

// Taint values that other code looks for.
const (
	unchecked   = "unchecked"
	retiring    = "retiring"
	carveFailed = "carve-failed"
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
func taints(bans []ban) publish.Taints {
	byDevice := publish.Taints{}
	for _, b := range bans {
		for _, name := range b.devices {
			if !slices.ContainsFunc(byDevice[name], func(t resourceapi.DeviceTaint) bool { return t.Key == b.taint.Key }) {
				byDevice[name] = append(byDevice[name], b.taint)
			}
		}
	}
	return byDevice
}
