package ascend

import (
	"cmp"
	"slices"
)

const (
	// Any leaves the choice of an id or a group to the hardware.
	Any uint32 = 0xFFFFFFFF
	// All is the id that destroys every vNPU of a chip.
	All uint32 = 65535

	firstVNPUID = 100
	idsPerChip  = 16
	idsPer310P  = 8
)

// Request asks for a vNPU.
type Request struct {
	Template  string
	ID, Group uint32
}

// Create makes a vNPU and remembers it for Replay.
func (n *NPU) Create(r Request) (v VNPU, err error) {
	if err := n.checkSliceable(); err != nil {
		return v, err
	}
	err = n.update(func(s *state) error {
		if v, err = n.place(s, r); err != nil {
			return err
		}
		if v.Serial, err = n.machine.NextSerial(); err != nil {
			return err
		}
		s.VNPUs = append(s.VNPUs, v)
		slices.SortFunc(s.VNPUs, func(a, b VNPU) int { return cmp.Compare(a.ID, b.ID) })
		record := Request{Template: v.Name, ID: v.ID, Group: Any}
		if n.Model.Family == Family310P {
			record.Group = v.Group
		}
		s.forget(v.ID)
		s.Remembered = append(s.Remembered, record)
		return nil
	})
	return v, err
}

// Remove destroys a vNPU or, given All, every one.
func (n *NPU) Remove(id uint32) error {
	if len(n.Model.Templates) == 0 {
		return refuse(ErrNotSupported, "the chip has no templates")
	}
	doomed := func(v VNPU) bool { return id == All || v.ID == id }
	return n.update(func(s *state) error {
		if id != All && s.index(id) < 0 {
			return refuse(ErrNoDevice, "no vNPU %d", id)
		}
		for _, v := range s.VNPUs {
			if !doomed(v) {
				continue
			}
			if v.Busy {
				return refuse(ErrBadParameter, "a container holds vNPU %d", v.ID)
			}
			s.forget(v.ID)
		}
		s.VNPUs = slices.DeleteFunc(s.VNPUs, doomed)
		return nil
	})
}

func (n *NPU) checkSliceable() error {
	switch {
	case len(n.Model.Templates) == 0:
		return refuse(ErrNotSupported, "the chip has no templates")
	case n.SMP:
		return refuse(ErrNotSupported, "the chip is in SMP mode")
	case n.Model.Family == Family910C && !n.system.Host.IndependentDies:
		return refuse(ErrNotSupported, "the dies of a module go together")
	case n.system.Host.VMMode:
		return refuse(ErrNotPermitted, "the host slices for virtual machines")
	}
	return n.checkCoupled(func(s state) bool { return s.Held }, "in use whole")
}

// checkCoupled refuses if this chip, or one that must be in the same mode, is
// in the conflicting state. The chips of a Duo card are both sliced or both whole.
func (n *NPU) checkCoupled(conflicts func(state) bool, what string) error {
	for _, chip := range n.system.Card(n.Card) {
		if chip != n && n.Model.Family != Family310P {
			continue
		}
		s, err := chip.store.Load()
		if err != nil {
			return err
		}
		if conflicts(s) {
			return refuse(ErrBusy, "%s is %s", chip.Name(), what)
		}
	}
	return nil
}

// place finds room for a vNPU. Every refusal has the same code.
func (n *NPU) place(s *state, r Request) (v VNPU, err error) {
	var known bool
	if v.Template, known = n.Model.template(r.Template); !known {
		return v, refuse(ErrBadParameter, "unknown template %q: choose from %v", r.Template, n.Templates())
	}
	if left(n.Model.Total, s.VNPUs).minus(v.Resources).overdrawn() {
		return v, refuse(ErrBadParameter, "too little is free for %s", v.Name)
	}
	ids := n.ids()
	i := slices.IndexFunc(ids, func(id uint32) bool { return (r.ID == Any || r.ID == id) && s.index(id) < 0 })
	if i < 0 {
		return v, refuse(ErrBadParameter, "id %d is taken, or not one of %v", r.ID, ids)
	}
	v.ID, v.Group = ids[i], uint32(i)
	if n.Model.Family == Family310P {
		v.Group, err = chooseGroup(s.VNPUs, n.Model.Total.AICores, v.AICores, r.Group)
	} else if r.Group != Any {
		err = refuse(ErrBadParameter, "only on a 310P can a group be named")
	}
	return v, err
}

// ids returns the ids that the chip's vNPUs can have.
func (b *Board) ids() []uint32 {
	ids := make([]uint32, idsPerChip)
	for slot := range ids {
		ids[slot] = uint32(firstVNPUID + idsPerChip*b.Physical + slot)
	}
	if b.Model.Family == Family310P {
		return ids[:idsPer310P]
	}
	return ids
}

func (s *state) forget(id uint32) {
	s.Remembered = slices.DeleteFunc(s.Remembered, func(r Request) bool { return r.ID == id })
}
