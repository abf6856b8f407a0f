// Package cuda simulates what CUDA's driver does for one process: which devices
// the process sees, and how much of them it gets. Nothing is computed, and no
// memory is really allocated.
package cuda

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/nvidia"
)

// Environment looks up a process's variables, as os.LookupEnv does.
type Environment func(name string) (value string, set bool)

// Get returns "" for a variable that is not set.
func (e Environment) Get(name string) string {
	value, _ := e(name)
	return value
}

// Process is a process that has initialised CUDA.
type Process struct {
	// Devices are by ordinal.
	Devices []*Device

	machine *core.Machine
	driver  nvidia.Driver
	module  *core.Client
	lease   *core.Lease
	cgroup  core.Cgroup
	// server is the MPS server that the process is, or is a client of.
	server nvidia.Process
	// daemon is a client's connection to the MPS control daemon.
	daemon io.Closer
}

// Device is a device as one process has it. MPS may have lowered its Multiprocessors.
type Device struct {
	nvidia.Device
	process *Process
	// pinnedLimit is the bytes that MPS allows this process.
	pinnedLimit uint64
	// maxClients is how many contexts an MPS server takes on the device.
	maxClients int
}

// Start does what cuInit does. The process becomes a client of MPS if it finds a
// daemon, and then may have to wait for its turn. The pid decides its cgroup.
func Start(machine *core.Machine, env Environment, pid int) (*Process, error) {
	return start(machine, func(p *Process) (err error) {
		if p.cgroup, err = machine.CgroupOf(pid); err != nil {
			return err
		}
		offer, err := p.joinMPS(env)
		if err != nil {
			return err
		}
		p.selectDevices(env)
		if p.server != 0 {
			p.applyMPSLimits(offer, env)
		}
		return nil
	})
}

// start attaches to the kernel driver, and lets setUp choose among the devices.
func start(machine *core.Machine, setUp func(*Process) error) (*Process, error) {
	p := &Process{machine: machine}
	var err error
	if p.lease, err = machine.NewLease(); err != nil {
		return nil, err
	}
	if p.module, err = machine.Module(nvidia.Vendor).Attach(); err != nil {
		return nil, errors.Join(err, p.lease.Release())
	}
	if err = p.findDevices(); err == nil {
		err = setUp(p)
	}
	if err == nil && len(p.Devices) == 0 {
		err = ErrNoDevice
	}
	if err != nil {
		return nil, errors.Join(err, p.Exit())
	}
	return p, nil
}

// ID names the process in the contexts of a GPU.
func (p *Process) ID() nvidia.Process { return nvidia.Process(p.lease.ID) }

// DriverVersion is like 13000 for CUDA 13.0.
func (p *Process) DriverVersion() int { return p.driver.CUDA }

// Exit frees all that the process has, as its real end does.
func (p *Process) Exit() error {
	err := errors.Join(p.lease.Release(), p.module.Detach())
	if p.daemon != nil {
		err = errors.Join(err, p.daemon.Close())
	}
	return err
}

func (p *Process) findDevices() error {
	system, err := nvidia.Open(p.machine)
	if err != nil {
		return err
	}
	if system, err = system.Probe(p.machine); err != nil {
		return err
	}
	p.driver = system.Driver
	devices, err := system.Devices()
	for _, d := range devices {
		p.Devices = append(p.Devices, &Device{Device: d, process: p, pinnedLimit: nvidia.NoLimit, maxClients: maxClients(d, p.driver)})
	}
	return err
}

// selectDevices applies CUDA_VISIBLE_DEVICES, which ends at its first invalid entry, and then the rules for MIG devices.
func (p *Process) selectDevices(env Environment) {
	if names, set := env("CUDA_VISIBLE_DEVICES"); set {
		var visible []*Device
		for name := range strings.SplitSeq(names, ",") {
			d := p.device(name)
			if d == nil || slices.Contains(visible, d) {
				break
			}
			visible = append(visible, d)
		}
		p.Devices = visible
	}
	parts := slices.DeleteFunc(slices.Clone(p.Devices), func(d *Device) bool { return d.Instance == nvidia.WholeGPU })
	switch {
	case len(parts) == 0:
	case p.driver.Before(570):
		p.Devices = parts[:1]
	default:
		p.Devices = parts
	}
}

// device returns the device with an ordinal or a UUID, or nil.
func (p *Process) device(name string) *Device {
	for ordinal, d := range p.Devices {
		if name == d.UUID || name == strconv.Itoa(ordinal) {
			return d
		}
	}
	return nil
}
