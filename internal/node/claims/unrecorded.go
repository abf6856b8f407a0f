package claims

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// Between the loss of a record and its adoption, a device is known only from its CDI file.
// Kerf leaves an exclusive partition alone meanwhile. But a share would lose its daemon to
// the next sync of limits, and its partition to the release of a sibling. Adoption needs the
// claim's lock, which the holder of a card's lock cannot wait for. So each cardTxn reads such
// devices from the files, and treats them as if the journal had them.

// addUnrecordedLimits adds to t.records, but not to the journal, the card's devices that need limits
// and are not among all the records. Prepare adds such a record under the card's lock, and a release
// deletes it under that lock, so neither can look like a loss.
func (t *cardTxn) addUnrecordedLimits(ctx context.Context, all []journal.Record) error {
	uids, err := t.m.claimsThatMayLackRecords(all)
	if err != nil {
		return err
	}
	for _, uid := range uids {
		refs, err := t.m.cdiFiles.DeviceRefs(uid)
		if err != nil {
			return err
		}
		for _, ref := range refs {
			card, dev, _ := t.m.catalog.Find(ref.Device)
			if needsLimits := len(ref.Peers) > 0; !needsLimits || card.Address != t.address {
				continue
			}
			record := t.m.rebuildRecord(ctx, ref, wantedDevice{AllocatableDevice: dev, card: card})
			record.BootID = t.bootID
			if t.indexOf(record) < 0 {
				t.remember(record)
			}
		}
	}
	return nil
}

// claimsThatMayLackRecords returns the claims whose CDI files are worth reading. Only damage
// takes some of a claim's records and leaves others, so a healthy node reads no file.
func (m *Manager) claimsThatMayLackRecords(all []journal.Record) ([]types.UID, error) {
	uids, err := m.cdiFiles.Claims()
	if m.journal.WasDamaged() {
		return uids, err
	}
	recorded := sets.New[types.UID]()
	for _, record := range all {
		recorded.Insert(record.Claim.UID)
	}
	return slices.DeleteFunc(uids, recorded.Has), err
}
