package cuda

import (
	"fmt"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// IllegalAddress makes a kernel of a process fault. That stops the process's
// contexts on the GPU, and those of all other clients of its MPS server.
func IllegalAddress(gpu *nvidia.GPU, pid int) error {
	contexts, err := gpu.Contexts()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(contexts, func(c nvidia.Context) bool { return c.Process.PID() == pid && !isServer(c) })
	if i < 0 {
		return fmt.Errorf("process %d runs no kernels on the GPU", pid)
	}
	culprit := contexts[i]
	return fail(nvidia.Device{GPU: gpu, Instance: culprit.Instance}, ErrIllegalAddress, func(c nvidia.Context) bool {
		return c.Process == culprit.Process || culprit.Server != 0 && c.Server == culprit.Server && !isServer(c)
	})
}

// TerminateClient stops one client of this MPS server, and leaves the others alone.
func (p *Process) TerminateClient(client nvidia.Process) error {
	for _, d := range p.Devices {
		if err := fail(d.Device, ErrMPSClientTerminated, func(c nvidia.Context) bool { return c.Process == client }); err != nil {
			return err
		}
	}
	return nil
}

func fail(d nvidia.Device, failure Error, affected func(nvidia.Context) bool) error {
	return d.Update(func(u *nvidia.Usage) error {
		for i, c := range u.Contexts {
			if affected(c) {
				u.Contexts[i].Failure = int(failure)
			}
		}
		return nil
	})
}
