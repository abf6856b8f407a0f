package hami

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The annotations with which a pod chooses among HAMi's chips.
const (
	useType, avoidType = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
	useUUID, avoidUUID = "nvidia.com/use-gpuuuid", "nvidia.com/nouse-gpuuuid"
	numaBind           = "nvidia.com/numa-bind"
	gpuMode, npuMode   = "nvidia.com/vgpu-mode", "huawei.com/vnpu-mode"
	gpuPolicy          = "hami.io/gpu-scheduler-policy"
)

var npuChoice = regexp.MustCompile(`^hami\.io/(no-)?use-Ascend[\w-]{1,16}-uuid$`)

// annotations are what a pod's annotations ask of HAMi.
type annotations struct {
	// gpuKeys are the keys of the annotations that choose GPUs, and gpus is their choice.
	gpuKeys []string
	gpus    gpuChoice
	// selectors has gpus in CEL, one selector to a line, for whole GPUs and for partitions.
	selectors map[deviceType]string
	// modelRestrictions has the models that gpus.types allows, which limit the size of a partition.
	modelRestrictions []modelRestriction
	// badChoice is the key of a list of GPUs that cannot be put into a selector.
	badChoice string
	// npuChoice is the key of a list of NPUs.
	npuChoice string
	// softGPU and softNPU say that the pod asks to be shared in software.
	softGPU, softNPU bool
	// oneNUMANode says that a container's GPUs must be on one NUMA node.
	oneNUMANode bool
	// aloneOnGPU says that no other pod may use the pod's GPUs.
	aloneOnGPU bool
	// preferences are the keys that only ranked the nodes and the chips that fit.
	preferences []string
}

// gpuChoice is the GPUs that a pod may get. An empty list rules nothing out.
type gpuChoice struct {
	// types and avoidedTypes are parts of a model's name, in lower case.
	types, avoidedTypes []string
	uuids, avoidedUUIDs []string
}

func (t modelTable) readAnnotations(mapping *yaml.Node) *annotations {
	a := &annotations{}
	for key, node := range entries(mapping) {
		value := strings.TrimSpace(text(node))
		if value == "" {
			continue
		}
		switch key {
		case useType:
			a.gpus.types = a.readTypes(key, value)
		case avoidType:
			a.gpus.avoidedTypes = a.readTypes(key, value)
		case useUUID:
			a.gpus.uuids = a.readList(key, value)
		case avoidUUID:
			a.gpus.avoidedUUIDs = a.readList(key, value)
		case numaBind:
			a.oneNUMANode, _ = strconv.ParseBool(value) // HAMi too takes any other text for false
		case gpuMode:
			a.softGPU = !strings.Contains(value, "mig")
		case npuMode:
			a.softNPU = value == "hami-core"
		case gpuPolicy, "hami.io/device-scoring-weights":
			a.preferences = append(a.preferences, key)
			if key == gpuPolicy && strings.Contains(value, "mutex") {
				a.aloneOnGPU = true
			}
		default:
			if npuChoice.MatchString(key) {
				a.npuChoice = key
			}
		}
	}
	a.selectors = map[deviceType]string{wholeGPU: a.gpus.selectors("uuid"), mig: a.gpus.selectors("parentUUID")}
	a.modelRestrictions = t.restrictionTo(a.gpus.types, "the annotation "+useType)
	return a
}

// listEntry matches text that needs no escaping inside a CEL string.
var listEntry = regexp.MustCompile(`^[\w .+/()-]{1,64}$`)

// maxEntries keeps a selector within the length and the cost that the API server allows.
const maxEntries = 64

func (a *annotations) readList(key, value string) (list []string) {
	a.gpuKeys = append(a.gpuKeys, key)
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		if !listEntry.MatchString(entry) || len(list) == maxEntries {
			a.badChoice = key
			return nil
		}
		list = append(list, entry)
	}
	if len(list) == 0 {
		a.badChoice = key
	}
	return list
}

// readTypes reads a list of models as HAMi does, which ignores case and may put "NVIDIA-" before a model's name.
func (a *annotations) readTypes(key, value string) []string {
	types := a.readList(key, value)
	for i, name := range types {
		types[i] = strings.TrimPrefix(strings.ToLower(name), "nvidia-")
	}
	return types
}

// selectors returns the choice in CEL. uuidAttribute is the attribute that has the GPU's UUID.
func (c gpuChoice) selectors(uuidAttribute string) string {
	var selectors []string
	attributes := fmt.Sprintf("device.attributes['%s']", gpuDriver)
	list := func(entries []string) string { return "['" + strings.Join(entries, "', '") + "']" }
	hasType := func(types []string) string {
		return fmt.Sprintf("%s.exists(part, %s.productName.lowerAscii().contains(part))", list(types), attributes)
	}
	hasUUID := func(uuids []string) string { return fmt.Sprintf("%s.%s in %s", attributes, uuidAttribute, list(uuids)) }
	if len(c.types) > 0 {
		selectors = append(selectors, hasType(c.types))
	}
	if len(c.avoidedTypes) > 0 {
		selectors = append(selectors, "!"+hasType(c.avoidedTypes))
	}
	if len(c.uuids) > 0 {
		selectors = append(selectors, hasUUID(c.uuids))
	}
	if len(c.avoidedUUIDs) > 0 {
		selectors = append(selectors, "!("+hasUUID(c.avoidedUUIDs)+")")
	}
	return strings.Join(selectors, "\n")
}

// choosingKey returns one of the keys that narrow the chips that the pod may get, or "".
func (a *annotations) choosingKey() string {
	if len(a.gpuKeys) > 0 {
		return a.gpuKeys[0]
	}
	return a.npuChoice
}
