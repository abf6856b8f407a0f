package ascend

import (
	"errors"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/backend/pci"
	"github.com/kerf-dra/kerf/internal/device"
)

// chip is what a chip reports of itself. None of it changes with its vNPUs.
type chip struct {
	dcmi.Chip
	name, uuid string
	// reported is the model name that the chip gives, and model is its productName attribute.
	reported, model string
	family          family
	aiCores, memory int64
	// attributes are those that it has in common with its vNPUs.
	attributes device.Attributes
}

// hccsGroupSize is how many chips with consecutive physical ids HCCS joins.
var hccsGroupSize = map[family]int{family910A: 4, family910B: 8, family910C: 16}

// hccsGroupPreference is Huawei's order of rings for a job of one chip, by their idle chips.
// Jobs on a 910A have 1, 2 or 4 chips, so a ring with three loses less than a ring with two.
var hccsGroupPreference = map[family][]int{family910A: {1, 3, 2, 4}}

func (b *backend) readChip(handle dcmi.Chip) (chip, error) {
	c := chip{Chip: handle, name: chipName(handle)}
	reported, cores, err := c.Model()
	if err != nil {
		return c, failure("read the model of "+c.name, err)
	}
	c.reported = reported
	c.family, c.aiCores, c.model = familyOf(reported), cores, "Ascend"+strings.TrimPrefix(reported, "Ascend")
	// The reported names mislead: a 910C is Ascend910, and some 910As are 910B.
	if c.family == family910A || c.family == family910C {
		c.model = "Ascend" + string(c.family)
	}
	if c.memory, err = memoryOf(c); err != nil {
		return c, failure("read the memory of "+c.name, err)
	}
	if c.uuid, err = c.UUID(); err != nil {
		return c, failure("read the id of "+c.name, err)
	}
	if c.attributes, err = b.topology(c); err != nil {
		return c, failure("read the topology of "+c.name, err)
	}
	c.attributes.SetString("productName", c.model)
	return c, nil
}

func memoryOf(c chip) (int64, error) {
	mib, err := c.HBM()
	// A chip without HBM may answer Busy. For a 910 that code is a real failure,
	// and the DDR of a 910A is not the memory that workloads use.
	refused := errors.Is(err, dcmi.Busy) && !strings.Contains(c.model, "910")
	if unavailable(err) || refused || err == nil && mib == 0 {
		mib, err = c.DDR()
	}
	return mib * device.MiB, err
}

// unavailable reports whether a query has no answer on this product or driver,
// or from a container.
func unavailable(err error) bool {
	return errors.Is(err, dcmi.NotSupported) || errors.Is(err, dcmi.NotPermitted)
}

// optional passes on the result of a query, with false for one that is unavailable.
func optional(answer bool, err error) (bool, error) {
	if unavailable(err) {
		return false, nil
	}
	return answer, err
}

func (b *backend) topology(c chip) (device.Attributes, error) {
	attributes := device.Attributes{}
	domain, bus, slot, function, err := c.PCI()
	if err == nil {
		attributes = pci.Attributes(b.host.Sys, pci.BusID(domain, bus, slot, function))
	} else if !errors.Is(err, dcmi.NotSupported) { // the chip of a SoC board has no PCI address
		return nil, err
	}
	attributes.SetInt("card", int64(c.Card()))
	linked, err := hasHCCS(c)
	if err != nil {
		return nil, err
	}
	if linked {
		attributes.SetInt("hccsGroup", int64(c.Physical/hccsGroupSize[c.family]))
	}
	if c.family == family910C {
		pod, ok, err := c.SuperPod()
		if err != nil && !unavailable(err) {
			return nil, err
		}
		if ok {
			attributes.SetInt("superPodID", pod)
		}
	}
	return attributes, nil
}

// chipsPer300I is how many chips an Atlas 300I card has.
const chipsPer300I = 4

// describeTopology adds the attributes by which several whole chips are chosen. The attribute topology says which of
// Huawei's affinity rules apply to the chip.
func (c chip) describeTopology(attributes device.Attributes, chipsOnCard int) {
	topology := "none"
	switch _, linked := c.attributes["hccsGroup"]; {
	case linked:
		topology = strings.ToLower(string(c.family))
		attributes.SetInt("hccsIndex", int64(c.Physical%hccsGroupSize[c.family]))
	case isDuo(c.family, chipsOnCard):
		topology = "duo"
	case chipsOnCard == chipsPer300I:
		topology = "300i"
	}
	attributes.SetString("topology", topology)
}

// atlas300TBoards are the board ids of the 910As on PCIe cards, which have no HCCS.
var atlas300TBoards = []uint32{0x01, 0x03, 0x06}

func hasHCCS(c chip) (bool, error) {
	switch c.family {
	case family910A:
		board, err := c.BoardID()
		if unavailable(err) {
			return true, nil
		}
		return !slices.Contains(atlas300TBoards, board), err
	case family910B:
		return linkedToNeighbour(c), nil
	}
	return c.family == family910C, nil
}

// linkedToNeighbour reports whether HCCS joins the chip to the first neighbour that
// answers, since some 910B boards have PCIe only. Without any answer it assumes HCCS:
// either the chip has no neighbour, or the driver lacks the call.
func linkedToNeighbour(c chip) bool {
	groupSize := hccsGroupSize[c.family]
	first := c.Physical / groupSize * groupSize
	for step := 1; step < groupSize; step++ {
		if linked, err := c.LinkedByHCCS(first + (c.Physical+step)%groupSize); err == nil {
			return linked
		}
	}
	return true
}
