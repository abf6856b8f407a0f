package room

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/defrag"
	"github.com/kerf-dra/kerf/internal/cluster/quota"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// overQuota reports whether a quota keeps a pod from its devices.
func (r *reconciler) overQuota(pod types.UID) bool { return r.OverQuota != nil && r.OverQuota(pod) }

// makeAffordableRoom is defrag.MakeRoom, but finds no room that the pod's quota would then keep it from.
// After such a room it searches again, and spares the pods on that model of chip.
func (r *reconciler) makeAffordableRoom(
	ctx context.Context, view *model.View, pod *cluster.Pod, allow defrag.Allow, policy defrag.Policy, limits defrag.Limits,
) defrag.Plan {
	var quotas []*corev1.ResourceQuota
	if err := model.List(ctx, r.client, &corev1.ResourceQuotaList{}, &quotas, client.InNamespace(pod.Namespace)); err != nil {
		klog.FromContext(ctx).Error(err, "Could not list the quotas; making no room for now", "pod", klog.KObj(pod))
		return defrag.Plan{}
	}
	budgets := quota.Budgets(quotas, r.QuotaKeys)
	granted := func(other *corev1.Pod) bool { return quota.Ungated(other) && !r.overQuota(other.UID) }

	costlyModels, spared := sets.New[string](), policy.Spared
	isCostly := func(d *cluster.Device) bool { return costlyModels.Has(d.Model()) }
	holdsCostly := func(claim *cluster.Claim) bool { return slices.ContainsFunc(claim.HeldDevices, isCostly) }
	policy.Spared = func(other *cluster.Pod) bool { return spared(other) || slices.ContainsFunc(other.Claims, holdsCostly) }
	for {
		found := defrag.MakeRoom(ctx, view.Cluster, view.Budgets, pod, allow, policy, limits)
		switch {
		case found.Room == nil || defrag.Affords(ctx, view.Cluster, found, budgets, granted):
			return found
		case isCostly(found.Room[0]):
			return defrag.Plan{}
		}
		costlyModels.Insert(found.Room[0].Model())
	}
}

// checkQuotaBudgets fails if the replacement of a pod that the plan has yet to move would wait for quota.
// The quotas come from the API server, and what the namespaces hold from the cache.
func (r *reconciler) checkQuotaBudgets(ctx context.Context, plan *v1alpha1.Plan) (refusal error) {
	budgets := map[string][]quota.Budget{}
	for _, move := range movesOf(plan) {
		if _, listed := budgets[move.Pod.Namespace]; listed {
			continue
		}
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
