package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// store has objects by their type. An object is never changed once it is stored.
// It is far faster than controller-runtime's fake client, which encodes each object that is read.
type store map[reflect.Type][]client.Object

// change is one event of a watch.
type change struct {
	object  client.Object
	deleted bool
}

func (s store) find(kind reflect.Type, key client.ObjectKey) (index int, found bool) {
	return slices.BinarySearchFunc(s[kind], key, func(o client.Object, key client.ObjectKey) int {
		return cmp.Or(cmp.Compare(o.GetNamespace(), key.Namespace), cmp.Compare(o.GetName(), key.Name))
	})
}

func (s store) apply(c change) {
	kind := reflect.TypeOf(c.object)
	switch i, found := s.find(kind, client.ObjectKeyFromObject(c.object)); {
	case c.deleted && found:
		s[kind] = slices.Delete(s[kind], i, i+1)
	case found:
		s[kind][i] = c.object
	case !c.deleted:
		s[kind] = slices.Insert(s[kind], i, c.object)
	}
}

// current returns the stored object of the same type and name as another, or nil.
func (s store) current(object client.Object) client.Object {
	kind := reflect.TypeOf(object)
	if i, found := s.find(kind, client.ObjectKeyFromObject(object)); found {
		return s[kind][i]
	}
	return nil
}

// all returns the objects of one type, sorted by name.
func all[T client.Object](s store) (objects []T) {
	for _, object := range s[reflect.TypeFor[T]()] {
		objects = append(objects, object.(T))
	}
	return objects
}

func (s store) matching(kind reflect.Type, options *client.ListOptions) (objects []client.Object) {
	for _, object := range s[kind] {
		if options.Namespace != "" && options.Namespace != object.GetNamespace() ||
			options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(object.GetLabels())) ||
			options.FieldSelector != nil && !options.FieldSelector.Matches(fieldsOf(object)) {
			continue
		}
		objects = append(objects, object)
	}
	return objects
}

func fieldsOf(object client.Object) fields.Set {
	if pod, isPod := object.(*corev1.Pod); isPod {
		return fields.Set{"spec.nodeName": pod.Spec.NodeName}
	}
	return fields.Set{"metadata.name": object.GetName()}
}

// reader is a client.Reader of a store.
type reader struct {
	store
	w *world
}

func (r reader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind := reflect.TypeOf(into)
	i, found := r.find(kind, key)
	if !found {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(r.w.misread(r.store[kind][i]).DeepCopyObject()).Elem())
	return nil
}

func (r reader) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	kind := reflect.PointerTo(reflect.ValueOf(into).Elem().FieldByName("Items").Type().Elem())
	var items []runtime.Object
	for _, object := range r.matching(kind, (&client.ListOptions{}).ApplyOptions(options)) {
		items = append(items, r.w.misread(object))
	}
	return meta.SetList(into, items)
}

// informers are a copy of the API server's objects that follows the changes of each type at its own pace.
type informers struct {
	store
	seen map[reflect.Type]int
	// version counts the changes that have arrived.
	version   int
	transform func(runtime.Object) runtime.Object
}

func newInformers(transform func(runtime.Object) runtime.Object) *informers {
	return &informers{store: store{}, seen: map[reflect.Type]int{}, transform: transform}
}

// catchUp applies the first count changes of one type.
func (n *informers) catchUp(kind reflect.Type, log []change, count int) {
	for ; n.seen[kind] < count; n.seen[kind]++ {
		c := log[n.seen[kind]]
		n.apply(change{n.transform(c.object.DeepCopyObject()).(client.Object), c.deleted})
		n.version++
	}
}

// controllerClient is the controller's client. It reads from the cache, and passes each write through world.write.
// The methods that the controller has no right to call are missing.
type controllerClient struct {
	client.Client
	w *world
}

func (c controllerClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return reader{c.w.cache.store, c.w}.Get(ctx, key, into)
}

func (c controllerClient) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	return reader{c.w.cache.store, c.w}.List(ctx, into, options...)
}

func (c controllerClient) Create(_ context.Context, o client.Object, _ ...client.CreateOption) error {
	return c.w.write("create", o, func() error {
		if o.GetName() == "" {
			o.SetName(fmt.Sprintf("%s%05d", o.GetGenerateName(), c.w.version))
		}
		if c.w.api.current(o) != nil {
			return apierrors.NewAlreadyExists(schema.GroupResource{}, o.GetName())
		}
		o.SetCreationTimestamp(metav1.NewTime(c.w.clock.Now()))
		c.w.put(o)
		return nil
	})
}

