package claims

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Blockage is a switch of mode that failed.
type Blockage struct {
	Mode  device.Mode
	Cause error
}

// blockages are by card. They need not last: a failed switch makes them anew.
type blockages struct{ byCard sync.Map }

func (b *blockages) get(card string) *Blockage {
	value, _ := b.byCard.Load(card)
	blockage, _ := value.(*Blockage)
	return blockage
}

// ensureMode puts a card that has modes into this one, with no switch pending.
func (v *visit) ensureMode(ctx context.Context, mode device.Mode) error {
	settled := func() bool { return v.seen.Mode == device.NoMode || v.seen.Mode == mode && !v.seen.SwitchPending }
	if !settled() {
		if err := v.noteFoundMode(); err != nil {
			return err
		}
		err := v.m.options.Backend.SetMode(ctx, v.address, mode)
		if readErr := v.observe(ctx); readErr != nil {
			return cmp.Or(err, readErr)
		}
		if !settled() {
			err = cmp.Or(err, unheeded("switched the mode"))
			v.m.blockages.byCard.Store(v.address.ID, &Blockage{Mode: mode, Cause: err})
			return err
		}
		klog.FromContext(ctx).Info("Switched the mode", "chip", v.chips, "mode", mode)
	}
	if blockage := v.m.blockages.get(v.address.ID); blockage != nil && blockage.Mode == mode {
		v.m.blockages.byCard.Delete(v.address.ID)
		v.m.retries.Reset(v.modeRetry())
	}
	return nil
}

// modeRetry is the key of the back-off of the card's switches.
func (v *visit) modeRetry() string { return "mode/" + v.address.ID }

// tendMode puts an idle card into its pinned mode, or tries a blocked switch
// again, since nothing else tells when it would work.
func (v *visit) tendMode(ctx context.Context, card device.Card) {
	// Admin access only looks at a card, and does not keep it in its mode.
	inUse := len(v.seen.Instances) > 0 || slices.ContainsFunc(v.records, func(r journal.Record) bool { return !r.Admin })
	mode := v.seen.Mode
	if !inUse && !v.m.retries.IsInBackOffSinceUpdate(v.modeRetry(), time.Now()) {
		if blockage := v.m.blockages.get(card.ID); blockage != nil {
			mode = blockage.Mode
		}
		mode = cmp.Or(card.PinnedMode, mode)
	}
	if err := v.ensureMode(ctx, mode); err != nil {
		v.m.retries.Next(v.modeRetry(), time.Now())
		klog.FromContext(ctx).V(2).Info("Cannot switch the mode yet", "chip", v.chips, "err", err)
	}
}
