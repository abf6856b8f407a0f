package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
)

var (
	errCacheBehind = errors.New("the cache is behind the API server")
	errTimeUp      = errors.New("the remaining gates are left for the next pass")
)

// carryOut stores a decision's ledger, and then lifts the gates. Each step can be repeated.
//
// The decision rests on caches. So before anything is handed out, the quotas and the allocations are checked against the
// API server. The ledger needs no such check, since its write fails if its resourceVersion is out of date.
func (e *enforcer) carryOut(ctx context.Context, n *namespace, d *decision) error {
	unlimited := len(n.budgets) == 0
	if d.reserves || len(d.admitted) > 0 || unlimited && n.ledger != nil {
		if err := e.checkBudgets(ctx, n); err != nil {
			return err
		}
	}
	if d.reserves {
		if err := e.checkAllocations(ctx, n, d); err != nil {
			return err
		}
	}
	if err := e.storeLedger(ctx, n, d); err != nil {
		return fmt.Errorf("store the QuotaLedger: %w", err)
	}
	return e.liftGates(ctx, d.admitted)
}

func (e *enforcer) liftGates(ctx context.Context, pods []*corev1.Pod) (failures error) {
	deadline := e.clock.Now().Add(writingTime)
	for _, pod := range pods {
		if e.clock.Now().After(deadline) {
			return cmp.Or(failures, errTimeUp)
		}
		if err := e.api.LiftGate(ctx, pod); err != nil {
			failures = errors.Join(failures, fmt.Errorf("lift the gate of pod %s: %w", pod.Name, err))
		}
	}
	return failures
}

func (e *enforcer) checkBudgets(ctx context.Context, n *namespace) error {
	quotas, err := e.api.Quotas(ctx, n.name)
	if err != nil {
		return fmt.Errorf("list the quotas: %w", err)
	}
	if !reflect.DeepEqual(quota.Budgets(quotas, e.keys), n.budgets) {
		return errCacheBehind
	}
	return nil
}

// checkAllocations fails if the decision has counted an allocation neither as a holding nor through its grant.
func (e *enforcer) checkAllocations(ctx context.Context, n *namespace, d *decision) error {
	claims, err := e.api.Claims(ctx, n.name)
	if err != nil {
		return fmt.Errorf("list the claims: %w", err)
	}
	counts := func(result resourceapi.DeviceRequestAllocationResult) bool { return cluster.Counts(result, n.drivers) }
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			continue
		}
		results, uid := claim.Status.Allocation.Devices.Results, quota.ChargeUID(claim)
		_, hadGrant := n.grants()[uid]
		_, keepsGrant := d.grants[uid]
		counted := hadGrant && keepsGrant || equality.Semantic.DeepEqual(results, n.allocations[claim.UID])
		if !counted && slices.ContainsFunc(results, counts) {
			return errCacheBehind
		}
	}
	return nil
}

// storeLedger writes the ledger if it has changed, or deletes it if the namespace has no budget.
func (e *enforcer) storeLedger(ctx context.Context, n *namespace, d *decision) error {
	if len(n.budgets) == 0 {
		if n.ledger == nil {
			return nil
		}
		return e.api.DeleteLedger(ctx, n.ledger)
	}
	next := &v1alpha1.QuotaLedger{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.name, Name: v1alpha1.QuotaLedgerName},
		Spec:       v1alpha1.QuotaLedgerSpec{Drivers: n.drivers, Grants: d.grants, Sizes: d.sizes},
	}
	// With these owners the ledger goes with the last quota, even while the controller is down.
	for _, owner := range n.quotas {
		next.OwnerReferences = append(next.OwnerReferences,
			metav1.OwnerReference{APIVersion: "v1", Kind: "ResourceQuota", Name: owner.Name, UID: owner.UID})
	}
	slices.SortFunc(next.OwnerReferences, func(a, b metav1.OwnerReference) int { return cmp.Compare(a.Name, b.Name) })
	if n.ledger != nil {
		if equality.Semantic.DeepEqual(next.Spec, n.ledger.Spec) && slices.Equal(next.OwnerReferences, n.ledger.OwnerReferences) {
			return nil
		}
		next.ResourceVersion, next.Labels, next.Finalizers = n.ledger.ResourceVersion, n.ledger.Labels, n.ledger.Finalizers
	}
	return e.api.SaveLedger(ctx, next)
}
