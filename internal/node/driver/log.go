package driver

import (
	"context"
	"errors"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/inventory"
)

// problemLog logs a lasting problem once, not in every round.
type problemLog struct{ last sync.Map }

func (p *problemLog) report(ctx context.Context, what string, err error) {
	if err == nil {
		p.last.Delete(what)
	} else if previous, _ := p.last.Swap(what, err.Error()); previous != err.Error() && !errors.Is(ctx.Err(), context.Canceled) {
		klog.FromContext(ctx).Error(err, what)
	}
}

func logInventory(logger klog.Logger, found inventory.Inventory) {
	for _, card := range found.Cards {
		logger.Info("Serving", "chip", card.ChipNames(), "model", card.Chips[0].Model, "devices", len(card.Devices), "notes", card.Notes)
	}
	for _, problem := range found.Problems {
		logger.Error(nil, "Cannot serve a card", "problem", problem)
	}
}
