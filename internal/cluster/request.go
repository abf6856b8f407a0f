package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/dynamic-resource-allocation/cel"
)

// celCache keeps compiled selectors, for the allocator and for Select.
var celCache = cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true})

// UnallocatedClaims returns the claims that must still be allocated for a pod to be scheduled.
// They include the claim that the scheduler would make for the pod's extended resources.
func (c *Cluster) UnallocatedClaims(pod *Pod) (claims []*resourceapi.ResourceClaim) {
	for _, claim := range pod.Claims {
		if claim.Status.Allocation == nil {
			claims = append(claims, claim.ResourceClaim)
		}
	}
	if pod.Status.ExtendedResourceClaimStatus != nil {
		return claims
	}
	if extended := c.extendedResourceClaim(pod); len(extended.Spec.Devices.Requests) > 0 {
		claims = append(claims, extended)
	}
	return claims
}

// extendedResourceClaim returns a claim with one request for each of the pod's extended resources that a class serves.
// Each request is named after its resource.
func (c *Cluster) extendedResourceClaim(pod *Pod) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-extended-resources"}}
	counts := pod.ExtendedResources()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		class := c.ClassFor(name)
		if class == "" {
			continue
		}
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{
			Name: string(name),
			Exactly: &resourceapi.ExactDeviceRequest{
				DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: counts[name],
			},
		})
	}
	return claim
}

// ExtendedResources returns how much of each extended resource the pod asks for. A request outweighs a limit, as in the scheduler.
// The two can differ only for a class's implicit resource, which needs no limit.
func (p *Pod) ExtendedResources() map[corev1.ResourceName]int64 {
	counts := map[corev1.ResourceName]int64{}
	amounts := podresource.PodLimits(p.Pod, podresource.PodResourcesOptions{})
	maps.Copy(amounts, podresource.PodRequests(p.Pod, podresource.PodResourcesOptions{}))
	for name, amount := range amounts {
		if strings.Contains(string(name), "/") && amount.Value() > 0 {
			counts[name] = amount.Value()
		}
	}
	return counts
}

// ClassFor returns the name of the DeviceClass that serves an extended resource, or "".
// Where several classes name the resource, the newest class serves it, as in the scheduler.
func (c *Cluster) ClassFor(resource corev1.ResourceName) string {
	if name, implicit := strings.CutPrefix(string(resource), resourceapi.ResourceDeviceClassPrefix); implicit {
		return name
	}
	var newest *resourceapi.DeviceClass
	for _, class := range c.Classes {
		if name := class.Spec.ExtendedResourceName; name == nil || *name != string(resource) {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp) {
			newest = class
		}
	}
	if newest == nil {
		return ""
	}
	return newest.Name
}

// Alternative is one way to satisfy a request: the request's `exactly`, or one entry of its `firstAvailable`.
type Alternative = resourceapi.DeviceSubRequest

// Alternatives returns the ways to satisfy a request, the preferred first.
func Alternatives(request resourceapi.DeviceRequest) []Alternative {
	exact := request.Exactly
	if exact == nil {
		return request.FirstAvailable
	}
	return []Alternative{{
		DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors, AllocationMode: exact.AllocationMode,
		Count: exact.Count, Tolerations: exact.Tolerations, Capacity: exact.Capacity,
	}}
}

// DevicesNeeded returns how many devices an alternative asks for, on a node where it selects this many.
func DevicesNeeded(alternative Alternative, selected int) int64 {
	if alternative.AllocationMode == resourceapi.DeviceAllocationModeAll {
		return int64(selected)
	}
	return max(alternative.Count, 1)
}

// Select returns those of the candidates that an alternative selects, free or not. A device on which a selector
// fails is left out, and the first such failure is returned beside the other devices.
func (c *Cluster) Select(ctx context.Context, candidates []*Device, alternative Alternative) (devices []*Device, err error) {
	class := c.Class(alternative.DeviceClassName)
	if class == nil {
		return nil, fmt.Errorf("there is no DeviceClass %s", alternative.DeviceClassName)
	}
	selectors := slices.Concat(class.Spec.Selectors, alternative.Selectors)
	if err := checkSelectors(selectors); err != nil {
		return nil, err
	}
	devices = FilterDevices(candidates, func(d *Device) bool { return d.hasCapacity(alternative.Capacity) })
	for _, selector := range selectors {
		compiled := celCache.GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return nil, compiled.Error
		}
		devices = FilterDevices(devices, func(d *Device) bool {
			matches, failure := d.matches(ctx, &compiled)
			if failure != nil && err == nil {
				err = fmt.Errorf("on device %s: %w", d.Name, failure)
			}
			return matches
		})
	}
	return devices, err
}

// hasCapacity reports whether the device, if no claim held it, would grant the amounts that a request names.
func (d *Device) hasCapacity(wanted *resourceapi.CapacityRequirements) bool {
	if wanted == nil {
		return true
	}
	for name, amount := range wanted.Requests {
		capacity, found := d.Capacity[name]
		if !found || capacity.Value.Cmp(amount) < 0 {
			return false
		}
	}
	if !d.Shareable() {
		return true
	}
	_, granted := d.amountsFor(wanted)
	return granted
}
