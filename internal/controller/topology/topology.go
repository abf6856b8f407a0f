// Package topology has a pod that asks for several chips get a set that works: of one model, and on one ring, module or
// card where the vendor requires that.
//
// Only a claim can carry a constraint. So the chart's admission policies turn a pod's limit into a claim, add constraints
// to claims that have none, and refuse the sizes that cannot work. This package tells the policies where to do so:
//
//  1. It surveys which kinds of node each DeviceClass selects (survey.go).
//  2. It writes the rules that follow for each class and count into a TopologyRuleSet, the policies' parameter (rules.go).
//  3. It says which claim the name of a template stands for (claim.go).
//  4. It warns a pod that has been given a set that may not work all the same (warn.go).
package topology

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// batchDelay is how long events are collected for one survey.
	batchDelay = 500 * time.Millisecond
	// resyncPeriod bounds how long a change within a slice goes unnoticed. Nearly all such changes only reorder devices.
	resyncPeriod = 30 * time.Second
)

// Setup adds the job to a manager. It keeps the rules in the TopologyRuleSet of the given name.
func Setup(manager ctrl.Manager, viewer model.Viewer, ruleSet string) error {
	request := ctrl.Request{NamespacedName: types.NamespacedName{Name: ruleSet}}
	onChange := model.Batch(request, func() time.Duration { return batchDelay })
	err := ctrl.NewControllerManagedBy(manager).Named("topology").WithEventFilter(predicate.Funcs{UpdateFunc: changesRules}).
		Watches(&resourceapi.ResourceSlice{}, onChange).
		Watches(&resourceapi.DeviceClass{}, onChange).
		Watches(&corev1.Node{}, onChange).
		Watches(&corev1.ResourceQuota{}, onChange).
		Complete(&publisher{viewer: viewer, uncached: manager.GetAPIReader(), client: manager.GetClient()})
	if err != nil {
		return err
	}
	return setupWarnings(manager, viewer)
}

// changesRules reports whether an update is likely to change the rules.
func changesRules(e event.UpdateEvent) bool {
	switch old := e.ObjectOld.(type) {
	case *corev1.Node:
		now := e.ObjectNew.(*corev1.Node).Status
		return !equality.Semantic.DeepEqual(old.Status.Allocatable, now.Allocatable) ||
			!equality.Semantic.DeepEqual(old.Status.Capacity, now.Capacity)
	case *corev1.ResourceQuota:
		return !equality.Semantic.DeepEqual(old.Spec, e.ObjectNew.(*corev1.ResourceQuota).Spec)
	case *resourceapi.ResourceSlice:
		return len(old.Spec.Devices) != len(e.ObjectNew.(*resourceapi.ResourceSlice).Spec.Devices)
	}
	return true
}

// publisher keeps the TopologyRuleSet up to date.
type publisher struct {
	viewer model.Viewer
	client client.Client
	// uncached reads the rule set, which must be complete to be updated.
	uncached client.Reader
}

// Reconcile surveys the cluster, and writes the rules if they are missing or have changed.
func (p *publisher) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var ruleSet v1alpha1.TopologyRuleSet
	err := p.uncached.Get(ctx, request.NamespacedName, &ruleSet)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return ctrl.Result{}, fmt.Errorf("read the TopologyRuleSet %s: %w; the chart installs its CRD and the right to it", request.Name, err)
	}
	rules, err := p.currentRules(ctx, ruleSet.Spec.Hardware)
	if err != nil {
		return ctrl.Result{}, err
	}
	changed := !equality.Semantic.DeepEqual(rules, ruleSet.Spec)
	ruleSet.Name, ruleSet.Spec = request.Name, rules
	switch {
	case missing:
		err = p.client.Create(ctx, &ruleSet)
	case changed:
		err = p.client.Update(ctx, &ruleSet)
	}
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("write the TopologyRuleSet %s: %w", request.Name, err)
	}
	return ctrl.Result{RequeueAfter: resyncPeriod}, nil
}

func (p *publisher) currentRules(ctx context.Context, past map[string]v1alpha1.ClassHardware) (rules v1alpha1.TopologyRules, err error) {
	var quotas corev1.ResourceQuotaList
	if err := p.client.List(ctx, &quotas, client.UnsafeDisableDeepCopy); err != nil {
		return rules, fmt.Errorf("list the quotas: %w", err)
	}
	err = p.viewer.WithView(ctx, func(view *model.View) { rules = Rules(ctx, view, quotas.Items, past) })
	return rules, err
}
