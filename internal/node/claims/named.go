package claims

import (
	"context"
	"errors"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// A named claim is one that pods refer to by name, so it outlives them. When its pod is
// force-deleted, the claim is deallocated while the pod's containers still run. If the
// claim's next pod reaches the node before they have ended, the kubelet calls neither
// Unprepare nor Prepare. It starts the new pod with the CDI ids of the old allocation.
//
// So Kerf follows the allocation of each named claim:
//
//  1. When the claim is deallocated, Kerf puts the old devices on hold. They keep
//     serving the old containers, but no new container can get them.
//  2. When the claim is allocated again, Kerf prepares the new devices unasked, and
//     makes the old CDI ids lead to them.

// NamedClaims returns the claims that FollowAllocation should be told about.
func (m *Manager) NamedClaims() ([]journal.Claim, error) {
	records, err := m.journal.All()
	var named []journal.Claim
	for _, record := range records {
		if record.MayBeInUse() && isReplaceable(record) && !slices.Contains(named, record.Claim) {
			named = append(named, record.Claim)
		}
	}
	return named, err
}

// isReplaceable reports whether the record has the requests by which a new device is
// paired with it. It has none if the claim is not named, or the device was adopted from
// another driver's file or has been replaced already.
func isReplaceable(record journal.Record) bool { return len(record.Requests) > 0 }

// awaitsReplacement reports whether the kubelet may still ask for a device that is on hold.
func awaitsReplacement(record journal.Record) bool { return record.OnHold() && isReplaceable(record) }

// FollowAllocation brings a named claim's devices into line with its allocation. It
// reports whether it tried to prepare a new allocation. The claim that it is given may
// be out of date, so it asks the API server before it changes anything.
func (m *Manager) FollowAllocation(
	ctx context.Context, api resourceclient.ResourceClaimsGetter, claim *resourceapi.ResourceClaim,
) (triedToPrepare bool, err error) {
	// The time is short because the kubelet's Unprepare may be waiting for the claim's lock.
	ctx, cancel := context.WithTimeout(ctx, m.prepareTimeout/3)
	defer cancel()
	unlock, err := m.lockClaim(ctx, claim.UID)
	if err != nil {
		return false, err
	}
	defer unlock()
	// A hold removes the CDI file, which may be the last trace of a device.
	records, err := m.loadOrAdoptRecords(ctx, claim.UID)
	if err != nil {
		return false, err
	}

	prepared, held := filter(records, isPrepared), filter(records, awaitsReplacement)
	allReplaceable := len(prepared) > 0 && len(filter(prepared, isReplaceable)) == len(prepared)
	allocated := m.LocalResults(claim)
	switch {
	case claim.Status.Allocation == nil && allReplaceable:
		return false, m.putOnHold(ctx, api, prepared)
	case len(held) > 0 && len(allocated) > 0:
		return true, m.replaceDevices(ctx, api, held, prepared)
	case slices.ContainsFunc(prepared, func(r journal.Record) bool { return !slices.ContainsFunc(allocated, r.Partition.AllocatedBy) }):
		m.suspectedClaims.add(claim.UID)
	}
	return false, nil
}

// putOnHold takes a deallocated claim's devices away from new containers. The
// partitions stay until Unprepare comes, or garbage collection ends the hold.
func (m *Manager) putOnHold(ctx context.Context, api resourceclient.ResourceClaimsGetter, records []journal.Record) error {
	claim := records[0].Claim
	isDeallocated := func() (bool, error) {
		current, err := api.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		return err == nil && current.UID == claim.UID && current.Status.Allocation == nil, err
	}
	m.suspectedClaims.add(claim.UID)
	if deallocated, err := isDeallocated(); !deallocated {
		return err
	}
	if err := m.cdiFiles.Remove(claim.UID); err != nil {
		return err
	}
	// If the claim was allocated again before the file was removed, its new pod may be
	// running on the old devices. Those then stay prepared, and Reconcile restores the file.
	if deallocated, err := isDeallocated(); !deallocated {
		return err
	}
	for _, record := range records {
		record.Phase = journal.Releasing
		record.WasPrepared = true
		record.HeldSince = time.Now()
		if err := m.journal.Put(record); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("Holding the devices of a claim that was deallocated under its pod", "claim", claim.String())
	return nil
}

// replaceDevices prepares a claim's present allocation under the CDI names of its old devices.
func (m *Manager) replaceDevices(ctx context.Context, api resourceclient.ResourceClaimsGetter, held, prepared []journal.Record) error {
	claim := held[0].Claim
	current, err := api.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if err != nil || current.UID != claim.UID || len(m.LocalResults(current)) == 0 {
		return err
	}
	wanted, err := m.readAllocation(current)
	if err != nil {
		return err
	}
	// An attempt that was cut short may have prepared some of the new devices. Those have
	// a held device's name among their aliases, and do not count as old.
	isOld := func(record journal.Record) bool {
		return !slices.ContainsFunc(held, func(h journal.Record) bool {
			return cdi.NamesDevice(record.CDIAliases, h.Partition.AllocatedName())
		})
	}
	paired := inheritCDINames(wanted, slices.Concat(held, filter(prepared, isOld)))
	if !paired {
		return errors.New("the claim was allocated anew while its force-deleted pod still ran, " +
			"and the new devices cannot stand in for the old; delete the claim's pods and let them end")
	}
	_, err = m.prepareLocked(ctx, claim, wanted)
	return err
}

// inheritCDINames gives each wanted device the CDI names of an old device that served
// the same requests. It reports false if the devices do not pair up.
func inheritCDINames(wanted []wantedDevice, old []journal.Record) bool {
	if len(wanted) != len(old) {
		return false
	}
	unpaired := slices.Clone(old)
	pair := func(want *wantedDevice, i int) {
		want.cdiAliases = cdiNames(unpaired[i])
		unpaired = slices.Delete(unpaired, i, i+1)
	}
	// If the kubelet knows a new device's own name already, that name decides the pairing.
	for w, want := range wanted {
		i := slices.IndexFunc(unpaired, func(r journal.Record) bool { return cdi.NamesDevice(cdiNames(r), want.allocatedName()) })
		if i < 0 {
			continue
		}
		if !slices.Equal(unpaired[i].Requests, want.baseRequests()) {
			return false
		}
		pair(&wanted[w], i)
	}
	// The other devices pair up by their requests.
	for w, want := range wanted {
		i := slices.IndexFunc(unpaired, func(r journal.Record) bool { return slices.Equal(r.Requests, want.baseRequests()) })
		if want.cdiAliases == nil && i >= 0 {
			pair(&wanted[w], i)
		}
	}
	return len(unpaired) == 0
}

// cdiNames returns all the names by which the kubelet may ask for a record's device.
func cdiNames(record journal.Record) []string {
	return sets.List(sets.New(cdiDevice(record, device.Edits{}).Names()...))
}

// markReplaced notes that the kubelet will no longer ask for the devices that stay on
// hold, now that the claim has others.
func (m *Manager) markReplaced(earlier []journal.Record, wanted []wantedDevice) error {
	for _, record := range earlier {
		if awaitsReplacement(record) && !isWanted(record, wanted) {
			record.Requests = nil
			if err := m.journal.Put(record); err != nil {
				return err
			}
		}
	}
	return nil
}
