// Package claimtemplate builds the ResourceClaimTemplates that Kerf's commands print.
package claimtemplate

import (
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// New returns a template without a name. It has one request, named "device", for count devices of a class
// that satisfy every CEL expression.
func New(class string, count int64, expressions []string) *resourceapi.ResourceClaimTemplate {
	request := &resourceapi.ExactDeviceRequest{DeviceClassName: class, Count: count}
	for _, expression := range expressions {
		request.Selectors = append(request.Selectors, resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}})
	}
	template := &resourceapi.ResourceClaimTemplate{
		TypeMeta: metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
	}
	template.Spec.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "device", Exactly: request}}
	return template
}
