package ascend

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// model is a card in the format of the simulator's model files.
type model struct {
	Vendor    string           `json:"vendor"`
	Family    family           `json:"family"`
	ChipName  string           `json:"chipName"`
	MemoryMiB []int64          `json:"memoryMiB"`
	Total     modelResources   `json:"total"`
	HCCSGroup int              `json:"hccsGroup,omitempty"`
	Assumed   []string         `json:"assumed"`
	Templates []modelResources `json:"templates,omitempty"`
}

type modelResources struct {
	Name    string `json:"name,omitempty"`
	AICores int64  `json:"aiCores"`
	v1alpha1.Engines
}

// SelfTestInfo implements device.SelfTester.
func (b *backend) SelfTestInfo(_ context.Context, card device.Address) (device.SelfTestInfo, error) {
	var info device.SelfTestInfo
	handles, err := b.chips(card)
	if err != nil {
		return info, err
	}
	m := model{Vendor: "ascend", Assumed: []string{"the engines and the templates, which are Kerf's own since no call lists them"}}
	var c chip
	for _, handle := range handles {
		if c, err = b.readChip(handle); err != nil {
			return info, err
		}
		processes, err := c.Processes()
		if err != nil && !unavailable(err) {
			return info, failure("list the processes of "+c.name, err)
		}
		info.Processes += processes
		m.MemoryMiB = append(m.MemoryMiB, c.memory/device.MiB)
	}
	t := tableFor(c, nil)
	// The simulator's 310 stands for any chip that cannot be sliced.
	m.Family, m.ChipName, m.Total = cmp.Or(c.family, "310"), c.reported, modelResources{AICores: c.aiCores, Engines: t.Engines}
	if _, linked := c.attributes["hccsGroup"]; linked {
		m.HCCSGroup = hccsGroupSize[c.family]
	}
	for _, template := range t.Templates {
		entry := modelResources{Name: template.Name, AICores: template.AICores}
		if !t.EnginesAreShared {
			entry.Engines = template.Engines
		}
		m.Templates = append(m.Templates, entry)
	}
	info.Model, err = json.Marshal(m)
	return info, err
}
