package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// SetMode puts a card into a mode. It refuses to switch a card that is in use.
func (m *Manager) SetMode(ctx context.Context, card device.Address, mode device.Mode) error {
	txn, err := m.lockCard(ctx, card, card.Name) // a card with modes is named after its one chip
	if err != nil {
		return err
	}
	defer txn.unlock()
	inUse := len(txn.records) > 0 || len(txn.observed.Instances) > 0
	if inUse && txn.observed.Mode != mode {
		return fmt.Errorf("%s cannot go back to %s mode while it is in use; destroy its partitions and try again", card.Name, mode)
	}
	return txn.ensureMode(ctx, mode)
}

// ensureMode leaves the card in the mode, with no switch pending.
func (t *cardTxn) ensureMode(ctx context.Context, mode device.Mode) error {
	if t.needsSwitch(mode) {
		if err := t.switchMode(ctx, mode); err != nil {
			return err
		}
	}
	if blockage := t.m.blockages.get(t.address); blockage != nil && blockage.Mode == mode {
		t.m.blockages.set(t.address, nil)
		t.m.backoff.Reset(t.modeBackoffKey())
	}
	return nil
}

func (t *cardTxn) needsSwitch(mode device.Mode) bool {
	hasModes := t.observed.Mode != device.NoMode
	return hasModes && (t.observed.Mode != mode || t.observed.SwitchPending)
}

// switchMode switches the card and reads it back. A failure is remembered as a Blockage.
func (t *cardTxn) switchMode(ctx context.Context, mode device.Mode) error {
	if err := t.saveOriginalMode(); err != nil {
		return err
	}
	switchErr := t.m.backend.SetMode(ctx, t.address, mode)
	if err := t.observe(ctx); err != nil {
		return cmp.Or(switchErr, err)
	}
	if t.needsSwitch(mode) {
		cause := cmp.Or(switchErr, errNotApplied("switched the mode"))
		t.m.blockages.set(t.address, &Blockage{Mode: mode, Cause: cause})
		return cause
	}
	klog.FromContext(ctx).Info("Switched the mode", "chip", t.chipNames, "mode", mode)
	return nil
}

// reconcileMode puts an idle card into its pinned mode. Without one, it repeats a
// blocked switch, which is the only way to learn that the blockage is over. On any
// card it cancels a pending switch.
func (t *cardTxn) reconcileMode(ctx context.Context, card device.Card) {
	// Admin access only looks at a card, so it does not keep the card in its mode.
	inUse := len(t.observed.Instances) > 0 ||
		slices.ContainsFunc(t.records, func(r journal.Record) bool { return r.Kind() != journal.AdminAccess })
	mode := t.observed.Mode
	if !inUse && !t.m.backoff.IsInBackOffSinceUpdate(t.modeBackoffKey(), time.Now()) {
		if blockage := t.m.blockages.get(t.address); blockage != nil {
			mode = blockage.Mode
		}
		mode = cmp.Or(card.PinnedMode, mode)
	}
	if err := t.ensureMode(ctx, mode); err != nil {
		t.m.backoff.Next(t.modeBackoffKey(), time.Now())
		klog.FromContext(ctx).V(2).Info("Cannot switch the mode yet", "chip", t.chipNames, "err", err)
	}
}

func (t *cardTxn) modeBackoffKey() string { return "mode/" + t.address.ID }

// saveOriginalMode stores the mode that a card has before Kerf first switches it, so
// that CleanUp can switch the card back.
func (t *cardTxn) saveOriginalMode() error {
	path := t.m.originalModePath(t.address)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := durable.WriteFile(path, []byte(t.observed.Mode), 0o644); err != nil {
		return fmt.Errorf("note the card's mode: %w; check that the node's disk is writable and has room", err)
	}
	return nil
}

func (m *Manager) originalModesDir() string { return filepath.Join(m.host.PluginDir, "modes") }

func (m *Manager) originalModePath(card device.Address) string {
	return filepath.Join(m.originalModesDir(), filepath.Base(card.ID))
}

// Blockage is a switch of mode that has failed.
type Blockage struct {
	Mode  device.Mode
	Cause error
}

// blockages has each card's Blockage. It is not stored: after a restart, the next
// switch that fails brings the blockage back.
type blockages struct {
	mu       sync.Mutex
	byCardID map[string]*Blockage
}

func (b *blockages) get(card device.Address) *Blockage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byCardID[card.ID]
}

func (b *blockages) set(card device.Address, blockage *Blockage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byCardID == nil {
		b.byCardID = map[string]*Blockage{}
	}
	b.byCardID[card.ID] = blockage
}
