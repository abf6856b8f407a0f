package nvidia

import (
	"fmt"
	"time"
)

// Recovery is the driver's verdict on a GPU, an nvmlDeviceGpuRecoveryAction_t.
type Recovery uint32

// The verdicts, with NVML's values.
const (
	RecoveryNone Recovery = iota
	RecoveryReset
	RecoveryReboot
	RecoveryDrainP2P
	RecoveryDrainAndReset
)

const (
	// keptXIDs bounds the state. A listener that falls further behind misses some.
	keptXIDs  = 256
	idleWatts = 70
	// initialUptime is how long the GPUs of a new node have been running.
	initialUptime = 24 * time.Hour
)

// WholeGPU stands in for the instance of an XID that has none.
const WholeGPU = -1

// XID is an error that a GPU has raised.
type XID struct {
	Code uint64
	// Instance is the id of the GPU instance in which it happened, or WholeGPU.
	Instance int
	// Switches is the GPU's count of mode switches at that time.
	Switches int
}

// RaiseXID tells the GPU's listeners of an error. A recovery other than
// RecoveryNone becomes the verdict: a harmless XID does not cure a fatal one.
func (g *GPU) RaiseXID(code uint64, instance int, recovery Recovery) error {
	return g.store.Update(func(s *state) error {
		if instance != WholeGPU {
			if _, err := s.instance(instance); err != nil {
				return err
			}
		}
		xid := XID{Code: code, Instance: instance, Switches: s.Switches}
		s.XIDs = append(s.XIDs[max(0, len(s.XIDs)+1-keptXIDs):], xid)
		s.Raised++
		if recovery != RecoveryNone {
			s.Recovery = recovery
		}
		return nil
	})
}

// SetRecovery changes the verdict without an XID.
func (g *GPU) SetRecovery(recovery Recovery) error {
	return g.store.Update(func(s *state) error {
		s.Recovery = recovery
		return nil
	})
}

// Recovery returns the verdict.
func (g *GPU) Recovery() (Recovery, error) {
	if g.driver.Before(570) {
		return 0, fmt.Errorf("driver %s gives no verdict: %w", g.driver.Version, ErrNotSupported)
	}
	s, err := g.store.Load()
	return s.Recovery, err
}

// Energy returns the millijoules used since the last reset.
func (g *GPU) Energy() (uint64, error) {
	s, err := g.store.Load()
	return uint64(1 + max(0, time.Since(s.Started).Microseconds())*idleWatts/1000), err
}

// Listener reads the XIDs that one GPU raises after Listen, and before its MIG
// mode is next switched. Nothing tells it of the switch.
type Listener struct {
	GPU            *GPU
	read, switches int
}

// Listen returns a listener that knows nothing of earlier XIDs.
func (g *GPU) Listen() (*Listener, error) {
	s, err := g.store.Load()
	return &Listener{GPU: g, read: s.Raised, switches: s.Switches}, err
}

// Next returns the oldest XID that is unread, if there is one.
func (l *Listener) Next() (xid XID, ok bool, err error) {
	if err := l.GPU.machine.Reach(l.GPU.Name()); err != nil {
		return XID{}, false, err
	}
	s, err := l.GPU.store.Load()
	unread := min(s.Raised-l.read, len(s.XIDs))
	if err != nil || unread <= 0 {
		return XID{}, false, err
	}
	xid = s.XIDs[len(s.XIDs)-unread]
	if xid.Switches != l.switches {
		return XID{}, false, nil
	}
	l.read = s.Raised - unread + 1
	return xid, true, nil
}
