package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/node/claims/journal"
)

const (
	statusWriters = 4
	// A burst of Prepares has the hardware first: statuses wait until none has
	// ended for statusLag, or for maxStatusLag in all.
	statusLag, maxStatusLag = 300 * time.Millisecond, 3 * time.Second
	// maxMessage keeps a claim with many devices within the size of an object.
	maxMessage = 1024

	misallocated = "the claim was allocated anew while its force-deleted pod still ran, and the kubelet gave the new pod the old device; " +
		"that device is withheld from others, and deleting the pod puts it right"
)

// deviceStatus is what a claim's status should say of one device.
type deviceStatus struct {
	record   journal.Record
	identity *v1alpha1.Identity
	// problem is empty for a device that is ready.
	reason, problem string
}

// exists reports whether the device is there, healthy or not.
func (s deviceStatus) exists() bool {
	return s.reason == v1alpha1.ReasonPrepared || s.reason == v1alpha1.ReasonUnhealthy
}

// claimStatus is by device name. The entry under "" stands for all.
type claimStatus map[string]deviceStatus

// reporter writes the status of claims, off the path of Prepare. The leader
// reports what the journal holds, and each process its own failures.
type reporter struct {
	*Driver
	wake chan struct{}
	log  problemLog

	mu      sync.Mutex
	failed  map[journal.Claim]string
	written map[journal.Claim]claimStatus
}

func newReporter(d *Driver) *reporter {
	return &reporter{Driver: d, wake: make(chan struct{}, 1), failed: map[journal.Claim]string{}, written: map[journal.Claim]claimStatus{}}
}

// prepared takes note of the outcome of a Prepare.
func (r *reporter) prepared(claim *resourceapi.ResourceClaim, err error) {
	key := journal.Claim{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name}
	r.mu.Lock()
	// A claim that was allocated anew has lost its status.
	delete(r.written, key)
	delete(r.failed, key)
	if err != nil {
		r.failed[key] = err.Error()
		r.Events.Event(claimReference(key), corev1.EventTypeWarning, v1alpha1.ReasonPrepareFailed, err.Error())
	}
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *reporter) reported() map[journal.Claim]claimStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.written)
}

func (r *reporter) run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
			r.awaitLull()
		case <-time.After(r.Interval):
		case <-ctx.Done():
			return
		}
		within(ctx, roundTimeout, func(ctx context.Context) { r.log.report(ctx, "Cannot report the status of claims", r.round(ctx)) })
	}
}

func (r *reporter) awaitLull() {
	for began := time.Now(); time.Since(began) < maxStatusLag; {
		select {
		case <-r.wake:
		case <-time.After(statusLag):
			return
		}
	}
}

