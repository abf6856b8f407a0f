package core

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

var (
	// ErrUnloaded says that a vendor's kernel driver is not loaded.
	ErrUnloaded = errors.New("the driver is not loaded")
	// ErrAttached says that a client keeps a driver from being unloaded.
	ErrAttached = errors.New("the driver is in use")
)

// Module is a vendor's kernel driver. Its clients share a file lock, so one
// that dies lets go, in whichever namespace it ran.
type Module struct {
	machine *Machine
	vendor  string
}

// Module returns the kernel driver of a vendor. It starts loaded.
func (m *Machine) Module(vendor string) Module { return Module{m, vendor} }

// Client keeps a module loaded. Its holder must keep it from the garbage
// collector, which would close its file.
type Client struct{ file *os.File }

// Detach lets go of the module.
func (c *Client) Detach() error { return errors.Join(flock(c.file, unix.LOCK_UN), c.file.Close()) }

// Attach adds a client, or returns ErrUnloaded.
func (k Module) Attach() (*Client, error) {
	client, err := k.lock(unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	if err := k.RequireLoaded(); err != nil {
		return nil, errors.Join(err, client.Detach())
	}
	return client, nil
}

// RequireLoaded returns ErrUnloaded unless the module is loaded.
func (k Module) RequireLoaded() error {
	c, err := k.machine.control.Load()
	if slices.Contains(c.Unloaded, k.vendor) {
		return ErrUnloaded
	}
	return err
}

// Unload runs tearDown while no client is attached, or returns ErrAttached.
func (k Module) Unload(tearDown func() error) (err error) {
	if err := k.RequireLoaded(); err != nil {
		return err
	}
	sole, err := k.lock(unix.LOCK_EX | unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrAttached
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sole.Detach()) }()
	if err := tearDown(); err != nil {
		return err
	}
	return k.machine.control.Update(func(c *control) error {
		c.Unloaded = append(c.Unloaded, k.vendor)
		return nil
	})
}

// Load runs setUp, and then admits clients again.
func (k Module) Load(setUp func() error) error {
	if err := k.RequireLoaded(); err == nil {
		return errors.New("the driver is loaded already")
	} else if !errors.Is(err, ErrUnloaded) {
		return err
	}
	if err := setUp(); err != nil {
		return err
	}
	return k.machine.control.Update(func(c *control) error {
		c.Unloaded = slices.DeleteFunc(c.Unloaded, func(vendor string) bool { return vendor == k.vendor })
		return nil
	})
}

func (k Module) lock(how int) (*Client, error) {
	file, err := k.machine.openLock(k.vendor + "-clients")
	if err != nil {
		return nil, err
	}
	if err := flock(file, how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Client{file}, nil
}
