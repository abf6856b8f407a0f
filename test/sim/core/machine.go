package core

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// StateDir is where a node keeps its state, relative to its root. It lies
// inside the root so that it follows the root into a container.
const StateDir = "var/lib/kerf-sim"

const (
	controlStore = "control"
	serialStore  = "serial"
	nodeLock     = "node"
)

// Machine is one process's view of a simulated node.
type Machine struct {
	root    string
	control *Store[control]
	serial  *Store[uint64]
}

// control is what has been set from outside.
type control struct {
	Latency Latency
	Tracing bool
	Faults  []armedFault
	// Clearings counts the times faults were cleared; hung calls watch it.
	Clearings int
	// Presence is by chip name.
	Presence map[string]Presence
	// Unloaded names the vendors whose kernel driver is not loaded.
	Unloaded []string
}

// Latency says how long calls take. Calls that change one chip always take
// turns; by default all others run in parallel.
type Latency struct {
	// Calls holds the duration of each C function. A name without a version
	// suffix covers every version.
	Calls map[string]time.Duration `json:"calls,omitempty"`
	// NodeLock makes every call on the node take turns, as under a kernel
	// driver with one global lock.
	NodeLock bool `json:"nodeLock,omitempty"`
}

func (l Latency) of(call Call) time.Duration {
	if d, ok := l.Calls[call.Name]; ok {
		return d
	}
	return l.Calls[Unversioned(call.Name)]
}

// Create makes the state of a new node at root.
func Create(root string) (*Machine, error) {
	if err := CreateStore(root, controlStore, control{}); err != nil {
		return nil, err
	}
	if err := CreateStore(root, serialStore, uint64(0)); err != nil {
		return nil, err
	}
	// The state is open to whoever has it mounted, but not to the host's other users.
	state := filepath.Join(root, StateDir)
	if err := errors.Join(os.Chmod(filepath.Dir(state), 0o700), os.Chmod(state, 0o777)); err != nil {
		return nil, err
	}
	return Open(root)
}

// Open attaches to the node at root.
func Open(root string) (*Machine, error) {
	m := &Machine{root: root}
	var err error
	if m.control, err = OpenStore[control](root, controlStore); err != nil {
		return nil, err
	}
	if m.serial, err = OpenStore[uint64](root, serialStore); err != nil {
		return nil, err
	}
	return m, nil
}

// Locate attaches to the node whose root contains the given file. This is how
// a simulated library finds its hardware.
func Locate(file string) (*Machine, error) {
	dir, err := filepath.EvalSymlinks(file)
	if err != nil {
		return nil, err
	}
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, StateDir)); err == nil {
			return Open(dir)
		}
	}
	return nil, fmt.Errorf("%s is not inside the root of a simulated node", file)
}

// Root returns the top of the node's host tree.
func (m *Machine) Root() string { return m.root }

// NextSerial returns a number that the node has never returned before.
func (m *Machine) NextSerial() (serial uint64, err error) {
	err = m.serial.Update(func(last *uint64) error {
		*last++
		serial = *last
		return nil
	})
	return serial, err
}

// SetLatency replaces the node's latency.
func (m *Machine) SetLatency(latency Latency) error {
	return m.control.Update(func(c *control) error {
		c.Latency = Latency{Calls: maps.Clone(latency.Calls), NodeLock: latency.NodeLock}
		return nil
	})
}
