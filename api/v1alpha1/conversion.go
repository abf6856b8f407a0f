package v1alpha1

const (
	// LabelConvert on a namespace, with the value "false", leaves alone the pods that were written for other projects.
	LabelConvert = "kerf.dev/convert"
	// AnnotationGPUChoice on a converted pod has the pod's choice of GPUs, which is too long for the name of a template.
	AnnotationGPUChoice = "kerf.dev/gpu-choice"
)

// Conversion says what the resources of pods that were written for HAMi mean. Its fields have the names that they have in
// HAMi's device config, and the same defaults. The chart and `kerf import hami` read it, and the node driver does not.
type Conversion struct {
	NVIDIA GPUConversion `json:"nvidia,omitzero"`
	// Ascend is by HAMi's word for a model, such as Ascend910B3.
	Ascend map[string]NPUConversion `json:"ascend,omitempty"`
}

// GPUConversion is the part of Conversion for NVIDIA GPUs.
type GPUConversion struct {
	ResourceCountName            string `json:"resourceCountName,omitempty"`
	ResourceMemoryName           string `json:"resourceMemoryName,omitempty"`
	ResourceMemoryPercentageName string `json:"resourceMemoryPercentageName,omitempty"`
	ResourceCoreName             string `json:"resourceCoreName,omitempty"`
	ResourcePriorityName         string `json:"resourcePriorityName,omitempty"`
	// DefaultGPUNum, DefaultMemory in MiB and DefaultCores in percent are for a container that names no such amount.
	DefaultGPUNum uint32 `json:"defaultGPUNum,omitempty"`
	DefaultMemory uint32 `json:"defaultMemory,omitempty"`
	DefaultCores  uint32 `json:"defaultCores,omitempty"`
	// MemoryFactor is the MiB in one unit of the memory resource.
	MemoryFactor uint32 `json:"memoryFactor,omitempty"`
	// SharePlainCounts gives a container that names only a count shares with the defaults, in place of whole GPUs.
	// HAMi has no such setting, and did so until September 2025.
	SharePlainCounts bool `json:"sharePlainCounts,omitempty"`
}

// NPUConversion is the part of Conversion for one model of Ascend NPU.
type NPUConversion struct {
	ResourceName       string `json:"resourceName,omitempty"`
	ResourceMemoryName string `json:"resourceMemoryName,omitempty"`
	ResourceCoreName   string `json:"resourceCoreName,omitempty"`
	// MemoryFactor is the MiB in one unit of the memory resource.
	MemoryFactor uint32 `json:"memoryFactor,omitempty"`
	// MemoryCapacity is the most MiB that a container may ask of one chip.
	MemoryCapacity uint32 `json:"memoryCapacity,omitempty"`
}
