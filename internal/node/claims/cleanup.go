package claims

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

func (m *Manager) foundModesDir() string { return filepath.Join(m.options.Host.PluginDir, "modes") }

func (m *Manager) foundModePath(card device.Address) string {
	return filepath.Join(m.foundModesDir(), filepath.Base(card.ID))
}

// noteFoundMode keeps the mode that a card had before Kerf first switched it.
func (v *visit) noteFoundMode() error {
	path := v.m.foundModePath(v.address)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := durable.WriteFile(path, []byte(v.seen.Mode), 0o644); err != nil {
		return fmt.Errorf("note the card's mode: %w; check that the node's disk is writable and has room", err)
	}
	return nil
}

// SetMode switches a card that has nothing on it.
func (m *Manager) SetMode(ctx context.Context, card device.Address, mode device.Mode) error {
	v, err := m.visit(ctx, card, card.Name) // a card with modes is named after its one chip
	if err != nil {
		return err
	}
	defer v.leave()
	if v.seen.Mode != mode && len(v.records)+len(v.seen.Instances) > 0 {
		return fmt.Errorf("%s cannot go back to %s mode while it is in use; destroy its partitions and try again", card.Name, mode)
	}
	return v.ensureMode(ctx, mode)
}

// CheckIdle fails, naming them, while containers may have the devices of claims.
func (m *Manager) CheckIdle(ctx context.Context) error {
	if err := m.AdoptFromCDIFiles(ctx); err != nil {
		return err
	}
	records, err := m.journal.All()
	records = slices.DeleteFunc(records, func(r journal.Record) bool { return r.Phase != journal.Prepared && !r.OnHold() })
	if err != nil || len(records) == 0 {
		return err
	}
	var names []string
	for _, record := range records {
		names = append(names, fmt.Sprintf("%s (%s)", record.Claim, record.Partition.DeviceName))
	}
	return fmt.Errorf("these claims are prepared: %s; end their pods while Kerf runs, then try again", strings.Join(names, ", "))
}

// CheckReleased is CheckIdle for a node on which Kerf still runs. It also fails
// while Kerf has a Prepare or a release to finish.
func (m *Manager) CheckReleased(ctx context.Context) error {
	if err := m.CheckIdle(ctx); err != nil {
		return err
	}
	return m.checkJournalEmpty()
}

func (m *Manager) checkJournalEmpty() error {
	left, err := m.journal.All()
	if err != nil || len(left) == 0 {
		return err
	}
	return m.unfinished(left[0])
}

// CleanUp finishes the releases that are left on idle cards, and puts each back
// into the mode in which it was found.
func (m *Manager) CleanUp(ctx context.Context) error {
	records, err := m.journal.All()
	if err != nil {
		return err
	}
	for _, record := range slices.DeleteFunc(records, func(r journal.Record) bool { return r.Phase == journal.Prepared }) {
		if err := m.Unprepare(ctx, record.Claim.UID); err != nil {
			return err
		}
	}
	if err := m.checkJournalEmpty(); err != nil {
		return err
	}
	switched, err := durable.Names(m.foundModesDir())
	if err != nil || len(switched) == 0 {
		return err
	}
	listing, err := m.options.Backend.List(ctx)
	for _, broken := range listing.Broken {
		err = errors.Join(err, fmt.Errorf("cannot restore the mode of a card: %s", broken))
	}
	for _, card := range listing.Cards {
		if mode, readErr := os.ReadFile(m.foundModePath(card)); readErr == nil {
			err = errors.Join(err, m.SetMode(ctx, card, device.Mode(mode)))
		}
	}
	return err
}

func (m *Manager) unfinished(record journal.Record) error {
	card, name := record.Partition.ChipNames(), record.Partition.DeviceName
	if record.AwaitsHostRestore() {
		return fmt.Errorf("the node has rebooted, and its host may still make %s again; try again in %s",
			name, time.Until(record.HostRestoreDeadline).Truncate(time.Second)+time.Second)
	}
	return fmt.Errorf("%s may still have %s; try again once the card answers, or if it is gone for good, remove %s", card, name, m.options.Host.PluginDir)
}
