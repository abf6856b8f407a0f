package metrics

import (
	"fmt"
	"os"
	"sync/atomic"
)

// Probes is what a driver's readiness and liveness depend on. The state of the
// hardware is no part of either, because restarting Kerf would not mend it.
type Probes struct {
	// Driver is the DRA driver name.
	Driver string

	vendorAbsent atomic.Bool
	registered   atomic.Bool
	sockets      atomic.Pointer[[]string]
}

// SetVendorAbsent records whether the node lacks the vendor's library.
func (p *Probes) SetVendorAbsent(absent bool) { p.vendorAbsent.Store(absent) }

// SetRegistered records whether the kubelet has accepted this process as a plugin.
func (p *Probes) SetRegistered(registered bool) { p.registered.Store(registered) }

// SetSockets records the paths on which the driver listens.
func (p *Probes) SetSockets(paths []string) { p.sockets.Store(&paths) }

// Ready fails until the kubelet knows this process, so that a rolling update keeps
// the old process until then. A driver that has nothing to serve is ready.
func (p *Probes) Ready() error {
	if !p.vendorAbsent.Load() && !p.registered.Load() {
		return fmt.Errorf("%s is not registered with the kubelet", p.Driver)
	}
	return nil
}

// Alive fails if someone has removed a socket, since only a restart creates it again.
func (p *Probes) Alive() error {
	sockets := p.sockets.Load()
	if sockets == nil {
		return nil
	}
	for _, socket := range *sockets {
		if _, err := os.Stat(socket); err != nil {
			return err
		}
	}
	return nil
}
