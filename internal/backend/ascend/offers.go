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

// plan lays out one chip's devices.
type plan struct {
	chip
	table   table
	totals  device.Counters
	sibling string // on a Duo card
}

func newPlan(c chip, t table) *plan {
	p := &plan{chip: c, table: t, totals: t.counters(c.aiCores, c.memory, t.Engines)}
	if c.family == family310P {
		for group := range groups {
			p.totals[groupCounter(group)] = coresPerGroup
		}
	}
	return p
}

func (p *plan) coupleTo(sibling string) {
	p.sibling = sibling
	p.totals[siblingCounter] = vnpusPer310P
}

func (p *plan) offer(spec device.PartitionSpec, kind string, aiCores, aiCPUs, memory int64) device.AllocatableDevice {
	attributes := maps.Clone(p.attributes)
	attributes.SetString("type", kind)
	spec.Chips = []string{p.name}
	return device.AllocatableDevice{
		PartitionSpec: spec,
		Size:          device.Size{Memory: memory, Compute: aiCores},
		Attributes:    attributes,
		Capacity:      device.Counters{device.Memory: memory, "aiCores": aiCores, "aiCPUs": aiCPUs},
	}
}

func (p *plan) whole() device.AllocatableDevice {
	dev := p.offer(device.PartitionSpec{DeviceName: p.name}, "npu", p.aiCores, p.table.Engines.AICPUs, p.memory)
	dev.Attributes.SetString("uuid", p.uuid)
	dev.ConsumesCounters = device.CounterSets{p.name: p.totals}
	return dev
}

// pair is both dies of a 910C module, which a claim has no way to ask for as
// two devices once it wants several modules.
func pair(first, second device.AllocatableDevice) device.AllocatableDevice {
	both := device.AllocatableDevice{
		PartitionSpec:    device.PartitionSpec{DeviceName: first.DeviceName + "-pair", Chips: slices.Concat(first.Chips, second.Chips)},
		Size:             device.Size{Memory: first.Size.Memory + second.Size.Memory, Compute: first.Size.Compute + second.Size.Compute},
		Attributes:       maps.Clone(first.Attributes),
		Capacity:         device.Counters{},
		ConsumesCounters: device.CounterSets{},
	}
	both.Attributes.SetString("type", "npu-pair")
	for _, die := range []device.AllocatableDevice{first, second} {
		both.ConsumesCounters.Add(die.ConsumesCounters)
		for name, amount := range die.Capacity {
			both.Capacity[name] += amount
		}
	}
	return both
}

func (p *plan) ids() []int {
	ids := make([]int, dcmi.IDsPerChip)
	for i := range ids {
		ids[i] = p.FirstID() + i
	}
	if p.family == family310P {
		return ids[:idsPer310P]
	}
	return ids
}

func (p *plan) slots(t v1alpha1.Template) []slot {
	cost := p.table.counters(t.AICores, t.Memory.Value(), t.Engines)
	slots := copies(cost, p.totals, len(p.ids()))
	if p.family == family310P && len(slots) > 0 {
		return groupSlots(t.AICores, cost)
	}
	return slots
}

// vnpus returns the chip's vNPU devices. It may add to the chip's counters.
func (p *plan) vnpus(settings v1alpha1.Settings) (devices []device.AllocatableDevice, notes []string, err error) {
	if len(p.table.Templates) == 0 {
		return nil, []string{"Kerf knows no vNPU templates for this chip, so it is served whole. The config file can name some."}, nil
	}
	byTemplate := make([][]slot, len(p.table.Templates))
	for i, t := range p.table.Templates {
		if byTemplate[i] = p.slots(t); len(byTemplate[i]) == 0 {
			notes = append(notes, fmt.Sprintf("Template %s does not fit this chip and is left out. Check its figures in the config file.", t.Name))
		}
	}
	if mix := ptr.Deref(settings.MixTemplates, true); !mix && p.family == family310P {
		notes = append(notes, "mixTemplates has no effect on a 310P, where Huawei documents mixing.")
	} else if !mix {
		separate(p.totals, byTemplate)
	}
	if len(p.totals) > resourceapi.ResourceSliceMaxCountersPerCounterSet {
		return nil, nil, device.Misconfigured.Errorf("keeping the templates of %s apart takes more counters than the API allows; configure fewer templates or let them mix", p.name)
	}
	for i, t := range p.table.Templates {
		for n, s := range byTemplate[i] {
			devices = append(devices, p.vnpu(t, n, s))
		}
	}
	return devices, notes, nil
}

func (p *plan) vnpu(t v1alpha1.Template, n int, s slot) device.AllocatableDevice {
	spec := device.PartitionSpec{
		DeviceName: fmt.Sprintf("%s-vnpu-%s-%d", p.name, strings.ReplaceAll(t.Name, "_", "-"), n),
		Profile:    t.Name,
		Aliases:    t.Aliases,
		Placement:  s.group,
	}
	dev := p.offer(spec, "vnpu", t.AICores, t.AICPUs, t.Memory.Value())
	dev.Attributes.SetString("profile", t.Name)
	dev.Attributes.SetString("parentUUID", p.uuid)
	dev.IDs = p.ids()
	dev.ExclusiveReason = "Ascend supports one vNPU per container, with no other NPU"
	// The variants without media engines, or with all of them.
	dev.Size.Special = t.VPC == 0 && p.table.Engines.VPC > 0 || t.VPC > 0 && t.VPC == p.table.Engines.VPC
	dev.ConsumesCounters = device.CounterSets{p.name: s.cost}
	if p.sibling != "" {
		dev.ConsumesCounters[p.sibling] = device.Counters{siblingCounter: 1}
	}
	return dev
}
