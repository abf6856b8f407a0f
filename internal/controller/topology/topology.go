// Package topology has a pod that asks for several chips get a set that works: of one model, and on one ring, module or
// card where the vendor requires that.
//
// Only a claim can carry a constraint. So the chart's admission policies turn a pod's limit into a claim, add constraints
// to claims that have none, and refuse the sizes that cannot work. This package tells the policies where to do so:
//
//  1. It surveys which kinds of node each DeviceClass selects (survey.go).
//  2. It writes the rules that follow for each class and count into a ConfigMap, the policies' parameter (rules.go).
//  3. It says which claim the name of a template stands for (claim.go).
//  4. It warns a pod that has been given a set that may not work all the same (warn.go).
package topology

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// batchDelay is how long events are collected for one survey.
	batchDelay = 500 * time.Millisecond
	// resyncPeriod bounds how long a change within a slice goes unnoticed. Nearly all such changes only reorder devices.
	resyncPeriod = 30 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Setup adds the job to a manager. The ConfigMap is given as NAMESPACE/NAME, and must exist.
func Setup(manager ctrl.Manager, viewer model.Viewer, configMap string) error {
	namespace, name, _ := strings.Cut(configMap, "/")
	if namespace == "" || name == "" {
		return fmt.Errorf("--topology-config-map is %q; write NAMESPACE/NAME", configMap)
	}
	request := ctrl.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
	onChange := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { q.AddAfter(request, batchDelay) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { q.AddAfter(request, batchDelay) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if changesRules(e) {
				q.AddAfter(request, batchDelay)
			}
		},
	}
	err := ctrl.NewControllerManagedBy(manager).Named("topology").
		Watches(&resourceapi.ResourceSlice{}, onChange).
		Watches(&resourceapi.DeviceClass{}, onChange).
		Watches(&corev1.Node{}, onChange).
		Complete(&publisher{viewer: viewer, reader: manager.GetAPIReader(), writer: manager.GetClient()})
	if err != nil {
		return err
	}
	return setupWarnings(manager, viewer)
}

// changesRules reports whether an update is likely to change the rules.
func changesRules(e event.UpdateEvent) bool {
	switch old := e.ObjectOld.(type) {
	case *corev1.Node:
		return !equality.Semantic.DeepEqual(old.Status.Allocatable, e.ObjectNew.(*corev1.Node).Status.Allocatable)
	case *resourceapi.ResourceSlice:
		return len(old.Spec.Devices) != len(e.ObjectNew.(*resourceapi.ResourceSlice).Spec.Devices)
	}
	return true
}

// publisher keeps the ConfigMap up to date.
type publisher struct {
	viewer model.Viewer
	// reader reads from the API server, since a cache would need the right to list every ConfigMap.
	reader client.Reader
	writer client.Writer
}

// Reconcile surveys the cluster, and writes the rules if they have changed.
func (p *publisher) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var configMap corev1.ConfigMap
	if err := p.reader.Get(ctx, request.NamespacedName, &configMap); err != nil {
		return ctrl.Result{}, fmt.Errorf("read the ConfigMap %s: %w; run `helm upgrade` to restore it", request, err)
	}
	var data map[string]string
	if err := p.viewer.WithView(ctx, func(view *model.View) { data = Rules(ctx, view, configMap.Data) }); err != nil {
		return ctrl.Result{}, err
	}
	if !maps.Equal(data, configMap.Data) {
		configMap.Data = data
		if err := p.writer.Update(ctx, &configMap); err != nil {
			return ctrl.Result{}, fmt.Errorf("write the ConfigMap %s: %w", request, err)
		}
	}
	return ctrl.Result{RequeueAfter: resyncPeriod}, nil
}
