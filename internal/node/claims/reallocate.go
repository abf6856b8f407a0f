package claims

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// When the pod of a named claim is force-deleted, the claim is deallocated while
// the pod's containers still run. If the claim's next pod reaches the node before
// they have ended, the kubelet calls neither Unprepare nor Prepare: it starts the
// new pod with the CDI ids of the old allocation.
//
// So Kerf follows such claims. It puts the old devices on hold, which keeps new
// containers off them, prepares the new allocation unasked, and lets the old CDI
// ids lead to the new devices.

// NamedClaims returns the claims that FollowAllocation should be told about.
func (m *Manager) NamedClaims() ([]journal.Claim, error) {
	records, err := m.journal.All()
	var named []journal.Claim
	for _, record := range records {
		served := record.Phase == journal.Prepared || record.OnHold()
		if served && !lacksRequests(record) && !slices.Contains(named, record.Claim) {
			named = append(named, record.Claim)
		}
	}
	return named, err
}

// FollowAllocation brings a named claim's devices into line with its allocation.
// It reports whether it tried to prepare a new allocation. The claim that it is
// given may be out of date, so it asks the API server before it changes anything.
func (m *Manager) FollowAllocation(ctx context.Context, api resourceclient.ResourceClaimsGetter, seen *resourceapi.ResourceClaim) (prepared bool, err error) {
	// The kubelet's Unprepare may be waiting for the claim's lock.
	ctx, cancel := context.WithTimeout(ctx, m.options.PrepareTimeout/3)
	defer cancel()
	unlock, err := m.lockClaim(ctx, seen.UID)
	if err != nil {
		return false, err
	}
	defer unlock()
	records, err := m.journal.OfClaim(seen.UID)
	if err != nil {
		return false, err
	}
	served := slices.DeleteFunc(slices.Clone(records), func(r journal.Record) bool { return r.Phase != journal.Prepared })
	replaceable := slices.DeleteFunc(records, func(r journal.Record) bool { return !awaitsReplacement(r) })
	results := m.LocalResults(seen)
	switch {
	case len(served) > 0 && seen.Status.Allocation == nil && !slices.ContainsFunc(served, lacksRequests):
		return false, m.hold(ctx, api, served)
	case len(replaceable) > 0 && len(results) > 0:
		return true, m.replace(ctx, api, slices.Concat(replaceable, served))
	case len(unallocated(served, results)) > 0:
		m.suspects.Store(seen.UID, true)
	}
	return false, nil
}

// lacksRequests reports whether a device could not be replaced, as after an adoption.
func lacksRequests(record journal.Record) bool { return len(record.Requests) == 0 }

// awaitsReplacement reports whether the kubelet may ask for a device that is on hold.
func awaitsReplacement(record journal.Record) bool {
	return record.OnHold() && !lacksRequests(record)
}

// hold takes a deallocated claim's devices from new containers. The partitions
// stay until Unprepare comes, or the Collector ends the hold.
func (m *Manager) hold(ctx context.Context, api resourceclient.ResourceClaimsGetter, records []journal.Record) error {
	claim := records[0].Claim
	deallocated := func() (bool, error) {
		current, err := api.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		return err == nil && current.UID == claim.UID && current.Status.Allocation == nil, err
	}
	m.suspects.Store(claim.UID, true)
	if ok, err := deallocated(); !ok {
		return err
	}
	if err := m.specs.Purge(claim.UID); err != nil {
		return err
	}
	// If the claim has been allocated again by now, its new pod may be running on
	// the old devices. Those must stay as they are, and Reconcile restores the file.
	if ok, err := deallocated(); !ok {
		return err
	}
	for _, record := range records {
		record.Phase, record.WasPrepared, record.HeldSince = journal.Releasing, true, time.Now()
		if err := m.journal.Put(record); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("Holding the devices of a claim that was deallocated under its pod", "claim", claim.String())
	return nil
}

// EndHold lets Reconcile destroy a partition that was on hold.
func (m *Manager) EndHold(ctx context.Context, listed journal.Record) error {
	unlock, ok, err := m.locks.TryLock(claimLock(listed.Claim.UID))
	if !ok {
		return err
	}
	defer unlock()
	record, ok, err := m.journal.Reload(listed)
	if !ok || !record.HeldSince.Equal(listed.HeldSince) {
		return err
	}
	replaced := !awaitsReplacement(record)
	record.HeldSince = time.Time{}
	if err := m.journal.Put(record); err != nil {
		return err
	}
	if !replaced {
		m.warnCollected(ctx, record.Claim)
	}
	return nil
}

// replace prepares a claim's present allocation under the CDI names of the old.
func (m *Manager) replace(ctx context.Context, api resourceclient.ResourceClaimsGetter, old []journal.Record) error {
	claim := old[0].Claim
	current, err := api.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if err != nil || current.UID != claim.UID || len(m.LocalResults(current)) == 0 {
		return err
	}
	needs, err := m.plan(current)
	if err != nil {
		return err
	}
	// An attempt that was cut short may have prepared some of the new devices.
	old = slices.DeleteFunc(slices.Clone(old), func(record journal.Record) bool {
		return record.Phase == journal.Prepared && slices.ContainsFunc(old, func(replaced journal.Record) bool {
			return awaitsReplacement(replaced) && cdi.NamesDevice(record.CDIAliases, replaced.Partition.DeviceName)
		})
	})
	if !inheritNames(needs, old) {
		return fmt.Errorf("the claim was allocated anew while its force-deleted pod still ran, and the new devices cannot stand in for the old; " +
			"delete the claim's pods and let them end")
	}
	_, err = m.prepare(ctx, claim, needs)
	return err
}

// inheritNames gives each new device the CDI names of an old device of the same
// requests. It reports false if they do not pair up.
func inheritNames(needs []need, old []journal.Record) bool {
	if len(needs) != len(old) {
		return false
	}
	left := slices.Clone(old)
	// A device that the kubelet knows by its own name must keep that name.
	for _, keepsName := range []bool{true, false} {
		for i, n := range needs {
			if n.aliases != nil {
				continue
			}
			j := slices.IndexFunc(left, func(r journal.Record) bool {
				if keepsName {
					return cdi.NamesDevice(cdiNames(r), n.offer.DeviceName)
				}
				return slices.Equal(r.Requests, n.baseRequests())
			})
			if j >= 0 && slices.Equal(left[j].Requests, n.baseRequests()) {
				needs[i].aliases = cdiNames(left[j])
				left = slices.Delete(left, j, j+1)
			} else if j >= 0 {
				return false
			}
		}
	}
	return len(left) == 0
}

func cdiNames(record journal.Record) []string {
	names := handover(record, device.Edits{}).Names()
	slices.Sort(names)
	return slices.Compact(names)
}

// markReplaced notes that the kubelet will not ask for the devices that stay on
// hold, now that the claim has others.
func (m *Manager) markReplaced(earlier []journal.Record, needs []need) error {
	for _, record := range earlier {
		if awaitsReplacement(record) && !slices.ContainsFunc(needs, func(n need) bool { return n.describes(record) }) {
			record.Requests = nil
			if err := m.journal.Put(record); err != nil {
				return err
			}
		}
	}
	return nil
}
