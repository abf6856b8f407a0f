package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

const whyPartition = "The pod needs a MIG partition in place of a share, because its namespace has the label " +
	v1alpha1.LabelIsolation + "=" + v1alpha1.IsolationHardware + " or its annotation vgpu-mode is mig."

// answerNoSuchDevice names the mistake in a request that matches nothing, as far as that can be told.
func (q query) answerNoSuchDevice(ctx context.Context, v verdict, nodes []*cluster.Node) Answer {
	a := Answer{Cause: NoSuchDevice, Message: "On every node, " + v.detail + ".", Remedy: "Check the class and the selectors."}
	if len(nodes) < len(q.Nodes) {
		a.Message = fmt.Sprintf("On %s, %s.", nodes[0].Name, v.detail)
	}
	for _, claim := range slices.Backward(q.claims) {
		alone := query{Explainer: q.Explainer, claims: []*resourceapi.ResourceClaim{claim}}
		_, unmatched := alone.matchRequests(ctx, nodes[0])
		if unmatched == nil {
			continue
		}
		a.Remedy = q.suggestDevices(ctx, *unmatched)
		if alternatives := cluster.Alternatives(*unmatched); len(alternatives) > 0 {
			offered := q.selectedByClass(ctx, alternatives[0].DeviceClassName, q.sampleDevices(allVendors))
			return q.withConversion(claim, offered, withUnknownCapacity(alternatives[0], offered, a))
		}
		break
	}
	return a
}

// withUnknownCapacity names a capacity that an alternative asks for, and that none of the devices of its class has.
func withUnknownCapacity(alternative cluster.Alternative, offered []*cluster.Device, a Answer) Answer {
	if alternative.Capacity == nil || len(offered) == 0 {
		return a
	}
	known := sets.New[string]()
	for _, d := range offered {
		for name := range d.Capacity {
			known.Insert(string(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(alternative.Capacity.Requests)) {
		if !known.Has(string(name)) {
			a.Message += fmt.Sprintf(" It asks for the capacity %s, which no device of class %s has.", name, alternative.DeviceClassName)
			a.Remedy = "Under capacity.requests, ask for " + oneOf(sets.List(known))
			break
		}
	}
	return a
}

// withConversion speaks of what the pod's author wrote, if Kerf has made the claim from that. offered are the devices of its class.
func (q query) withConversion(claim *resourceapi.ResourceClaim, offered []*cluster.Device, a Answer) Answer {
	if _, converted := q.convertedRequest(claim); !converted {
		return a
	}
	choice, _ := conversion.ParseChoice(q.pod.Annotations[v1alpha1.AnnotationGPUChoice]) // the controller reports an edited one
	delete(choice, conversion.NUMABind)
	chosen := strings.ReplaceAll(choice.String(), ";", " and ")
	models := sets.New[string]()
	for _, d := range offered {
		models.Insert(d.Model())
	}
	modelList := strings.Join(sets.List(models), ", ")

	switch partition := q.needsPartition(claim); {
	case partition && len(offered) == 0:
		a.Message, a.Remedy = whyPartition+" No GPU offers partitions.", "Add a GPU with MIG, or run the pod where it may have a share."
	case partition && chosen != "":
		a.Message = fmt.Sprintf("%s No GPU that the pod allows with %s has one that is large enough.", whyPartition, chosen)
		a.Remedy = "Change the pod's annotations, or ask for less. The GPUs with partitions are: " + modelList + "."
	case partition:
		a.Message, a.Remedy = whyPartition+" No GPU has one that is large enough.", "Ask for less; `kubectl kerf free` lists the partitions."
	case chosen != "" && len(offered) > 0:
		a.Message = fmt.Sprintf("No GPU that the pod allows with %s can serve it.", chosen)
		a.Remedy = "Change the pod's annotations. The GPUs for such a request are: " + modelList + "."
	}
	return a
}

// convertedRequest returns what the pod asked for, if Kerf has turned that into the claim.
func (q query) convertedRequest(claim *resourceapi.ResourceClaim) (conversion.Request, bool) {
	if q.pod == nil {
		return conversion.Request{}, false
	}
	for _, reference := range q.pod.Spec.ResourceClaims {
		name, _, _ := resourceclaim.Name(q.pod.Pod, &reference) // missingClaim has reported a claim without a name
		if name != nil && *name == claim.Name && reference.ResourceClaimTemplateName != nil {
			return conversion.ParseTemplateName(*reference.ResourceClaimTemplateName)
		}
	}
	return conversion.Request{}, false
}

// needsPartition reports whether Kerf has made the claim for a partition, where the pod asked for a share.
func (q query) needsPartition(claim *resourceapi.ResourceClaim) bool {
	request, converted := q.convertedRequest(claim)
	return converted && request.Device == conversion.MIG && !request.WholeGPUs()
}
