package status

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

// MaxMessage is the most bytes in a message about one device. It keeps a claim or a
// pod with many devices within the size limit of an object.
const MaxMessage = 1024

// write updates a claim in the API server. A claim that is gone needs no status.
func (r *Reporter) write(ctx context.Context, key journal.Claim, status claimStatus, preparedAt time.Time) error {
	if key.Name == "" { // adopted from files that give only the UID
		return nil
	}
	client := r.options.Client.ResourceV1().ResourceClaims(key.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := client.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.UID != key.UID || claim.Status.Allocation == nil {
			return nil
		}
		before := claim.Status.DeepCopy()
		if err := r.apply(status, &claim.Status, preparedAt); err != nil {
			return err
		}
		if equality.Semantic.DeepEqual(before, &claim.Status) {
			return nil
		}
		if _, err := client.UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
			return err
		}
		r.warnPods(claim, before)
		return nil
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// apply sets the entries of this pool's devices, and leaves all others as they are.
func (r *Reporter) apply(desired claimStatus, target *resourceapi.ResourceClaimStatus, preparedAt time.Time) error {
	for _, result := range target.Allocation.Devices.Results {
		status, found := desired.of(result)
		if !found || result.Driver != r.options.Driver || result.Pool != r.options.NodeName {
			continue
		}
		if err := status.applyTo(entryFor(target, result), preparedAt); err != nil {
			return err
		}
	}
	return nil
}

// entryFor returns the status entry of an allocated device or share, and adds it if it is missing.
func entryFor(claim *resourceapi.ResourceClaimStatus, result resourceapi.DeviceRequestAllocationResult) *resourceapi.AllocatedDeviceStatus {
	shareID := (*string)(result.ShareID)
	for i, entry := range claim.Devices {
		if entry.Driver == result.Driver && entry.Pool == result.Pool && entry.Device == result.Device && ptr.Equal(entry.ShareID, shareID) {
			return &claim.Devices[i]
		}
	}
	claim.Devices = append(claim.Devices, resourceapi.AllocatedDeviceStatus{
		Driver: result.Driver, Pool: result.Pool, Device: result.Device, ShareID: shareID,
	})
	return &claim.Devices[len(claim.Devices)-1]
}

func (s deviceStatus) applyTo(entry *resourceapi.AllocatedDeviceStatus, preparedAt time.Time) error {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: s.reason}
	if s.message != "" {
		ready.Status, ready.Message = metav1.ConditionFalse, device.Truncate(s.message, MaxMessage)
	}
	// The first status may have waited for a burst to end, and usage is accounted from the time that it gives.
	if len(entry.Conditions) == 0 {
		ready.LastTransitionTime = metav1.NewTime(preparedAt)
	}
	meta.SetStatusCondition(&entry.Conditions, ready)
	if !s.exists() {
		entry.Data = nil
	}
	if s.identity == nil || hasIdentity(entry, s.identity) {
		return nil
	}
	data, err := json.Marshal(s.identity)
	entry.Data = &runtime.RawExtension{Raw: data}
	return err
}

// hasIdentity compares decoded values, since the API server may reorder the stored keys.
func hasIdentity(entry *resourceapi.AllocatedDeviceStatus, identity *v1alpha1.Identity) bool {
	if entry.Data == nil {
		return false
	}
	var stored v1alpha1.Identity
	err := json.Unmarshal(entry.Data.Raw, &stored)
	return err == nil && reflect.DeepEqual(&stored, identity)
}

// warnPods records an event on a claim's pods for each device that has ceased to be
// ready. A pod that asks by extended resource has no other sign of that: the kubelet
// puts the health of devices only in the status of pods that name claims.
func (r *Reporter) warnPods(claim *resourceapi.ResourceClaim, before *resourceapi.ResourceClaimStatus) {
	for _, entry := range claim.Status.Devices {
		ready := meta.FindStatusCondition(entry.Conditions, v1alpha1.ConditionReady)
		// The kubelet reports a failed Prepare itself.
		if ready == nil || ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonPrepareFailed {
			continue
		}
		unchanged := func(old resourceapi.AllocatedDeviceStatus) bool { return equality.Semantic.DeepEqual(old, entry) }
		if slices.ContainsFunc(before.Devices, unchanged) {
			continue
		}
		for _, consumer := range claim.Status.ReservedFor {
			if consumer.Resource == "pods" {
				pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: claim.Namespace, Name: consumer.Name, UID: consumer.UID}
				r.options.Events.Eventf(pod, corev1.EventTypeWarning, "Device"+ready.Reason, "Device %s: %s", entry.Device, ready.Message)
			}
		}
	}
}
