// Package nvidia simulates NVIDIA GPUs: the rules of MIG, and the files that
// the kernel driver shows. Where hardware would refuse something, the error
// wraps the Error that NVML would return.
package nvidia

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/kerf-dra/kerf/test/sim/core"
)

const (
	inventoryStore = "nvidia"
	// maxGPUs is the kernel driver's limit.
	maxGPUs = 32
)

// System is the NVIDIA half of a node.
type System struct {
	Driver Driver
	// GPUs are in the order of their device minors.
	GPUs []*GPU

	inventory *core.Store[inventory]
}

// inventory is what is installed on a node.
type inventory struct {
	Driver Driver
	Boards []Board
}

// Board is a GPU's identity.
type Board struct {
	Model     Model
	Behaviour Behaviour
	// Minor numbers the device node. Index is NVML's number, which follows the
	// PCI address.
	Minor, Index int
	UUID         string
	PCI          core.PCIDevice
}

// Name is like "gpu-0".
func (b *Board) Name() string { return fmt.Sprintf("gpu-%d", b.Minor) }

// Install puts GPUs and their driver on a new node. It copies the driver's files from built.
func Install(m *core.Machine, groups []core.Group, built fs.FS) error {
	var boards []Board
	var chosen Driver
	for _, described := range groups {
		g, err := parseGroup(described)
		if err != nil {
			return fmt.Errorf("model %s: %w", described.Source, err)
		}
		chosen = cmp.Or(chosen, g.driver)
		if g.driver != (Driver{}) && g.driver != chosen {
			return fmt.Errorf("a node has one driver: choose %s or %s", chosen.Version, g.driver.Version)
		}
		if described.Count > maxGPUs-len(boards) {
			return fmt.Errorf("a node can have at most %d GPUs", maxGPUs)
		}
		for range described.Count {
			board := Board{Model: g.model, Behaviour: g.behaviour, Minor: len(boards)}
			initial := state{MIG: g.migOn, PendingMIG: g.migOn, Started: time.Now().Add(-initialUptime)}
			if err := core.CreateStore(m.Root(), board.Name(), initial); err != nil {
				return err
			}
			boards = append(boards, board)
		}
	}
	for i := range boards {
		boards[i].plugIn(len(boards))
	}
	inv := inventory{Driver: cmp.Or(chosen, boards[0].Model.Driver), Boards: boards}
	if err := core.CreateStore(m.Root(), inventoryStore, inv); err != nil {
		return err
	}
	return layOut(m.Tree(), inv, built)
}

// plugIn gives the board its place among count of them.
func (b *Board) plugIn(count int) {
	// The kernel does not probe in bus order, so indexes and minors differ.
	b.Index = (b.Minor + count/2) % count
	b.UUID = hashUUID("GPU", fmt.Sprint(b.Model.Product, b.Minor))
	b.PCI = core.PCIDevice{Vendor: 0x10de, Device: b.Model.PCIDeviceID, Class: 0x030200, NUMANode: 2 * b.Index / count}
	pair, member := b.Index/2, b.Index%2
	if b.Model.OwnPCIDomain {
		b.PCI.Domain, b.PCI.Bus = 0x08+0x10*pair+member, 1
		return
	}
	// Neighbours share a root complex, unless their NUMA nodes differ.
	b.PCI.RootBus = 0x1a + 0x0c*pair + 0x04*b.PCI.NUMANode
	b.PCI.Bus = b.PCI.RootBus + 1 + member
}

func hashUUID(prefix, identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return prefix + "-" + core.FormatUUID([16]byte(sum[:16]))
}

// Open attaches to a node's GPUs.
func Open(m *core.Machine) (*System, error) {
	store, err := core.OpenStore[inventory](m.Root(), inventoryStore)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the node has no GPUs: %w", ErrDriverNotLoaded)
	}
	if err != nil {
		return nil, err
	}
	inv, err := store.Load()
	if err != nil {
		return nil, err
	}
	system := &System{Driver: inv.Driver, inventory: store}
	for _, board := range inv.Boards {
		gpu := &GPU{Board: board, driver: inv.Driver, machine: m}
		if gpu.store, err = core.OpenStore[state](m.Root(), board.Name()); err != nil {
			return nil, err
		}
		system.GPUs = append(system.GPUs, gpu)
	}
	return system, nil
}

// Chips returns a node's GPUs, if it has any.
func Chips(m *core.Machine) ([]core.Chip, error) {
	system, err := Open(m)
	if errors.Is(err, ErrDriverNotLoaded) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	chips := make([]core.Chip, len(system.GPUs))
	for i, gpu := range system.GPUs {
		chips[i] = gpu
	}
	return chips, nil
}
