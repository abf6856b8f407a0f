package topology

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/vendors"
	"github.com/kerf-dra/kerf/internal/controller/model"
)

// The keys of the ConfigMap, which the chart's policies read. A RESOURCE has "_" in place of its "/".
const (
	// keyClass, followed by RESOURCE, has the class that serves an extended resource.
	keyClass = "class."
	// keyPlugin, followed by RESOURCE, is there while a device plugin offers the resource on some node.
	keyPlugin = "device-plugin."
	// keyTemplate, followed by COUNT.CLASS, has the template that takes the place of such a limit.
	keyTemplate = "template."
	// keyMatch, followed by COUNT.CLASS, lists the attributes that the devices of such a request must have in common.
	keyMatch = "match."
	// keySizes, followed by CLASS, lists the counts that can work. Without it, any count can.
	keySizes = "sizes."
	// keyRefusal, followed by CLASS, says why no other count can work.
	keyRefusal = "refusal."
	// keyHardware has the hardware that the cluster has had. No policy reads it.
	keyHardware = "hardware"
)

// Rules returns the data of the policies' ConfigMap, given its previous data.
func Rules(ctx context.Context, view *model.View, previous map[string]string) map[string]string {
	byClass := survey(ctx, view)
	recall(view, byClass, previous[keyHardware])
	data := map[string]string{keyHardware: remember(byClass)}
	for class, h := range byClass {
		rules := h.rules(class)
		if len(rules) == 0 {
			continue
		}
		maps.Copy(data, rules)
		for _, resource := range resourcesOf(view, class) {
			key := strings.ReplaceAll(string(resource), "/", "_")
			data[keyClass+key] = class
			if slices.ContainsFunc(view.Nodes, func(node *cluster.Node) bool { return hasDevicePlugin(node, resource) }) {
				data[keyPlugin+key] = "true"
			}
		}
	}
	// One class with a very long name must not cost the others their rules.
	maps.DeleteFunc(data, func(key, _ string) bool { return len(validation.IsConfigMapKey(key)) > 0 })
	return data
}

// resourcesOf returns the extended resources that a class serves. Kubernetes charges a claim to a quota on the class's
// implicit resource only if the class names a resource too, so any other class counts as serving none.
func resourcesOf(view *model.View, class string) []corev1.ResourceName {
	named := view.Class(class).Spec.ExtendedResourceName
	if named == nil || view.ClassFor(corev1.ResourceName(*named)) != class {
		return nil
	}
	return []corev1.ResourceName{corev1.ResourceName(*named), corev1.ResourceName(resourceapi.ResourceDeviceClassPrefix + class)}
}

// hasDevicePlugin decides as the scheduler does. A plugin that has been removed leaves an amount of zero.
func hasDevicePlugin(node *cluster.Node, resource corev1.ResourceName) bool {
	return node.Object != nil && !node.Object.Status.Allocatable.Name(resource, "").IsZero()
}

func (h hardware) onePerContainer() bool { return h.vendor().DeviceTypes[h.Type].OnePerContainer }

// rules returns the entries of the ConfigMap that concern a class.
func (h hardware) rules(class string) map[string]string {
	rules := map[string]string{}
	if sizes, refusal := h.sizes(); refusal != "" {
		rules[keySizes+class], rules[keyRefusal+class] = join(sizes, ","), refusal
	}
	for count := 2; count <= resourceapi.AllocationResultsMaxSize; count++ {
		if !h.needsConstraint(count) {
			continue
		}
		key := fmt.Sprintf("%d.%s", count, class)
		name := demand{vendor: h.vendor(), class: class, count: count, topologies: h.topologiesFor(count)}.templateName()
		if _, valid := parseTemplateName(name); valid {
			rules[keyTemplate+key] = name
		}
		if attributes := h.commonAttributes(count); len(attributes) > 0 {
			rules[keyMatch+key] = strings.Join(attributes, ",")
		}
	}
	return rules
}

// sizes returns the counts that some of the hardware allows, and why no other works. The reason is empty if any count does.
func (h hardware) sizes() (sizes []int, refusal string) {
	if h.onePerContainer() {
		return []int{1}, fmt.Sprintf("a container can use only one %s; ask for 1 of a larger size, or for whole chips",
			h.vendor().DeviceTypes[h.Type].Name)
	}
	allowed, servers := sets.New[int](), sets.New[string]()
	for _, set := range h.ChipSets {
		topology := h.topologyOf(set)
		if topology.Sizes == nil {
			return nil, ""
		}
		allowed.Insert(topology.Sizes...)
		servers.Insert(topology.Hardware)
	}
	if len(allowed) == 0 {
		return nil, ""
	}
	sizes = sets.List(allowed)
	return sizes, fmt.Sprintf("on %s a job works only with %s chips; ask for one of these counts",
		strings.Join(sets.List(servers), " or "), listOf(sizes))
}

// needsConstraint reports whether a bare count could get a set that does not work, where a constraint would get one that does.
func (h hardware) needsConstraint(count int) bool {
	if len(h.topologiesFor(count)) == 0 {
		return false
	}
	return h.couldMixModels(count) || slices.ContainsFunc(h.ChipSets, func(set chipSet) bool {
		topology := h.topologyOf(set)
		return set.Chips >= count &&
			(!topology.Allows(count) || topology.NeedsOneGroup(count) && set.Groups > 1 || topology.NeedsPairs(count) && set.Chips > count)
	})
}

// couldMixModels reports whether a bare count could get several models, although some node has enough chips of one.
func (h hardware) couldMixModels(count int) bool {
	return slices.ContainsFunc(h.ChipSets, func(set chipSet) bool { return set.others > 0 && set.Chips+set.others >= count }) &&
		slices.ContainsFunc(h.ChipSets, func(set chipSet) bool { return set.Chips >= count })
}

// topologiesFor returns the hardware's topologies that allow a count, by name.
func (h hardware) topologiesFor(count int) (topologies []vendors.Topology) {
	for _, set := range h.ChipSets {
		if topology := h.topologyOf(set); topology.Allows(count) {
			topologies = append(topologies, topology)
		}
	}
	slices.SortFunc(topologies, func(a, b vendors.Topology) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(topologies, func(a, b vendors.Topology) bool { return a.Name == b.Name })
}

// commonAttributes returns the constraints for a request that a user has written. Containers may refer to the request by
// name, so it cannot be split into pairs. A group is required only if every node that could serve the request requires it.
func (h hardware) commonAttributes(count int) (attributes []string) {
	if h.couldMixModels(count) {
		attributes = append(attributes, h.Driver+"/"+modelAttribute)
	}
	groups := sets.New[string]()
	for _, set := range h.ChipSets {
		switch topology := h.topologyOf(set); {
		case set.Chips < count || !topology.Allows(count):
		case topology.NeedsOneGroup(count):
			groups.Insert(topology.Group)
		default:
			return attributes
		}
	}
	if len(groups) == 1 {
		attributes = append(attributes, h.Driver+"/"+sets.List(groups)[0])
	}
	return attributes
}

func join(numbers []int, separator string) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.Itoa(number)
	}
	return strings.Join(words, separator)
}

// listOf words two or more numbers as "1, 2 or 4".
func listOf(numbers []int) string {
	last := len(numbers) - 1
	return fmt.Sprintf("%s or %d", join(numbers[:last], ", "), numbers[last])
}
