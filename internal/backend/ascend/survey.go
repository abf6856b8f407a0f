package ascend

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// Identify implements device.Backend.
func (b *backend) Identify(_ context.Context, p device.Partition) (v1alpha1.Identity, error) {
	chips, err := b.chipsOf(p)
	if err != nil {
		return v1alpha1.Identity{}, err
	}
	uuid, err := chips[0].UUID()
	if err != nil {
		return v1alpha1.Identity{}, failure("read the chip's id", err)
	}
	if p.Whole() {
		return v1alpha1.Identity{UUID: uuid}, nil
	}
	return v1alpha1.Identity{ParentUUID: uuid, VNPUID: &p.ID}, nil
}

// model is a card in the format of the simulator's model files.
type model struct {
	Vendor    string   `json:"vendor"`
	Family    family   `json:"family"`
	ChipName  string   `json:"chipName"`
	MemoryMiB []int64  `json:"memoryMiB"`
	Total     share    `json:"total"`
	HCCSGroup int      `json:"hccsGroup,omitempty"`
	Assumed   []string `json:"assumed"`
	Templates []share  `json:"templates,omitempty"`
}

type share struct {
	Name    string `json:"name,omitempty"`
	AICores int64  `json:"aiCores"`
	v1alpha1.Engines
}

// SelfTestInfo implements device.Backend.
func (b *backend) SelfTestInfo(_ context.Context, card device.Address) (device.SelfTestInfo, error) {
	var survey device.SelfTestInfo
	handles, err := b.chips(card)
	if err != nil {
		return survey, err
	}
	m := model{Vendor: "ascend", Assumed: []string{"the engines and the templates, which are Kerf's own since no call lists them"}}
	var c chip
	for _, handle := range handles {
		if c, err = b.read(handle); err != nil {
			return survey, err
		}
		processes, err := c.Processes()
		if err != nil && !unavailable(err) {
			return survey, failure("list the processes of "+c.name, err)
		}
		survey.Processes += processes
		m.MemoryMiB = append(m.MemoryMiB, c.memory/device.MiB)
	}
	t := tableFor(c, nil)
	// The simulator's 310 stands for any chip that cannot be sliced.
	m.Family, m.ChipName, m.Total = cmp.Or(c.family, "310"), c.reported, share{AICores: c.aiCores, Engines: t.Engines}
	if _, linked := c.attributes["hccsGroup"]; linked {
		m.HCCSGroup = hccsGroupSize[c.family]
	}
	for _, template := range t.Templates {
		entry := share{Name: template.Name, AICores: template.AICores}
		if !t.EnginesAreShared {
			entry.Engines = template.Engines
		}
		m.Templates = append(m.Templates, entry)
	}
	survey.Model, err = json.Marshal(m)
	return survey, err
}
