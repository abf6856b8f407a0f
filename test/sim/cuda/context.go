package cuda

import (
	"slices"

	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// The memory that a context takes before its first allocation.
const (
	ContextBytes       = 256 * nvidia.MiB
	ServerContextBytes = 32 * nvidia.MiB
)

// Context is a process's context on a device.
type Context struct {
	Device *Device
	id     uint64
}

// NewContext makes a context, which keeps the device busy.
func (d *Device) NewContext() (*Context, error) {
	p := d.process
	id, err := p.machine.NextSerial()
	if err != nil {
		return nil, err
	}
	record := nvidia.Context{ID: id, Process: p.ID(), Server: p.server, Instance: d.Instance, Cgroup: p.cgroup, Bytes: ContextBytes}
	if isServer(record) {
		record.Bytes = ServerContextBytes
	}
	if err := d.reach(); err != nil {
		return nil, err
	}
	err = d.Update(func(u *nvidia.Usage) error {
		if err := d.admit(u, record); err != nil {
			return err
		}
		u.Contexts = append(u.Contexts, record)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Context{Device: d, id: id}, nil
}

// admit says why a context cannot join those that a device has.
func (d *Device) admit(u *nvidia.Usage, c nvidia.Context) error {
	// The clients of one server count as one process, and a server without clients as none.
	rival := func(other nvidia.Context) bool {
		return !isServer(other) && other.Process != c.Process && (c.Server == 0 || other.Server != c.Server)
	}
	if u.Mode == nvidia.ComputeProhibited || u.Mode == nvidia.ComputeExclusiveProcess && slices.ContainsFunc(u.Contexts, rival) {
		return ErrDeviceUnavailable
	}
	if c.Server != 0 && !isServer(c) {
		if err := d.admitClient(u); err != nil {
			return err
		}
	}
	if c.Bytes > d.free(u) {
		return ErrOutOfMemory
	}
	return nil
}

// reach fails if the GPU has fallen off the bus, or the process's MPS server has ended.
func (d *Device) reach() error {
	p := d.process
	if err := p.machine.Reach(d.GPU.Name()); err != nil || p.server == 0 {
		return err
	}
	alive, err := p.machine.Leased(uint64(p.server))
	if err == nil && !alive {
		return ErrMPSRPCFailure
	}
	return err
}

// free returns the bytes that the process can still get: the least that the device, MPS and any cgroup leave.
func (d *Device) free(u *nvidia.Usage) uint64 {
	left := func(limit, used uint64) uint64 { return limit - min(limit, used) }
	own := u.Bytes(func(c nvidia.Context) bool { return c.Process == d.process.ID() })
	free := min(left(d.Memory, u.Used()), left(d.pinnedLimit, own))
	for _, limit := range u.Limits {
		if limit.Cgroup.Contains(d.process.cgroup) {
			free = min(free, left(limit.Hard, u.UsedIn(limit.Cgroup)))
		}
	}
	return free
}

// MemoryInfo returns what cuMemGetInfo does. Only a limit on the process's own cgroup shows as the total.
func (d *Device) MemoryInfo() (free, total uint64, err error) {
	u, err := d.Usage()
	total = d.Memory
	for _, limit := range u.Limits {
		if limit.Cgroup == d.process.cgroup {
			total = min(total, limit.Hard)
		}
	}
	return d.free(&u), total, err
}

// Allocate takes memory of the device.
func (c *Context) Allocate(bytes uint64) error {
	return c.update(func(u *nvidia.Usage, record *nvidia.Context) error {
		switch {
		case bytes == 0:
			return ErrInvalidValue
		case bytes > c.Device.free(u):
			return ErrOutOfMemory
		}
		record.Bytes += bytes
		return nil
	})
}

// Free gives back the memory of an allocation.
func (c *Context) Free(bytes uint64) error {
	return c.update(func(_ *nvidia.Usage, record *nvidia.Context) error {
		record.Bytes -= bytes
		return nil
	})
}

// Synchronize returns the error that has made the context unusable, if there is one.
func (c *Context) Synchronize() error {
	u, err := c.Device.Usage()
	if err == nil {
		_, err = c.usable(&u)
	}
	return err
}

// Destroy frees the context and its allocations.
func (c *Context) Destroy() error {
	return c.Device.Update(func(u *nvidia.Usage) error {
		u.Contexts = slices.DeleteFunc(u.Contexts, c.is)
		return nil
	})
}

func (c *Context) is(record nvidia.Context) bool { return record.ID == c.id }

func (c *Context) update(change func(*nvidia.Usage, *nvidia.Context) error) error {
	return c.Device.Update(func(u *nvidia.Usage) error {
		record, err := c.usable(u)
		if err != nil {
			return err
		}
		return change(u, record)
	})
}

// usable returns the context's record, unless the context has failed.
func (c *Context) usable(u *nvidia.Usage) (*nvidia.Context, error) {
	i := slices.IndexFunc(u.Contexts, c.is)
	switch {
	case i < 0: // The GPU has been reset.
		return nil, ErrContextDestroyed
	case u.Contexts[i].Failure != 0:
		return nil, Error(u.Contexts[i].Failure)
	}
	return &u.Contexts[i], c.Device.reach()
}
