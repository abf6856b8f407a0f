package claims

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// TakeSuspectedClaims returns and forgets the claims that may have lost their allocation.
func (m *Manager) TakeSuspectedClaims() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for uid := range m.suspects.Range {
		m.suspects.Delete(uid)
		uids.Insert(uid.(types.UID))
	}
	return uids
}

// unallocated returns the records' devices that are not among the results.
func unallocated(records []journal.Record, results []resourceapi.DeviceRequestAllocationResult) (devices []string) {
	for _, record := range records {
		name := record.Partition.DeviceName
		if !slices.ContainsFunc(results, func(result resourceapi.DeviceRequestAllocationResult) bool { return result.Device == name }) {
			devices = append(devices, name)
		}
	}
	return devices
}

// Abandon marks a claim's devices for Reconcile to remove.
func (m *Manager) Abandon(ctx context.Context, claim journal.Claim, confirmOver func([]journal.Record) (bool, error)) error {
	unlock, ok, err := m.locks.TryLock(claimLock(claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	// The claim may have been allocated and prepared anew since it was asked about.
	records, err := m.journal.OfClaim(claim.UID)
	if err != nil || len(records) == 0 {
		return err
	}
	if over, err := confirmOver(records); !over {
		return err
	}
	for i := range records {
		if err := m.withdraw(ctx, &records[i]); err != nil {
			return err
		}
	}
	m.warnCollected(ctx, claim)
	return nil
}

func (m *Manager) warnCollected(ctx context.Context, claim journal.Claim) {
	message := fmt.Sprintf("The claim has been over for %s and the kubelet never released it, so Kerf does.", m.options.GracePeriod)
	klog.FromContext(ctx).Info(message, "claim", claim.String())
	m.options.Warn(claim, "ClaimCollected", message)
}

// FinishRelease ends a release that Reconcile may never see, since its card has
// been removed or is left alone.
func (m *Manager) FinishRelease(ctx context.Context, listed journal.Record) error {
	boot, err := m.options.Host.BootID()
	card, _, _ := m.options.Catalog.Find(listed.Partition.DeviceName)
	if err != nil || m.mayHaveChanged(listed, boot) && card.ID == listed.Partition.Card.ID {
		return err
	}
	unlock, ok, err := m.locks.TryLock(claimLock(listed.Claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	record, ok, err := m.journal.Reload(listed)
	if !ok || record.Phase != journal.Releasing || record.OnHold() {
		return err
	}
	if err := m.specs.Delete(record.Claim.UID, record.Partition); err != nil {
		return err
	}
	if !m.mayHaveChanged(record, boot) {
		return m.journal.Delete(record)
	}
	v, err := m.visit(ctx, record.Partition.Card, record.Partition.ChipNames())
	if err != nil {
		return err
	}
	defer v.leave()
	return v.remove(ctx, record)
}
