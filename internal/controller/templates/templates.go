// Package templates creates the ResourceClaimTemplates that pods name, and deletes them once no pod does.
//
// An admission policy can make a pod refer to a template, but cannot create one. So the policy puts what the pod
// asks for into the template's name, and this package turns the name into the template. Kubernetes then makes the claim,
// which the pod owns. A dry run, or a pod that a later step of admission refuses, therefore leaves nothing behind.
package templates

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/snapshot"
)

// Prefix starts the name of each of the controller's templates. The chart's policy lets the controller write no other.
const Prefix = v1alpha1.TemplatePrefix

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	controllerName = "kerf-controller"
	// digestLabel tells whether a template is up to date. Its stored spec cannot, since admission may have changed that.
	digestLabel = "kerf.dev/spec-digest"
	// templateIndex finds the pods that need a template.
	templateIndex = "kerf.dev/template"

	// recheckPeriod bounds how long a template stays as it is after the hardware that it depends on has changed.
	recheckPeriod = 15 * time.Second

	reasonNotCreated = snapshot.ReasonTemplateNotCreated
	reasonForeign    = "ForeignTemplate"
)

// Source says which claims the names of some templates stand for.
type Source interface {
	// Knows reports whether a name is one of the source's.
	Knows(name string) bool
	// Spec returns the claim for such a name, given the pods that need it. The pods are told of an error.
	Spec(ctx context.Context, name string, pods []corev1.Pod) (resourceapi.ResourceClaimSpec, error)
}

// SpecFunc is a Source whose claims depend on nothing but the name. It returns false if the name is not one of its own.
type SpecFunc func(name string) (resourceapi.ResourceClaimSpec, bool)

// Knows implements Source.
func (f SpecFunc) Knows(name string) bool {
	_, known := f(name)
	return known
}

// Spec implements Source.
func (f SpecFunc) Spec(_ context.Context, name string, _ []corev1.Pod) (resourceapi.ResourceClaimSpec, error) {
	spec, _ := f(name)
	return spec, nil
}

// Setup adds the job to a manager. Of several sources, the first that knows a name gives the template.
func Setup(ctx context.Context, manager ctrl.Manager, sources ...Source) error {
	if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, templateIndex, neededTemplates); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).Named("templates").
		For(&resourceapi.ResourceClaimTemplate{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) (requests []ctrl.Request) {
			for _, name := range neededTemplates(pod) {
				requests = append(requests, ctrl.Request{NamespacedName: types.NamespacedName{Namespace: pod.GetNamespace(), Name: name}})
			}
			return requests
		})).
		Complete(&reconciler{client: manager.GetClient(), recorder: manager.GetEventRecorder(controllerName), sources: sources})
}

// neededTemplates returns the names with Prefix that a pod refers to. A running pod keeps its template, so that more pods of
// its kind can start while the controller is down. So does one that has ended, or Kubernetes would keep warning it of the loss.
func neededTemplates(object client.Object) (names []string) {
	for _, claim := range object.(*corev1.Pod).Spec.ResourceClaims {
		if name := claim.ResourceClaimTemplateName; name != nil && strings.HasPrefix(*name, Prefix) {
			names = append(names, *name)
		}
	}
	return names
}

type reconciler struct {
	client   client.Client
	recorder events.EventRecorder
	sources  []Source
}

// Reconcile makes a template exist for as long as a pod needs it. It leaves alone a template that someone else has made.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	source := slices.IndexFunc(r.sources, func(s Source) bool { return s.Knows(request.Name) })
	if source < 0 {
		return ctrl.Result{}, nil
	}
	var pods corev1.PodList
	needing := client.MatchingFields{templateIndex: request.Name}
	if err := r.client.List(ctx, &pods, client.InNamespace(request.Namespace), needing, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	var template resourceapi.ResourceClaimTemplate
	err := r.client.Get(ctx, request.NamespacedName, &template)
	exists := err == nil
	switch {
	case client.IgnoreNotFound(err) != nil || !exists && len(pods.Items) == 0:
		return ctrl.Result{}, client.IgnoreNotFound(err)
	case exists && template.Labels[managedByLabel] != controllerName:
		r.warn(pods.Items, reasonForeign, fmt.Sprintf("Kerf did not make the ResourceClaimTemplate %s, so the pod may get other devices "+
			"than it asked for. Give that template another name, and create the pod again.", request.Name))
		return ctrl.Result{}, nil
	case len(pods.Items) == 0:
		return ctrl.Result{}, r.delete(ctx, &template)
	}

	spec, err := r.sources[source].Spec(ctx, request.Name, pods.Items)
	switch {
	case err != nil:
		r.warn(pods.Items, reasonNotCreated, fmt.Sprintf("Kerf cannot write the ResourceClaimTemplate %s: %s.", request.Name, err))
	case !exists:
		return ctrl.Result{}, r.create(ctx, request.NamespacedName, spec, pods.Items)
	case template.Labels[digestLabel] != digest(spec):
		// A template cannot be changed. Its deletion leads to the next call, which creates it anew.
		return ctrl.Result{}, r.delete(ctx, &template)
	}
	return ctrl.Result{RequeueAfter: recheckPeriod}, nil
}

func digest(spec resourceapi.ResourceClaimSpec) string {
	encoded, _ := spec.Marshal() // fails only for a type that protobuf lacks
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

func (r *reconciler) delete(ctx context.Context, template *resourceapi.ResourceClaimTemplate) error {
	return client.IgnoreNotFound(r.client.Delete(ctx, template, client.Preconditions{UID: &template.UID}))
}

func (r *reconciler) create(ctx context.Context, key types.NamespacedName, spec resourceapi.ResourceClaimSpec, pods []corev1.Pod) error {
	labels := map[string]string{managedByLabel: controllerName, digestLabel: digest(spec)}
	template := &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labels},
		Spec:       resourceapi.ResourceClaimTemplateSpec{Spec: spec},
	}
	err := r.client.Create(ctx, template)
	if client.IgnoreAlreadyExists(err) == nil {
		return nil
	}
	r.warn(pods, reasonNotCreated, fmt.Sprintf("The pod waits until Kerf can create its ResourceClaimTemplate: %.800s", err))
	return fmt.Errorf("create the ResourceClaimTemplate %s: %w", key, err)
}

// warn sends an event to those of the pods that have no node yet.
func (r *reconciler) warn(pods []corev1.Pod, reason, message string) {
	for _, pod := range slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		r.recorder.Eventf(&pod, nil, corev1.EventTypeWarning, reason, "CreateTemplate", "%s", message)
	}
}
