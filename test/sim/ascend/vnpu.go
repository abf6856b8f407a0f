package ascend

import (
	"cmp"
	"errors"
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

// Create makes a vNPU and lists it in the caller's /etc/vnpu.cfg. A vNPU that
// cannot be listed is destroyed again.
func (n *NPU) Create(caller Caller, r Request) (v VNPU, err error) {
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
		s.Load.Utilization, s.Load.MemoryMiB = 0, 0
		s.VNPUs = append(s.VNPUs, v)
		slices.SortFunc(s.VNPUs, func(a, b VNPU) int { return cmp.Compare(a.ID, b.ID) })
		return nil
	})
	if err != nil {
		return v, err
	}
	if err := caller.record(&n.Board, v); err != nil {
		return v, errors.Join(err, n.remove(v.ID))
	}
	return v, nil
}

// Remove destroys a vNPU or, given All, every one, and takes it out of the
// caller's /etc/vnpu.cfg.
func (n *NPU) Remove(caller Caller, id uint32) error {
	if err := n.remove(id); err != nil {
		return err
	}
	return caller.erase(&n.Board, id)
}

func (n *NPU) remove(id uint32) error {
	if len(n.Model.Templates) == 0 {
		return refuse(ErrNotSupported, "the chip has no templates")
	}
	doomed := func(v VNPU) bool { return id == All || v.ID == id }
	return n.update(func(s *state) error {
		if id != All && s.index(id) < 0 {
			return refuse(ErrNoDevice, "no vNPU %d", id)
		}
		for _, v := range s.VNPUs {
			if doomed(v) && v.Busy {
				return refuse(ErrBadParameter, "a container holds vNPU %d", v.ID)
			}
		}
		s.VNPUs = slices.DeleteFunc(s.VNPUs, doomed)
		return nil
	})
}

// CheckQueryable refuses the queries about vNPUs where the kernel driver does.
func (n *NPU) CheckQueryable() error {
	switch {
	case n.IsVNPU:
		return ErrNotPermitted
	case len(n.Model.Templates) == 0, n.system.Host.Virtual && n.Model.Family.hasSRIOV():
		return ErrNotSupported
	}
	return nil
}

func (n *NPU) checkSliceable() error {
	switch {
	case n.IsVNPU:
		return refuse(ErrNotPermitted, "the chip is itself a vNPU")
	case n.system.Host.Virtual && n.Model.Family != Family310P:
		return refuse(ErrNotPermitted, "in a virtual machine only a 310P can be sliced")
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
