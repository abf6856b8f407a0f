// Package ascend simulates Huawei Ascend NPUs: the rules of vNPUs, and the
// files that the driver shows. Where hardware would refuse something, the
// error wraps the Error that DCMI would return.
package ascend

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/kerf-dra/kerf/test/sim/core"
)

const (
	inventoryStore = "ascend"
	// maxChips bounds the physical ids.
	maxChips = 64
)

// System is the Ascend half of a node.
type System struct {
	Host Host
	// NPUs are in the order of their physical ids.
	NPUs []*NPU
}

// inventory is what a library learns of a node when it starts.
type inventory struct {
	Host   Host
	Boards []Board
}

// Install puts NPUs and their driver on a new node.
func Install(m *core.Machine, groups []core.Group, built fs.FS) error {
	library, err := fs.ReadFile(built, Library)
	if err != nil {
		return err
	}
	root, err := filepath.EvalSymlinks(m.Root())
	if err != nil {
		return err
	}
	inv := inventory{Host: Host{Root: root}}
	next := 0
	for _, group := range groups {
		r, err := parseRun(group, next, &inv.Host)
		if err != nil {
			return fmt.Errorf("model %s: %w", group.Source, err)
		}
		perCard := len(r.model.MemoryMiB)
		cards := (group.Count-1)/perCard + 1
		if cards > (maxChips-r.first)/perCard {
			return fmt.Errorf("a node can have at most %d NPUs, with physical ids below that", maxChips)
		}
		for i := range cards * perCard {
			inv.Boards = append(inv.Boards, Board{Model: r.model, Device: i % perCard, Physical: r.first + i, SMP: r.smp, IsVNPU: r.isVNPU})
		}
		next = r.first + cards*perCard
	}
	if inv.Host.OldDriver && inv.Host.IndependentDies {
		return errors.New("an old driver has no die policy: leave out driver=old or policy=independent")
	}
	plugIn(inv.Boards)
	for _, b := range inv.Boards {
		if err := core.CreateStore(m.Root(), b.Name(), state{}); err != nil {
			return err
		}
	}
	if err := core.CreateStore(m.Root(), inventoryStore, inv); err != nil {
		return err
	}
	return layOut(m.Tree(), inv, library)
}

// Open attaches to a node's NPUs, of which there may be none.
func Open(m *core.Machine) (*System, error) {
	store, err := core.OpenStore[inventory](m.Root(), inventoryStore)
	if errors.Is(err, fs.ErrNotExist) {
		return &System{}, nil
	}
	if err != nil {
		return nil, err
	}
	inv, err := store.Load()
	if err != nil {
		return nil, err
	}
	system := &System{Host: inv.Host}
	for _, board := range inv.Boards {
		npu := &NPU{Board: board, system: system, machine: m}
		if inv.Host.NoDMIDecode && (board.Model.Family == Family310 || board.Model.Family == Family310P) {
			npu.Card = board.PCI.Bus << 8
		}
		if npu.store, err = core.OpenStore[state](m.Root(), board.Name()); err != nil {
			return nil, err
		}
		system.NPUs = append(system.NPUs, npu)
	}
	return system, nil
}

// RemoveDMIDecode sets Host.NoDMIDecode for those who open the node afterwards.
func RemoveDMIDecode(m *core.Machine) error {
	store, err := core.OpenStore[inventory](m.Root(), inventoryStore)
	if err != nil {
		return err
	}
	return store.Update(func(inv *inventory) error {
		inv.Host.NoDMIDecode = true
		return nil
	})
}

// Card returns the chips of a card, by device id.
func (s *System) Card(id int) []*NPU {
	var chips []*NPU
	for _, npu := range s.NPUs {
		if npu.Card == id {
			chips = append(chips, npu)
		}
	}
	return chips
}

// Chips returns a node's NPUs, if it has any.
func Chips(m *core.Machine) ([]core.Chip, error) {
	system, err := Open(m)
	if err != nil {
		return nil, err
	}
	chips := make([]core.Chip, len(system.NPUs))
	for i, npu := range system.NPUs {
		chips[i] = npu
	}
	return chips, nil
}
