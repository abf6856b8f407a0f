package model

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// ReadSnapshot lists every kind of object that a view is built from.
func ReadSnapshot(ctx context.Context, reader client.Reader, hasTaintRules bool) (*snapshot.Snapshot, error) {
	s := &snapshot.Snapshot{}
	err := errors.Join(
		List(ctx, reader, &resourceapi.ResourceSliceList{}, &s.Slices),
		List(ctx, reader, &resourceapi.ResourceClaimList{}, &s.Claims),
		List(ctx, reader, &resourceapi.DeviceClassList{}, &s.Classes),
		List(ctx, reader, &corev1.PodList{}, &s.Pods),
		List(ctx, reader, &corev1.NodeList{}, &s.Nodes),
		List(ctx, reader, &corev1.NamespaceList{}, &s.Namespaces),
		List(ctx, reader, &policyv1.PodDisruptionBudgetList{}, &s.Budgets),
		List(ctx, reader, &corev1.PersistentVolumeClaimList{}, &s.VolumeClaims),
		List(ctx, reader, &corev1.PersistentVolumeList{}, &s.Volumes),
		List(ctx, reader, &storagev1.CSINodeList{}, &s.CSINodes),
		List(ctx, reader, &storagev1.CSIDriverList{}, &s.CSIDrivers),
		List(ctx, reader, &storagev1.StorageClassList{}, &s.StorageClasses),
	)
	if hasTaintRules {
		err = errors.Join(err, List(ctx, reader, &resourceapi.DeviceTaintRuleList{}, &s.TaintRules))
		sortTaintRules(s.TaintRules)
	}
	return s, err
}

// sortTaintRules is needed because the cache lists in no fixed order, and cluster.Rebuild takes another order for a change.
func sortTaintRules(rules []*resourceapi.DeviceTaintRule) {
	slices.SortFunc(rules, func(a, b *resourceapi.DeviceTaintRule) int { return cmp.Compare(a.Name, b.Name) })
}

// List appends objects of one kind. Those from the cache share their contents with it, and must not be changed.
func List[T runtime.Object](ctx context.Context, from client.Reader, kind client.ObjectList, into *[]T, only ...client.ListOption) error {
	if err := from.List(ctx, kind, append(only, client.UnsafeDisableDeepCopy)...); err != nil {
		return err
	}
	return meta.EachListItem(kind, func(object runtime.Object) error {
		*into = append(*into, object.(T))
		return nil
	})
}
