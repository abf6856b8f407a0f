package templates

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

// addTwin publishes a twin, and starts the source anew so that it reads the slices again.
func (f fixture) addTwin(name, memory string) {
	twin := resourceapi.Device{
		Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"type": {StringValue: new("shared-gpu")}},
		Capacity:   map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse(memory)}},
	}
	require.NoError(f.t, f.client.Create(f.t.Context(), &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.ResourceSliceSpec{Driver: "gpu.nvidia.com", Devices: []resourceapi.Device{twin}},
	}))
	f.sources = []Source{&Shares{Slices: f.client}}
}

func TestPercentageFollowsTheClustersGPUs(t *testing.T) {
	const name = "kerf-share-gpu-1x-50pct-0c"
	f := newFixture(t, interceptor.Funcs{}, podNaming(team, "pod", name))
	f.sources = []Source{&Shares{Slices: f.client}}
	require.Empty(t, f.reconcile(name))
	require.Contains(t, <-f.events, "no GPU that can be shared")

	f.addTwin("first", "20Gi")
	created := f.reconcile(name)
	require.Equal(t, "10Gi", new(created[0].Spec.Spec.Devices.Requests[0].Exactly.Capacity.Requests["memory"]).String())
	f.addTwin("alike", "20Gi")
	require.Equal(t, created, f.reconcile(name))

	f.addTwin("larger", "80Gi")
	require.Empty(t, f.reconcile(name))
	require.Len(t, f.reconcile(name)[0].Spec.Spec.Devices.Requests[0].FirstAvailable, 2)
	require.Empty(t, f.events)
}

func TestEditedChoiceDoesNotGetIntoTheTemplate(t *testing.T) {
	choice := conversion.Choice{conversion.UseType: {"A100"}}
	name := conversion.Request{Device: conversion.GPU, Count: 1, MiB: 1, ChoiceHash: choice.Hash()}.TemplateName()
	edited, intact := podNaming(team, "edited", name), podNaming(team, "intact", name)
	edited.Annotations = map[string]string{v1alpha1.AnnotationGPUChoice: conversion.UseType + "=T4"}
	intact.Annotations = map[string]string{v1alpha1.AnnotationGPUChoice: choice.String()}
	f := newFixture(t, interceptor.Funcs{}, edited)
	f.sources = []Source{&Shares{}}
	require.Empty(t, f.reconcile(name))
	require.Contains(t, <-f.events, "has been changed")

	require.NoError(t, f.client.Create(t.Context(), intact))
	require.Contains(t, f.reconcile(name)[0].Spec.Spec.Devices.Requests[0].Exactly.Selectors[0].CEL.Expression, "['a100']")
}
