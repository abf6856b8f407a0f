package snapshot

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// ControllerStopped reports whether kerf-controller's Lease shows that no controller runs. It is false if that cannot be told.
// The occupancy says where the Lease is, and tenants may read both.
func ControllerStopped(ctx context.Context, client kubernetes.Interface, now time.Time) bool {
	shards, err := listOccupancies(ctx, client)
	if err != nil || len(shards) == 0 {
		return false
	}
	lease, err := client.CoordinationV1().Leases(shards[0].Lease.Namespace).Get(ctx, shards[0].Lease.Name, metav1.GetOptions{})
	return err == nil && !isHeld(lease.Spec, now)
}
