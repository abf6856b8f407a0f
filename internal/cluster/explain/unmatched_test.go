package explain

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/clustertest"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

func TestTheMistakeInARequestIsNamed(t *testing.T) {
	converted := func(device conversion.Device, class, model string) func(scene) {
		return func(s scene) {
			pod := s.AddT4("gpu-1").Wait("p", class, 1, clustertest.Selector("productName", model))
			pod.Spec.ResourceClaims[0].ResourceClaimTemplateName = new(conversion.Request{Device: device, Count: 1, MiB: 3000}.TemplateName())
			pod.Annotations = map[string]string{v1alpha1.AnnotationGPUChoice: conversion.Choice{conversion.UseType: {model}}.String()}
		}
	}
	runCases(t, map[string]podCase{
		"an unknown capacity": {func(s scene) {
			s.AddTwin("gpu-0").WaitForShare("p", 1, 0).Request().Capacity.Requests["cores"] = resource.MustParse("20")
		}, NoSuchDevice, `capacity cores, which no device .* one of compute, memory, shares\.`, "selectors"},
		"a model that is not there": {converted(conversion.GPU, clustertest.SharedGPU, "A100"),
			NoSuchDevice, `nvidia.com/use-gputype=A100 .* are: Tesla T4\.`, "selectors|MIG"},
		"isolation on a model without MIG": {converted(conversion.MIG, mig, "T4"),
			NoSuchDevice, `needs a MIG partition .*kerf.dev/isolation=hardware.*use-gputype=T4 .* are: NVIDIA A30\.`, "selectors"},
	})
}
