package ascend

import (
	"errors"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// SetLoad implements core.Chip.
func (n *NPU) SetLoad(id int, load core.Load) error {
	return n.store.Update(func(s *state) error {
		if id == core.WholeChip {
			if len(s.VNPUs) > 0 && load.HasWork() {
				return errors.New("the chip has vNPUs, so nothing runs on all of it: put the load on a vNPU")
			}
			s.Load = load
			return load.Check(id, n.MemoryMiB())
		}
		i := s.index(uint32(id))
		if i < 0 {
			return refuse(ErrNoDevice, "no vNPU %d", id)
		}
		s.VNPUs[i].Load = load
		return load.Check(id, n.ShareMiB(s.VNPUs[i].AICores))
	})
}

// Load returns what the chip reports. The memory of its vNPUs counts, and their utilisation does not.
func (n *NPU) Load() (core.Load, error) {
	s, err := n.store.Load()
	for _, v := range s.VNPUs {
		s.Load.MemoryMiB += v.Load.MemoryMiB
	}
	return s.Load, err
}
