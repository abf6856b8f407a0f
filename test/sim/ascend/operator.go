package ascend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// Templates returns the template names that the chip knows.
func (n *NPU) Templates() []string {
	var names []string
	for _, t := range n.Model.Templates {
		names = append(names, t.Name)
	}
	return names
}

// Partitions lists the vNPUs by start, and then by id.
func (n *NPU) Partitions() ([]core.Partition, error) {
	s, err := n.store.Load()
	var partitions []core.Partition
	for _, v := range s.VNPUs {
		partitions = append(partitions, n.partition(v))
	}
	slices.SortStableFunc(partitions, func(a, b core.Partition) int { return cmp.Compare(a.Start, b.Start) })
	return partitions, err
}

func (n *NPU) partition(v VNPU) core.Partition {
	p := core.Partition{
		Chip: n.Name(), Profile: v.Name, ID: int(v.ID), ComputeUnits: v.AICores, Serial: v.Serial,
		DeviceNodes: []string{fmt.Sprintf("/dev/davinci%d", v.ID)},
	}
	if n.Model.Family == Family310P {
		p.Start = int(v.Group)
	}
	return p
}

// Carve makes a vNPU with the lowest free id. Start is the group on a 310P and
// 0 elsewhere; -1 leaves it to the hardware.
func (n *NPU) Carve(template string, start int) (core.Partition, error) {
	r := Request{Template: template, ID: Any, Group: uint32(start)}
	if start == -1 || start == 0 && n.Model.Family != Family310P {
		r.Group = Any
	}
	v, err := n.Create(n.host(), r)
	if err != nil {
		return core.Partition{}, err
	}
	return n.partition(v), nil
}

// Destroy removes a vNPU.
func (n *NPU) Destroy(id int) error { return n.Remove(n.host(), uint32(id)) }

// SetBusy starts or ends a container's process on a vNPU.
func (n *NPU) SetBusy(id int, busy bool) error {
	return n.store.Update(func(s *state) error {
		i := s.index(uint32(id))
		if i < 0 {
			return refuse(ErrNoDevice, "no vNPU %d", id)
		}
		s.VNPUs[i].Busy = busy
		return nil
	})
}

// SetHeld starts or ends a process that computes on the whole chip.
func (n *NPU) SetHeld(held bool) error {
	if err := n.checkCoupled(func(s state) bool { return held && len(s.VNPUs) > 0 }, "sliced"); err != nil {
		return err
	}
	return n.store.Update(func(s *state) error {
		s.Held = held
		return nil
	})
}

// RecordOnHost lists an existing vNPU for Replay.
func (n *NPU) RecordOnHost(id int) error {
	v, err := n.VNPU(uint32(id))
	if err != nil {
		return err
	}
	return n.host().record(&n.Board, v)
}

// InUse implements core.Chip.
func (n *NPU) InUse() (bool, error) {
	s, err := n.store.Load()
	return s.Held || slices.ContainsFunc(s.VNPUs, func(v VNPU) bool { return v.Busy }), err
}

// Reset ends the chip's vNPUs, processes and alarms.
func (n *NPU) Reset() error {
	return n.update(func(s *state) error {
		*s = state{LinkDown: s.LinkDown}
		return nil
	})
}

// Replay recreates the vNPUs in the host's file, skipping those that no longer fit.
func (n *NPU) Replay() error {
	requests, err := n.host().recorded(&n.Board)
	if err != nil {
		return err
	}
	for _, r := range requests {
		if _, err := n.Create(n.host(), r); err != nil && !errors.As(err, new(Error)) {
			return err
		}
	}
	return nil
}
