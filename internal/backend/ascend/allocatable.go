package ascend

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
)

// idsPer310P is how much of a 310P's range of ids is documented to work.
const idsPer310P = 8

// layout works out one chip's counters and allocatable devices.
type layout struct {
	chip
	table   table
	totals  device.Counters
	sibling string // on a Duo card
}

func newLayout(c chip, t table) *layout {
	l := &layout{chip: c, table: t, totals: t.counters(c.aiCores, c.memory, t.Engines)}
	if c.family == family310P {
		for group := range groups {
			l.totals[groupCounter(group)] = coresPerGroup
		}
	}
	return l
}

// coupleTo ties the chip to the other chip of a Duo card.
func (l *layout) coupleTo(sibling string) {
	l.sibling = sibling
	l.totals[siblingCounter] = vnpusPer310P
}

func (l *layout) newDevice(spec device.PartitionSpec, kind string, aiCores, aiCPUs, memory int64) device.AllocatableDevice {
	attributes := maps.Clone(l.attributes)
	attributes.SetString("type", kind)
	spec.Chips = []string{l.name}
	return device.AllocatableDevice{
		PartitionSpec: spec,
		Size:          device.Size{Memory: memory, Compute: aiCores},
		Attributes:    attributes,
		Capacity:      device.Counters{device.Memory: memory, "aiCores": aiCores, "aiCPUs": aiCPUs},
	}
}

func (l *layout) whole() device.AllocatableDevice {
	dev := l.newDevice(device.PartitionSpec{DeviceName: l.name}, "npu", l.aiCores, l.table.Engines.AICPUs, l.memory)
	dev.Attributes.SetString("uuid", l.uuid)
	dev.ConsumesCounters = device.CounterSets{l.name: l.totals}
	return dev
}

// pair returns a device for both dies of a 910C module. A claim for several modules
// needs it, since constraints cannot say that its dies must come two by two.
func pair(first, second device.AllocatableDevice) device.AllocatableDevice {
	both := device.AllocatableDevice{
		PartitionSpec:    device.PartitionSpec{DeviceName: first.DeviceName + "-pair", Chips: slices.Concat(first.Chips, second.Chips)},
		Size:             device.Size{Memory: first.Size.Memory + second.Size.Memory, Compute: first.Size.Compute + second.Size.Compute},
		Attributes:       maps.Clone(first.Attributes),
		Capacity:         device.Counters{},
		ConsumesCounters: device.CounterSets{},
	}
	both.Attributes.SetString("type", "npu-pair")
	delete(both.Attributes, "topology")
	delete(both.Attributes, "hccsIndex")
	for _, die := range []device.AllocatableDevice{first, second} {
		both.ConsumesCounters.Add(die.ConsumesCounters)
		for name, amount := range die.Capacity {
			both.Capacity[name] += amount
		}
	}
	return both
}

// ids returns the ids that the chip's vNPUs can have.
func (l *layout) ids() []int {
	ids := make([]int, dcmi.IDsPerChip)
	for i := range ids {
		ids[i] = l.FirstID() + i
	}
	if l.family == family310P {
		return ids[:idsPer310P]
	}
	return ids
}

// slots returns a slot for each vNPU of a template that is published.
func (l *layout) slots(t v1alpha1.Template) []slot {
	consumes := l.table.counters(t.AICores, t.Memory.Value(), t.Engines)
	slots := identicalSlots(consumes, l.totals, len(l.ids()))
	if l.family == family310P && len(slots) > 0 {
		return groupSlots(t.AICores, consumes)
	}
	return slots
}

// vnpus returns the chip's vNPU devices. It may add to the chip's counters.
func (l *layout) vnpus(settings v1alpha1.Settings) (devices []device.AllocatableDevice, notes []string, err error) {
	if len(l.table.Templates) == 0 {
		return nil, []string{"Kerf knows no vNPU templates for this chip, so it is served whole. The config file can name some."}, nil
	}
	byTemplate := make([][]slot, len(l.table.Templates))
	for i, t := range l.table.Templates {
		byTemplate[i] = l.slots(t)
		if len(byTemplate[i]) == 0 {
			notes = append(notes, fmt.Sprintf("Template %s does not fit this chip and is left out. Check its figures in the config file.", t.Name))
		}
	}
	switch {
	case ptr.Deref(settings.MixTemplates, true):
	case l.family == family310P:
		notes = append(notes, "mixTemplates has no effect on a 310P, where Huawei documents mixing.")
	default:
		forbidMixing(l.totals, byTemplate)
	}
	if len(l.totals) > resourceapi.ResourceSliceMaxCountersPerCounterSet {
		return nil, nil, device.Misconfigured.Errorf("keeping the templates of %s apart takes more counters than the API allows; "+
			"configure fewer templates or let them mix", l.name)
	}
	for i, t := range l.table.Templates {
		for n, s := range byTemplate[i] {
			devices = append(devices, l.vnpu(t, n, s))
		}
	}
	return devices, notes, nil
}

func (l *layout) vnpu(t v1alpha1.Template, n int, s slot) device.AllocatableDevice {
	spec := device.PartitionSpec{
		DeviceName: fmt.Sprintf("%s-vnpu-%s-%d", l.name, strings.ReplaceAll(t.Name, "_", "-"), n),
		Profile:    t.Name,
		Aliases:    t.Aliases,
		Placement:  s.group,
	}
	dev := l.newDevice(spec, "vnpu", t.AICores, t.AICPUs, t.Memory.Value())
	dev.Attributes.SetString("profile", t.Name)
	dev.Attributes.SetString("parentUUID", l.uuid)
	dev.IDs = l.ids()
	dev.ExclusiveReason = "Ascend supports one vNPU per container, with no other NPU"
	// The special variants have none of the chip's media engines, or all of them.
	chipVPC := l.table.Engines.VPC
	dev.Size.Special = chipVPC > 0 && (t.VPC == 0 || t.VPC == chipVPC)
	dev.ConsumesCounters = device.CounterSets{l.name: s.consumes}
	if l.sibling != "" {
		dev.ConsumesCounters[l.sibling] = device.Counters{siblingCounter: 1}
	}
	return dev
}
