package claimtemplate

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// MaxClasses is how many classes one request can name.
const MaxClasses = resourceapi.FirstAvailableDeviceRequestMaxSize

// AskThrough makes the one request of a template ask through any of some classes, the preferred first. If the request has
// alternatives already, the classes take the place of the first.
//
// Kubernetes charges a claim to the quota of each class that the claim names, and to that of the class's extended resource.
// It does not look at the device that the claim gets.
func AskThrough(template *resourceapi.ResourceClaimTemplate, classes []string) {
	request := &template.Spec.Spec.Devices.Requests[0]
	if exact := request.Exactly; exact != nil {
		if len(classes) == 1 {
			exact.DeviceClassName = classes[0]
			return
		}
		request.Exactly = nil
		request.FirstAvailable = []resourceapi.DeviceSubRequest{{Count: exact.Count, Selectors: exact.Selectors, Capacity: exact.Capacity}}
	}
	var alternatives []resourceapi.DeviceSubRequest
	for _, class := range classes {
		alternative := *request.FirstAvailable[0].DeepCopy()
		alternative.Name, alternative.DeviceClassName = alternativeName(class, alternatives), class
		alternatives = append(alternatives, alternative)
	}
	request.FirstAvailable = slices.Replace(request.FirstAvailable, 0, 1, alternatives...)
}

// alternativeName makes a DNS label of a class's name, as 1g-10gb-mig of 1g.10gb.mig.nvidia.com.
func alternativeName(class string, earlier []resourceapi.DeviceSubRequest) string {
	labels := strings.Split(class, ".")
	name := strings.Join(labels[:max(len(labels)-2, 1)], "-")
	taken := slices.ContainsFunc(earlier, func(other resourceapi.DeviceSubRequest) bool { return other.Name == name })
	if taken || len(name) > validation.DNS1123LabelMaxLength {
		return fmt.Sprint("class-", len(earlier)+1)
	}
	return name
}
