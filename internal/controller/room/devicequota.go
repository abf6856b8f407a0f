package room

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// checkQuotaBudgets fails if the replacement of a pod that the plan has yet to move would wait for quota.
// The quotas come from the API server, and what the namespaces hold from the cache.
func (r *reconciler) checkQuotaBudgets(ctx context.Context, plan *v1alpha1.Plan) (refusal error) {
	budgets := map[string][]quota.Budget{}
	for _, move := range movesOf(plan) {
		var quotas []*corev1.ResourceQuota
		if err := model.List(ctx, r.fresh, &corev1.ResourceQuotaList{}, &quotas, client.InNamespace(move.Pod.Namespace)); err != nil {
			return err
		}
		budgets[move.Pod.Namespace] = quota.EnforcedBudgets(quotas, r.QuotaKeys)
	}
	if len(budgets) == 0 {
		return nil
	}
	err := r.viewer.WithView(ctx, func(view *model.View) {
		var moves []defrag.Move
		for _, move := range movesOf(plan) {
			if pod := findPod(view.Cluster, move.Pod); pod != nil && pod.Active() {
				destination, _ := devicesOf(view.Cluster, *move.Destination)
				moves = append(moves, defrag.Move{Pod: pod, To: destination})
			}
		}
		budgetsOf := func(namespace string) []quota.Budget { return budgets[namespace] }
		if pod, err := defrag.CheckQuotaBudgets(ctx, view.Cluster, moves, budgetsOf); err != nil {
			refusal = victimError{referenceTo(pod.Pod), err}
		}
	})
	return errors.Join(err, refusal)
}
