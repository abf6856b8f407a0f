package ascend

import (
	"errors"
	"strings"

	"github.com/kerf-dra/kerf/internal/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/pci"
)

// chip is what a chip reports of itself. None of it changes with its vNPUs.
type chip struct {
	dcmi.Chip
	name, uuid string
	// reported is what it calls itself, and model its productName.
	reported, model string
	family          family
	aiCores, memory int64
	// attributes are those that it has in common with its vNPUs.
	attributes device.Attributes
}

// hccsGroupSize is how many chips with consecutive physical ids HCCS joins.
var hccsGroupSize = map[family]int{family910A: 4, family910B: 8, family910C: 16}

func (b *backend) read(card device.Address, handle dcmi.Chip) (chip, error) {
	c := chip{Chip: handle, name: chipName(handle)}
	reported, cores, err := c.Model()
	if err != nil {
		return c, failure("read the model of "+c.name, err)
	}
	c.reported = reported
	c.family, c.aiCores, c.model = familyOf(reported), cores, "Ascend"+strings.TrimPrefix(reported, "Ascend")
	// Their own names mislead: a 910C is Ascend910, and some 910As are 910B.
	if c.family == family910A || c.family == family910C {
		c.model = "Ascend" + string(c.family)
	}
	if c.memory, err = memoryOf(handle); err != nil {
		return c, failure("read the memory of "+c.name, err)
	}
	if c.uuid, err = c.UUID(); err != nil {
		return c, failure("read the id of "+c.name, err)
	}
	if c.attributes, err = b.topology(card, c); err != nil {
		return c, failure("read the topology of "+c.name, err)
	}
	c.attributes.Text("productName", c.model)
	return c, nil
}

func memoryOf(c dcmi.Chip) (int64, error) {
	mib, err := c.HBM()
	if unavailable(err) || err == nil && mib == 0 {
		mib, err = c.DDR()
	}
	return mib * device.MiB, err
}

// unavailable reports whether a query has no answer on this product or driver,
// or from a container.
func unavailable(err error) bool {
	return errors.Is(err, dcmi.NotSupported) || errors.Is(err, dcmi.NotPermitted)
}

// optional reads an unavailable query as false.
func optional(answer bool, err error) (bool, error) {
	if unavailable(err) {
		return false, nil
	}
	return answer, err
}

func (b *backend) topology(card device.Address, c chip) (device.Attributes, error) {
	domain, bus, slot, function, err := c.PCI()
	if err != nil {
		return nil, err
	}
	attributes := pci.Attributes(b.host.Sys, pci.BusID(domain, bus, slot, function))
	id, err := cardID(card)
	if err != nil {
		return nil, err
	}
	attributes.Int("card", int64(id))
	if size := hccsGroupSize[c.family]; size > 0 && hasHCCS(c, size) {
		attributes.Int("hccsGroup", int64(c.Physical/size))
	}
	if c.family == family910C {
		pod, ok, err := c.SuperPod()
		if err != nil && !unavailable(err) {
			return nil, err
		}
		if ok {
			attributes.Int("superPodID", pod)
		}
	}
	return attributes, nil
}

// hasHCCS asks about the first neighbour that answers, since some 910B boards
// have PCIe only. With no answer there is no one to tell apart, or no call.
func hasHCCS(c chip, groupSize int) bool {
	if c.family != family910B {
		return true
	}
	first := c.Physical / groupSize * groupSize
	for step := 1; step < groupSize; step++ {
		if linked, err := c.LinkedByHCCS(first + (c.Physical+step)%groupSize); err == nil {
			return linked
		}
	}
	return true
}
