// Package steering keeps a label on each node with Kerf's chips that says how full the node is.
//
// The chart's MutatingAdmissionPolicy gives new pods a preferred node affinity for the fuller nodes, so that small pods
// leave whole nodes whole. No pod waits for this package: while the controller is down, the labels only grow stale.
package steering

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

const (
	// batchDelay is how long events are collected for one pass over the nodes.
	batchDelay = 100 * time.Millisecond
	// resyncPeriod bounds how long a label stays wrong if a pass ran before the model had heard of the last event.
	resyncPeriod = 30 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Setup adds the job to a manager.
func Setup(manager ctrl.Manager, viewer model.Viewer) error {
	// Which node is next depends on all the others, so every event leads to the same request.
	enqueue := func(q queue) { q.AddAfter(ctrl.Request{}, batchDelay) }
	onAnyEvent := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { enqueue(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { enqueue(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { enqueue(q) },
	}
	return ctrl.NewControllerManagedBy(manager).Named("steering").
		Watches(&resourceapi.ResourceClaim{}, onAnyEvent).
		Watches(&resourceapi.ResourceSlice{}, onAnyEvent).
		Watches(&corev1.Node{}, onAnyEvent).
		Complete(&labeller{viewer: viewer, writer: manager.GetClient()})
}

type labeller struct {
	viewer model.Viewer
	writer client.Writer
}

// Reconcile brings the labels of all nodes up to date.
func (l *labeller) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var outdated []change
	if err := l.viewer.WithView(ctx, func(view *model.View) { outdated = changes(view) }); err != nil {
		return ctrl.Result{}, err
	}
	var failures error
	for _, c := range outdated {
		failures = errors.Join(failures, l.write(ctx, c))
	}
	if failures != nil {
		return ctrl.Result{}, failures
	}
	return ctrl.Result{RequeueAfter: resyncPeriod}, nil
}

func (l *labeller) write(ctx context.Context, c change) error {
	value := "null"
	if c.fullness != "" {
		value = strconv.Quote(string(c.fullness))
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, v1alpha1.LabelFullness, value)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.node}}
	if err := l.writer.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("label node %s: %w; let the controller patch nodes, or set --steering=false", c.node, err)
	}
	return nil
}
