package claims

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// This file makes the changes that recovery.Collector decides on. Each method skips a
// claim that someone is working on, since the collector comes back in its next round.

// Abandon marks the devices of a claim that is over for Reconcile to remove. The claim
// may have been allocated and prepared anew since the caller looked. So Abandon first
// calls confirmOver, with the claim locked and with its present records.
func (m *Manager) Abandon(ctx context.Context, claim journal.Claim, confirmOver func([]journal.Record) (bool, error)) error {
	return m.ifClaimIdle(claim.UID, func() error {
		records, err := m.journal.OfClaim(claim.UID)
		if err != nil || len(records) == 0 {
			return err
		}
		over, err := confirmOver(records)
		if err != nil || !over {
			return err
		}
		for i := range records {
			if err := m.beginRelease(ctx, &records[i]); err != nil {
				return err
			}
		}
		m.warnCollected(ctx, claim)
		return nil
	})
}

// EndHold lets Reconcile remove a device that is on hold. It does nothing if the hold
// has ended or begun anew since the record was read.
func (m *Manager) EndHold(ctx context.Context, listed journal.Record) error {
	return m.ifRecordIdle(listed, func(record journal.Record) error {
		if !record.HeldSince.Equal(listed.HeldSince) {
			return nil
		}
		wasReplaced := !awaitsReplacement(record)
		record.HeldSince = time.Time{}
		if err := m.journal.Put(record); err != nil {
			return err
		}
		if !wasReplaced {
			m.warnCollected(ctx, record.Claim)
		}
		return nil
	})
}

func (m *Manager) warnCollected(ctx context.Context, claim journal.Claim) {
	message := fmt.Sprintf("The claim has been over for %s and the kubelet never released it, so Kerf does.", m.gracePeriod)
	klog.FromContext(ctx).Info(message, "claim", claim.String())
	m.warn(claim, "ClaimCollected", message)
}

// FinishRelease removes a released device that Reconcile may never get to, because the
// device's card has been removed, is ignored, or does not answer. It leaves the work
// on a published card's hardware to Reconcile.
func (m *Manager) FinishRelease(ctx context.Context, listed journal.Record) error {
	bootID, err := m.host.BootID()
	if err != nil {
		return err
	}
	card, _, _ := m.catalog.Find(listed.Partition.DeviceName)
	if card.ID == listed.Partition.Card.ID && m.needsHardwareCleanup(listed, bootID) {
		return nil
	}
	return m.ifRecordIdle(listed, func(record journal.Record) error {
		if record.Phase != journal.Releasing || record.OnHold() {
			return nil
		}
		if err := m.beginRelease(ctx, &record); err != nil {
			return err
		}
		_, err := m.lockCardAndRemove(ctx, record)
		return err
	})
}

// TakeSuspectedClaims returns the claims that, since the last call, have shown signs of
// having lost their allocation, such as being in the way of another claim.
func (m *Manager) TakeSuspectedClaims() sets.Set[types.UID] { return m.suspectedClaims.take() }

type suspectedClaims struct {
	mu   sync.Mutex
	uids sets.Set[types.UID]
}

func (s *suspectedClaims) add(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uids == nil {
		s.uids = sets.New[types.UID]()
	}
	s.uids.Insert(uid)
}

func (s *suspectedClaims) take() sets.Set[types.UID] {
	s.mu.Lock()
	defer s.mu.Unlock()
	uids := s.uids
	s.uids = nil
	return uids
}
