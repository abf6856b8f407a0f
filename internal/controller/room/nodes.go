package room

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

func isReservation(taint corev1.Taint) bool {
	return taint.Key == v1alpha1.TaintReserved && taint.Effect == corev1.TaintEffectNoSchedule
}

// reservedBy returns the name of the plan whose taint the node has, or "".
func reservedBy(node *corev1.Node) string {
	if i := slices.IndexFunc(node.Spec.Taints, isReservation); i >= 0 {
		return node.Spec.Taints[i].Value
	}
	return ""
}

// setReservation gives a node the taint of a plan, or none if plan is "". It fails if the node has changed since it was read.
func (r *reconciler) setReservation(ctx context.Context, node *corev1.Node, plan string, options ...client.PatchOption) error {
	if reservedBy(node) == plan {
		return nil
	}
	changed := node.DeepCopy()
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, isReservation)
	if plan != "" {
		taint := corev1.Taint{Key: v1alpha1.TaintReserved, Value: plan, Effect: corev1.TaintEffectNoSchedule}
		changed.Spec.Taints = append(changed.Spec.Taints, taint)
	}
	patch := client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})
	if err := r.client.Patch(ctx, changed, patch, options...); err != nil {
		return fmt.Errorf("change the taints of node %s: %w", node.Name, err)
	}
	return nil
}

// tryClosing taints a plan's nodes in a dry run.
func (r *reconciler) tryClosing(ctx context.Context, plan *v1alpha1.Plan) error {
	for _, name := range nodesOf(plan) {
		var node corev1.Node
		if err := r.fresh.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		if err := r.setReservation(ctx, &node, plan.Name, client.DryRunAll); err != nil {
			return err
		}
	}
	return nil
}

// holdNodes closes those of a plan's nodes on which tainted devices do not hold enough, and reports whether the scheduler
// has had time to see that. A node stays closed, since the need for a victim's CPU no longer shows once the victim has gone.
func (r *reconciler) holdNodes(ctx context.Context, plan *v1alpha1.Plan, plans history) (settled bool, err error) {
	if !r.hasTaintRules {
		return r.closeNodes(ctx, plan, nodesOf(plan))
	}
	nodes := sets.New(plan.Status.ClosedNodes...).Insert(nodesSharedWith(plan, plans.beside(plan))...)
	if err := r.viewer.WithView(ctx, func(view *model.View) {
		nodes = nodes.Union(crowdedNodes(view.Cluster, plan, plans.beside(plan)))
		for victim := range pendingOf(view.Cluster, plan).Victims {
			// A further pod can join a named claim, whatever the taints of its devices.
			if slices.ContainsFunc(victim.Claims, func(claim *cluster.Claim) bool { return !metav1.IsControlledBy(claim, victim) }) {
				nodes.Insert(plan.Spec.Room.Node)
			}
		}
	}); err != nil {
		return false, err
	}
	return r.closeNodes(ctx, plan, sets.List(nodes))
}

// closeNodes makes some nodes the plan's ClosedNodes, and reports whether the scheduler has had time to see their taints.
// It leaves it to sweep to reopen the others.
func (r *reconciler) closeNodes(ctx context.Context, plan *v1alpha1.Plan, nodes []string) (settled bool, err error) {
	status := plan.Status
	status.ClosedNodes = nodes
	for _, name := range nodes {
		var node corev1.Node
		switch err := r.fresh.Get(ctx, client.ObjectKey{Name: name}, &node); {
		case apierrors.IsNotFound(err):
			continue
		case err != nil:
			return false, err
		}
		// A node has one such taint at most. Any plan's keeps pods out, and only the plan that lets pods in needs its own.
		holder := reservedBy(&node)
		needsTaint := holder == "" || admitting(plan) && holder != plan.Name
		if needsTaint {
			if err := r.setReservation(ctx, &node, plan.Name); err != nil {
				return false, err
			}
		}
		if needsTaint || !slices.Contains(plan.Status.ClosedNodes, name) {
			status.ClosedAt = metav1.NewMicroTime(r.clock.Now())
		}
	}
	if !equality.Semantic.DeepEqual(status, plan.Status) {
		err = r.storeStatus(ctx, plan, status)
	}
	return err == nil && r.clock.Since(status.ClosedAt.Time) >= settleTime, err
}
