package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// Read lists the required resources, and those optional resources that are named. A resource that the user may not list
// becomes a gap. If the user may not list a resource in all namespaces, Read lists it in the given namespace only.
func Read(ctx context.Context, client kubernetes.Interface, namespace string, optional ...Resource) (*Snapshot, error) {
	r := &reader{Snapshot: &Snapshot{}, namespace: namespace}
	r.group, r.ctx = errgroup.WithContext(ctx)
	api := client.ResourceV1()
	readClusterScoped(r, Slices, &r.Slices, api.ResourceSlices())
	readClusterScoped(r, Classes, &r.Classes, api.DeviceClasses())
	readClusterScoped(r, TaintRules, &r.TaintRules, api.DeviceTaintRules())
	readClusterScoped(r, Nodes, &r.Nodes, client.CoreV1().Nodes())
	readNamespaced(r, Claims, &r.Claims, api.ResourceClaims)
	readNamespaced(r, Pods, &r.Pods, client.CoreV1().Pods)
	readNamespaced(r, Budgets, &r.Budgets, client.PolicyV1().PodDisruptionBudgets)
	if slices.Contains(optional, Namespaces) {
		readClusterScoped(r, Namespaces, &r.Namespaces, client.CoreV1().Namespaces())
	}
	if slices.Contains(optional, Deployments) {
		readNamespaced(r, Deployments, &r.Deployments, client.AppsV1().Deployments)
	}
	if slices.Contains(optional, Jobs) {
		readNamespaced(r, Jobs, &r.Jobs, client.BatchV1().Jobs)
	}
	if slices.Contains(optional, VolumeClaims) {
		readNamespaced(r, VolumeClaims, &r.VolumeClaims, client.CoreV1().PersistentVolumeClaims)
	}
	if slices.Contains(optional, Volumes) {
		readClusterScoped(r, Volumes, &r.Volumes, client.CoreV1().PersistentVolumes())
	}
	if slices.Contains(optional, CSINodes) {
		readClusterScoped(r, CSINodes, &r.CSINodes, client.StorageV1().CSINodes())
	}
	if slices.Contains(optional, Quotas) {
		readNamespaced(r, Quotas, &r.Quotas, client.CoreV1().ResourceQuotas)
	}
	events := make([][]*corev1.Event, len(EventReasons))
	if slices.Contains(optional, Events) {
		for i, reason := range EventReasons {
			readNamespaced(r, Events, &events[i], eventsWithReason(client, reason))
		}
	}
	err := r.group.Wait()
	r.Events = slices.Concat(events...)
	slices.SortFunc(r.Gaps, func(a, b Gap) int { return cmp.Compare(a.Resource, b.Resource) })
	return r.Snapshot, err
}

// reader lists all resources at once, each into its own field of the snapshot.
type reader struct {
	*Snapshot
	ctx       context.Context
	group     *errgroup.Group
	namespace string
	// mu guards the snapshot's gaps.
	mu sync.Mutex
}

// handleListError records a forbidden resource as a gap, and returns any error that must end the reading.
func (r *reader) handleListError(resource Resource, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err) && resource == TaintRules:
		return nil // Before Kubernetes 1.37 there are no taint rules in v1.
	case apierrors.IsForbidden(err):
		r.addGap(Gap{Resource: resource})
		return nil
	}
	return fmt.Errorf("list %s: %w; check the connection, and that the cluster is Kubernetes 1.36 or later", resource, err)
}

func (r *reader) addGap(gap Gap) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(Optional, gap.Resource) {
		r.OptionalGaps = append(r.OptionalGaps, gap)
	} else {
		r.Gaps = append(r.Gaps, gap)
	}
}

type lister[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
}

// eventLister lists the events that have one reason.
type eventLister struct {
	events lister[*corev1.EventList]
	reason string
}

func eventsWithReason(client kubernetes.Interface, reason string) func(namespace string) eventLister {
	return func(namespace string) eventLister { return eventLister{client.CoreV1().Events(namespace), reason} }
}

func (l eventLister) List(ctx context.Context, options metav1.ListOptions) (*corev1.EventList, error) {
	options.FieldSelector = "reason=" + l.reason
	return l.events.List(ctx, options)
}

func readClusterScoped[T, List runtime.Object](r *reader, resource Resource, into *[]T, client lister[List]) {
	r.group.Go(func() error { return r.handleListError(resource, list(r.ctx, into, client)) })
}

func readNamespaced[T, List runtime.Object, Client lister[List]](r *reader, resource Resource, into *[]T, clientFor func(string) Client) {
	r.group.Go(func() error {
		err := list(r.ctx, into, clientFor(metav1.NamespaceAll))
		if apierrors.IsForbidden(err) {
			err = list(r.ctx, into, clientFor(r.namespace))
			if err == nil {
				r.addGap(Gap{Resource: resource, Except: r.namespace})
			}
		}
		return r.handleListError(resource, err)
	})
}

func list[T, List runtime.Object](ctx context.Context, into *[]T, client lister[List]) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	})
	return pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		*into = append(*into, Trim(object).(T))
		return nil
	})
}