func (r *reporter) round(ctx context.Context) error {
	wanted, err := r.wanted()
	if err != nil {
		return err
	}
	r.mu.Lock()
	for claim, problem := range r.failed {
		wanted[claim] = claimStatus{"": {reason: v1alpha1.ReasonPrepareFailed, problem: problem}}
	}
	maps.DeleteFunc(r.written, func(claim journal.Claim, _ claimStatus) bool { return wanted[claim] == nil })
	written := maps.Clone(r.written)
	r.mu.Unlock()

	var group errgroup.Group
	group.SetLimit(statusWriters)
	for claim, status := range wanted {
		group.Go(func() error {
			identifyErr := r.identify(ctx, status, written[claim])
			if reflect.DeepEqual(status, written[claim]) {
				return identifyErr
			}
			if err := r.write(ctx, claim, status); err != nil {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.written[claim] = status
			if r.failed[claim] == status[""].problem {
				delete(r.failed, claim)
			}
			return identifyErr
		})
	}
	return group.Wait()
}

func (r *reporter) wanted() (map[journal.Claim]claimStatus, error) {
	wanted := map[journal.Claim]claimStatus{}
	if !r.leading.Load() {
		return wanted, nil
	}
	records, err := r.claims.Prepared()
	found, _ := r.board.read()
	for _, record := range records {
		status := deviceStatus{record: record, reason: v1alpha1.ReasonPrepared}
		if err := found.conditions[record.Partition.Card.ID].Broken[record.Partition.DeviceName]; err != nil {
			status.reason, status.problem = v1alpha1.ReasonLost, err.Error()
		}
		if sickness := found.sickness(record.Partition.Card.ID, record.Partition.PartitionSpec); sickness != "" {
			status.reason, status.problem = v1alpha1.ReasonUnhealthy, sickness
		}
		if wanted[record.Claim] == nil {
			wanted[record.Claim] = claimStatus{}
		}
		if found.misallocated(record) {
			wanted[record.Claim][""] = deviceStatus{reason: v1alpha1.ReasonMisallocated, problem: misallocated}
		}
		wanted[record.Claim][record.Partition.DeviceName] = status
	}
	return wanted, err
}

// identify asks the hardware about each ready device that is new or was remade.
func (r *reporter) identify(ctx context.Context, status, previous claimStatus) (failure error) {
	for name, s := range status {
		if before := previous[name]; s.exists() && reflect.DeepEqual(before.record, s.record) {
			s.identity = before.identity
		}
		if s.exists() && s.identity == nil && r.board.condition(s.record.Partition.Card.ID).err() == nil {
			identity, err := r.Backend.Identify(ctx, s.record.Partition)
			if failure = cmp.Or(failure, err); err == nil {
				identity.APIVersion, identity.Kind = v1alpha1.APIVersion, v1alpha1.IdentityKind
				s.identity = &identity
			}
		}
		status[name] = s
	}
	return failure
}

// write updates this pool's entries and leaves all others as they are.
func (r *reporter) write(ctx context.Context, key journal.Claim, status claimStatus) error {
	if key.Name == "" {
		return nil
	}
	client := r.Client.ResourceV1().ResourceClaims(key.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := client.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil || claim.UID != key.UID || claim.Status.Allocation == nil {
			return err
		}
		before := claim.Status.DeepCopy()
		for _, result := range claim.Status.Allocation.Devices.Results {
			s, ok := status[result.Device]
			if !ok {
				s, ok = status[""]
			}
			if ok && result.Driver == r.Vendor.Driver && result.Pool == r.NodeName {
				if err := s.apply(entry(&claim.Status, result)); err != nil {
					return err
				}
			}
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

// warnPods tells a claim's pods of each device that has ceased to be usable. A
// pod that asks by extended resource has no other sign of it: the kubelet puts
// the health of devices only in the status of pods that name claims.
func (r *reporter) warnPods(claim *resourceapi.ResourceClaim, before *resourceapi.ResourceClaimStatus) {
	for _, d := range claim.Status.Devices {
		ready := meta.FindStatusCondition(d.Conditions, v1alpha1.ConditionReady)
		// The kubelet reports a failed Prepare itself.
		if ready == nil || ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonPrepareFailed {
			continue
		}
		if slices.ContainsFunc(before.Devices, func(old resourceapi.AllocatedDeviceStatus) bool { return equality.Semantic.DeepEqual(old, d) }) {
			continue
		}
		for _, user := range claim.Status.ReservedFor {
			if user.Resource == "pods" {
				pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: claim.Namespace, Name: user.Name, UID: user.UID}
				r.Events.Eventf(pod, corev1.EventTypeWarning, "Device"+ready.Reason, "Device %s: %s", d.Device, ready.Message)
			}
		}
	}
}

func entry(status *resourceapi.ResourceClaimStatus, result resourceapi.DeviceRequestAllocationResult) *resourceapi.AllocatedDeviceStatus {
	i := slices.IndexFunc(status.Devices, func(d resourceapi.AllocatedDeviceStatus) bool {
		return d.Driver == result.Driver && d.Pool == result.Pool && d.Device == result.Device
	})
	if i < 0 {
		i = len(status.Devices)
		status.Devices = append(status.Devices, resourceapi.AllocatedDeviceStatus{Driver: result.Driver, Pool: result.Pool, Device: result.Device})
	}
	return &status.Devices[i]
}

func (s deviceStatus) apply(entry *resourceapi.AllocatedDeviceStatus) error {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: s.reason}
	if s.problem != "" {
		ready.Status, ready.Message = metav1.ConditionFalse, device.Truncate(s.problem, maxMessage)
	}
	if !s.exists() {
		entry.Data = nil
	}
	meta.SetStatusCondition(&entry.Conditions, ready)
	// The API server may have put the stored keys in another order.
	var stored v1alpha1.Identity
	if s.identity == nil || entry.Data != nil && json.Unmarshal(entry.Data.Raw, &stored) == nil && reflect.DeepEqual(&stored, s.identity) {
		return nil
	}
	data, err := json.Marshal(s.identity)
	entry.Data = &runtime.RawExtension{Raw: data}
	return err
}
