package templates

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

const (
	team  = "team"
	known = Prefix + "known"
)

var knownSpec = resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "chips"}}}}

type fixture struct {
	*reconciler
	t      *testing.T
	events chan string
}

func newFixture(t *testing.T, funcs interceptor.Funcs, objects ...client.Object) fixture {
	recorder := events.NewFakeRecorder(10)
	store := fake.NewClientBuilder().WithIndex(&corev1.Pod{}, templateIndex, neededTemplates).WithInterceptorFuncs(funcs)
	specOf := func(name string) (resourceapi.ResourceClaimSpec, bool) { return knownSpec, name == known }
	return fixture{&reconciler{store.WithObjects(objects...).Build(), recorder, []Source{SpecFunc(specOf)}}, t, recorder.Events}
}

// reconcile returns the templates that exist afterwards.
func (f fixture) reconcile(name string) []resourceapi.ResourceClaimTemplate {
	_, err := f.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: types.NamespacedName{Namespace: team, Name: name}})
	require.NoError(f.t, err)
	var list resourceapi.ResourceClaimTemplateList
	require.NoError(f.t, f.client.List(f.t.Context(), &list))
	return list.Items
}

func podNaming(namespace, name, template string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{Name: "claim", ResourceClaimTemplateName: &template}}},
	}
}

func TestTemplateLastsWhileAPodNeedsIt(t *testing.T) {
	first, second := podNaming(team, "first", known), podNaming(team, "second", known)
	f := newFixture(t, interceptor.Funcs{}, first, second, podNaming("other", "elsewhere", known))
	created := f.reconcile(known)
	require.Len(t, created, 1)
	require.Equal(t, knownSpec, created[0].Spec.Spec)

	require.NoError(t, f.client.Delete(t.Context(), first))
	require.Equal(t, created, f.reconcile(known))

	second.Status.Phase = corev1.PodSucceeded
	require.NoError(t, f.client.Status().Update(t.Context(), second))
	require.Equal(t, created, f.reconcile(known))

	require.NoError(t, f.client.Delete(t.Context(), second))
	require.Empty(t, f.reconcile(known))
	require.Empty(t, f.reconcile(known))
	require.Empty(t, f.events)
}

func TestUnknownNameGetsNoTemplate(t *testing.T) {
	f := newFixture(t, interceptor.Funcs{}, podNaming(team, "pod", Prefix+"other"))
	require.Empty(t, f.reconcile(Prefix+"other"))
}

func TestForeignTemplateIsLeftAlone(t *testing.T) {
	pod := podNaming(team, "pod", known)
	foreign := &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: known}}
	f := newFixture(t, interceptor.Funcs{}, pod, foreign)
	require.Empty(t, f.reconcile(known)[0].Spec.Spec.Devices.Requests)
	require.Len(t, f.events, 1)
	require.Contains(t, <-f.events, reasonForeign)

	require.NoError(t, f.client.Delete(t.Context(), pod))
	require.Len(t, f.reconcile(known), 1)
}

func TestPodLearnsWhyItsTemplateIsMissing(t *testing.T) {
	refusal := errors.New("exceeded quota")
	refuse := func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error { return refusal }
	f := newFixture(t, interceptor.Funcs{Create: refuse}, podNaming(team, "pod", known))
	_, err := f.Reconcile(t.Context(), ctrl.Request{NamespacedName: types.NamespacedName{Namespace: team, Name: known}})
	require.ErrorIs(t, err, refusal)
	require.Len(t, f.events, 1)
	require.Contains(t, <-f.events, "exceeded quota")
}
