package hami

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/internal/util/claimtemplate"
)

const gpuDriver, npuDriver = "gpu.nvidia.com", "npu.huawei.com"

// deviceType is the `type` attribute of the devices that a claim asks for.
type deviceType string

const wholeGPU, mig, vnpu deviceType = "gpu", "mig", "vnpu"

// template asks for the smallest devices of a type that have some memory.
type template struct {
	namespace string
	device    deviceType
	// model, if set, is the NPU's.
	model      string
	mib, count int64
	// choice has the selectors that the pod's annotations amount to, one to a line.
	choice string
}

// name is the same for the same request, so that files which are converted apart agree on a template.
func (t template) name() string {
	name := strings.ToLower(cmp.Or(t.model, string(t.device)))
	if t.mib > 0 {
		name += fmt.Sprintf("-%dmi", t.mib)
	}
	if t.count > 1 {
		name += fmt.Sprint("-x", t.count)
	}
	if t.choice != "" {
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(t.choice)))
	}
	return name
}

func (t template) object() *resourceapi.ResourceClaimTemplate {
	class, driver := string(t.device)+".nvidia.com", gpuDriver
	if t.device == vnpu {
		class, driver = "vnpu.huawei.com", npuDriver
	}
	var conditions []string
	if t.mib > 0 {
		conditions = append(conditions, fmt.Sprintf("device.capacity['%s'].memory.compareTo(quantity('%dMi')) >= 0", driver, t.mib))
	}
	if t.model != "" {
		conditions = append(conditions, fmt.Sprintf("device.attributes['%s'].productName == '%s'", driver, t.model))
	}
	if t.choice != "" {
		conditions = append(conditions, strings.Split(t.choice, "\n")...)
	}
	object := claimtemplate.New(class, t.count, conditions)
	object.Namespace = t.namespace
	object.Name = t.name()
	return object
}

// encode writes the template as YAML in the style of the other documents, without the empty spec.metadata.
func (t template) encode() ([]byte, error) {
	data, err := k8syaml.Marshal(t.object())
	if err != nil {
		return nil, err
	}
	document := &yaml.Node{}
	if err := yaml.Unmarshal(data, document); err != nil {
		return nil, err
	}
	remove(get(document.Content[0], "spec"), "metadata")
	return marshal(document)
}
