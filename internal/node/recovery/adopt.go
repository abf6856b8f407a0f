package recovery

import (
	"context"
	"errors"
	"slices"

	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/cdi"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
	"github.com/kerf-dra/kerf/internal/node/kubelet"
)

// AdoptRunning rebuilds missing records from the CDI ids that the kubelet lists for
// its pods. It adopts a device only if the claim in the API server has it too.
func AdoptRunning(ctx context.Context, manager Manager, api resourceclient.ResourceClaimsGetter, usage kubelet.Usage) error {
	records, err := manager.Records()
	if err != nil {
		return err
	}
	var errs []error
	for _, inUse := range usage.Claims {
		ref, ours := manager.ParseCDIID(inUse.CDIID)
		if ours && !hasRecord(records, ref) {
			ref.Claim = inUse.Claim
			errs = append(errs, adoptIfAllocated(ctx, manager, api, ref))
		}
	}
	return errors.Join(errs...)
}

// hasRecord reports whether the device has a record, or has been replaced by a
// device that has one.
func hasRecord(records []journal.Record, ref cdi.DeviceRef) bool {
	name := ref.AllocatedName()
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		return r.Claim.UID == ref.UID && (r.Partition.AllocatedName() == name || cdi.NamesDevice(r.CDIAliases, name))
	})
}

func adoptIfAllocated(ctx context.Context, manager Manager, api resourceclient.ResourceClaimsGetter, ref cdi.DeviceRef) error {
	claim, err := getClaim(ctx, api, ref.Claim, ref.UID)
	if claim == nil {
		return err
	}
	held := device.Partition{PartitionSpec: device.PartitionSpec{DeviceName: ref.Device}, Share: ref.Share}
	allocated, adminOnly := false, true
	for _, result := range manager.LocalResults(claim) {
		if held.AllocatedBy(result) {
			allocated = true
			adminOnly = adminOnly && ptr.Deref(result.AdminAccess, false)
		}
	}
	if !allocated {
		return nil
	}
	ref.Admin = adminOnly
	if ref, err = manager.CompleteRef(ref, claim); err != nil {
		return err
	}
	return manager.Adopt(ctx, ref)
}
