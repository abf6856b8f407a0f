// Package model keeps the model of the cluster that the controller's jobs share.
package model

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// View is the cluster as the informers know it, which may be a moment out of date.
type View struct {
	*cluster.Cluster
	Budgets []*policyv1.PodDisruptionBudget
	// Drivers are the DRA drivers that Kerf serves. The cluster has other drivers' devices too.
	Drivers []string
}

// Serves reports whether a DRA driver is one of Kerf's.
func (v *View) Serves(driver string) bool { return slices.Contains(v.Drivers, driver) }

// Viewer lends out a view. It is what the controller's jobs need of a Model.
type Viewer interface {
	// WithView calls use with a view that no one else is using. The function must not keep
	// any part of the view, nor wait for the API server, since other jobs wait meanwhile.
	WithView(ctx context.Context, use func(*View)) error
}

// Model builds views from the manager's informers.
type Model struct {
	reader  client.Reader
	drivers []string
	// hasTaintRules is false before Kubernetes 1.37.
	hasTaintRules bool
	synced        []toolscache.InformerSynced
	changed       atomic.Bool

	mu   sync.Mutex
	view *View
}

// CacheOptions has the manager's cache keep only what bears on scheduling. An object
// from that cache is therefore incomplete, and must be patched rather than updated.
func CacheOptions() cache.Options {
	return cache.Options{DefaultTransform: func(object any) (any, error) {
		if typed, ok := object.(runtime.Object); ok {
			return snapshot.Trim(typed), nil
		}
		return object, nil
	}}
}

// New registers the informers that a view needs.
func New(ctx context.Context, manager ctrl.Manager, drivers []string) (*Model, error) {
	m := &Model{reader: manager.GetCache(), drivers: drivers, view: &View{Cluster: &cluster.Cluster{}}}
	m.changed.Store(true)
	for _, object := range []client.Object{
		&resourceapi.ResourceSlice{}, &resourceapi.ResourceClaim{}, &resourceapi.DeviceClass{},
		&corev1.Pod{}, &corev1.Node{}, &corev1.Namespace{}, &policyv1.PodDisruptionBudget{},
		&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{},
		&storagev1.CSINode{}, &storagev1.CSIDriver{}, &storagev1.StorageClass{},
	} {
		if err := m.watch(ctx, manager, object); err != nil {
			return nil, err
		}
	}
	err := m.watch(ctx, manager, &resourceapi.DeviceTaintRule{})
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	m.hasTaintRules = err == nil
	return m, nil
}

func (m *Model) watch(ctx context.Context, manager ctrl.Manager, object client.Object) error {
	informer, err := manager.GetCache().GetInformer(ctx, object)
	if err != nil {
		return err
	}
	m.synced = append(m.synced, informer.HasSynced)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { m.changed.Store(true) },
		UpdateFunc: func(before, after any) {
			if !isHeartbeat(before, after) {
				m.changed.Store(true)
			}
		},
		DeleteFunc: func(any) { m.changed.Store(true) },
	})
	return err
}

// isHeartbeat reports whether an update has changed nothing of a node that the cache keeps. Each kubelet makes such
// an update every five minutes. Every update of a pod counts, since an eviction may name the pod's resourceVersion.
func isHeartbeat(before, after any) bool {
	node, isNode := after.(*corev1.Node)
	if !isNode {
		return false
	}
	renewed := *before.(*corev1.Node)
	renewed.ResourceVersion = node.ResourceVersion
	return equality.Semantic.DeepEqual(&renewed, node)
}

// HasTaintRules reports whether the cluster serves DeviceTaintRules.
func (m *Model) HasTaintRules() bool { return m.hasTaintRules }

// Ready is a readiness check. It fails until the informers have listed their objects.
func (m *Model) Ready(*http.Request) error {
	for _, synced := range m.synced {
		if !synced() {
			return errors.New("the caches are still being filled")
		}
	}
	return nil
}

// WithView implements Viewer.
func (m *Model) WithView(ctx context.Context, use func(*View)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if changed := m.changed.Swap(false); changed {
		s, err := ReadSnapshot(ctx, m.reader, m.hasTaintRules)
		if err != nil {
			m.changed.Store(true)
			return err
		}
		m.view = &View{Cluster: cluster.Rebuild(m.view.Cluster, s), Budgets: s.Budgets, Drivers: m.drivers}
	}
	use(m.view)
	return nil
}
