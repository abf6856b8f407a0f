package snapshot

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// maxLeaseAge is how long after its last renewal the controller counts as running. The controller
// renews its Lease every two seconds, and the rest allows for the difference between two clocks.
const maxLeaseAge = time.Minute

// ControllerStopped reports whether kerf-controller's Lease shows that no controller runs. It is false if that cannot be told.
// The occupancy says where the Lease is, and tenants may read both.
func ControllerStopped(ctx context.Context, client kubernetes.Interface, now time.Time) bool {
	shards, err := listOccupancies(ctx, client)
	if err != nil || len(shards) == 0 {
		return false
	}
	held, err := leaseIsHeld(ctx, client, shards[0].Lease, now)
	return err == nil && !held
}

func leaseIsHeld(ctx context.Context, client kubernetes.Interface, ref v1alpha1.LeaseReference, now time.Time) (bool, error) {
	lease, err := client.CoordinationV1().Leases(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	renewed := lease.Spec.RenewTime
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && renewed != nil && now.Sub(renewed.Time) < maxLeaseAge, nil
}
