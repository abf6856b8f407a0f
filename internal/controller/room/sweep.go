package room

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// sweep removes every taint that no live plan wants. It is the only way in which a node is reopened, so it makes
// no difference whether the plan has finished, was deleted, or was left by a controller that was killed.
func (r *reconciler) sweep(ctx context.Context, plans history) error {
	return errors.Join(r.sweepRules(ctx, plans), r.sweepNodes(ctx, plans))
}

func (r *reconciler) sweepRules(ctx context.Context, plans history) error {
	rules, err := r.reservationRules(ctx)
	if err != nil {
		return err
	}
	stranded := sets.New[string]()
	for _, rule := range rules {
		stranded.Insert(rule.Labels[v1alpha1.LabelRun])
	}
	for _, plan := range plans {
		if live(plan) {
			stranded.Delete(plan.Name)
		}
	}
	for _, plan := range sets.List(stranded) {
		labels := client.MatchingLabels{v1alpha1.LabelPurpose: rulePurpose, v1alpha1.LabelRun: plan}
		if err := r.client.DeleteAllOf(ctx, &resourceapi.DeviceTaintRule{}, labels); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) sweepNodes(ctx context.Context, plans history) error {
	var nodes []*corev1.Node
	if err := model.List(ctx, r.client, &corev1.NodeList{}, &nodes); err != nil {
		return err
	}
	var errs []error
	for _, cached := range nodes {
		if reservedBy(cached) == plans.holderOf(cached) {
			continue
		}
		var node corev1.Node
		err := r.fresh.Get(ctx, client.ObjectKey{Name: cached.Name}, &node)
		if err == nil {
			err = r.setReservation(ctx, &node, plans.holderOf(&node))
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

// holderOf returns the plan whose taint a tainted node should have: the present one while that keeps the node closed,
// or else another that does, or "".
func (h history) holderOf(node *corev1.Node) (holder string) {
	present := reservedBy(node)
	if present == "" {
		return ""
	}
	for _, plan := range h {
		if live(plan) && slices.Contains(plan.Status.ClosedNodes, node.Name) && holder != present {
			holder = plan.Name
		}
	}
	return holder
}