// Patch changes a pod's tolerations or a node's taints, as the controller's admission policy allows.
func (c controllerClient) Patch(_ context.Context, o client.Object, _ client.Patch, options ...client.PatchOption) error {
	return c.w.write("patch", o, func() error {
		if err := c.w.checkVersion(o); err != nil || len((&client.PatchOptions{}).ApplyOptions(options).DryRun) > 0 {
			return err
		}
		switch o := o.(type) {
		case *corev1.Pod:
			update(c.w, o, func(pod *corev1.Pod) { pod.Spec.Tolerations = o.Spec.Tolerations })
		case *corev1.Node:
			update(c.w, o, func(node *corev1.Node) { node.Spec.Taints = o.Spec.Taints })
		}
		return nil
	})
}

func (c controllerClient) Delete(_ context.Context, o client.Object, _ ...client.DeleteOption) error {
	return c.w.write("delete", o, func() error {
		if _, isPod := o.(*corev1.Pod); isPod {
			c.w.violate(budgetsHold, "pod %s was deleted, and not evicted", o.GetName())
		}
		if c.w.api.current(o) == nil {
			return apierrors.NewNotFound(schema.GroupResource{}, o.GetName())
		}
		c.w.remove(o)
		return nil
	})
}

func (c controllerClient) DeleteAllOf(_ context.Context, o client.Object, options ...client.DeleteAllOfOption) error {
	return c.w.write("deletecollection", o, func() error {
		for _, object := range c.w.api.matching(reflect.TypeOf(o), &(&client.DeleteAllOfOptions{}).ApplyOptions(options).ListOptions) {
			c.w.remove(object)
		}
		return nil
	})
}

func (c controllerClient) Status() client.SubResourceWriter { return subResourceClient{w: c.w} }

func (c controllerClient) SubResource(string) client.SubResourceClient {
	return subResourceClient{w: c.w}
}

type subResourceClient struct {
	client.SubResourceClient
	w *world
}

func (c subResourceClient) Update(_ context.Context, o client.Object, _ ...client.SubResourceUpdateOption) error {
	return c.w.write("update", o, func() error {
		err := c.w.checkVersion(o)
		if err == nil {
			c.w.put(o)
			c.w.checkOutcome(o.(*v1alpha1.Plan))
		}
		return err
	})
}

// Create is the Eviction API.
func (c subResourceClient) Create(_ context.Context, o, eviction client.Object, _ ...client.SubResourceCreateOption) error {
	options := eviction.(*policyv1.Eviction).DeleteOptions
	return c.w.write("evict", o, func() error {
		switch pod, found := c.w.api.current(o).(*corev1.Pod); {
		case !found:
			return apierrors.NewNotFound(schema.GroupResource{}, o.GetName())
		case pod.UID != *options.Preconditions.UID:
			return apierrors.NewConflict(schema.GroupResource{}, o.GetName(), errors.New("another UID"))
		default:
			return c.w.evict(pod, len(options.DryRun) > 0)
		}
	})
}

func (w *world) checkVersion(object client.Object) error {
	switch current := w.api.current(object); {
	case current == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, object.GetName())
	case current.GetResourceVersion() != object.GetResourceVersion():
		return apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("the object has changed"))
	}
	return nil
}

// put stores a copy of an object.
func (w *world) put(object client.Object) {
	object.SetResourceVersion(strconv.Itoa(w.version + 1))
	w.commit(change{object: object.DeepCopyObject().(client.Object)})
}

func (w *world) remove(object client.Object) { w.commit(change{object: object, deleted: true}) }

func (w *world) commit(c change) {
	kind := reflect.TypeOf(c.object)
	if w.log[kind] == nil {
		w.kinds = append(w.kinds, kind)
	}
	w.version++
	w.api.apply(c)
	w.log[kind] = append(w.log[kind], c)
}

// update changes the stored object that has the name of another.
func update[T client.Object](w *world, object T, change func(T)) {
	changed := w.api.current(object).DeepCopyObject().(T)
	change(changed)
	w.put(changed)
}
