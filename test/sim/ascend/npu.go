package ascend

import (
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// NPU is one chip. Callers hold its lock around the methods that change it.
type NPU struct {
	Board
	system  *System
	machine *core.Machine
	store   *core.Store[state]
}

type state struct {
	// VNPUs are in the order of their ids.
	VNPUs  []VNPU
	Health uint32
	// Events has the grade of each fault code that was raised.
	Events map[uint32]uint32
	// LinkDown is set while the RoCE port has no cable, which no reset changes.
	LinkDown bool
	// Held is set while a process computes on the whole chip.
	Held bool
	// Load has only the sensors' figures while the chip has vNPUs.
	Load core.Load `json:",omitzero"`
}

// VNPU is a virtual NPU that exists.
type VNPU struct {
	Template
	ID uint32
	// Group is the function group. Only on a 310P can vNPUs share one.
	Group  uint32
	Serial uint64
	// Busy is set while a container has initialised the runtime on it.
	Busy bool
	Load core.Load `json:",omitzero"`
}

// Usage is how a chip is divided at one moment.
type Usage struct {
	Total, Free Resources
	// VNPUs are in the order of their ids, and must not be modified.
	VNPUs []VNPU
}

// Usage returns the chip's vNPUs and the totals that it reports.
func (n *NPU) Usage() (Usage, error) {
	s, err := n.store.Load()
	u := Usage{Total: n.Model.Total, VNPUs: s.VNPUs}
	// SR-IOV comes on with the first vNPU and turns a data CPU into an AI CPU.
	if len(s.VNPUs) == 0 && n.Model.IdleAICPUs > 0 {
		u.Total.AICPUs = n.Model.IdleAICPUs
	}
	u.Free = left(u.Total, s.VNPUs)
	return u, err
}

// VNPU returns the vNPU with the given id.
func (n *NPU) VNPU(id uint32) (VNPU, error) {
	s, err := n.store.Load()
	if err != nil {
		return VNPU{}, err
	}
	i := s.index(id)
	if i < 0 {
		return VNPU{}, refuse(ErrBadParameter, "no vNPU %d", id)
	}
	return s.VNPUs[i], nil
}

// update commits a change. Device nodes appear before it and go after it, so
// that a client killed in between never leaves a vNPU without its node.
func (n *NPU) update(change func(*state) error) error {
	var after []VNPU
	err := n.store.Update(func(s *state) error {
		if err := change(s); err != nil {
			return err
		}
		after = s.VNPUs
		return n.addDeviceNodes(after)
	})
	if err != nil {
		return err
	}
	return n.pruneDeviceNodes(after)
}

func (s *state) index(id uint32) int {
	return slices.IndexFunc(s.VNPUs, func(v VNPU) bool { return v.ID == id })
}

func left(total Resources, vnpus []VNPU) Resources {
	for _, v := range vnpus {
		total = total.minus(v.Resources)
	}
	return total
}
