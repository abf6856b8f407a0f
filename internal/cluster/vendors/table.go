package vendors

import (
	"regexp"
	"strings"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

var table = []Vendor{
	{
		Driver:             "gpu.nvidia.com",
		Name:               "nvidia",
		SliceCounterPrefix: "memory-slice-",
		HAMiResources:      regexp.MustCompile(`^nvidia\.com/(gpumem|gpumem-percentage|gpucores|priority)$`),
		DeviceTypes: map[string]DeviceType{
			"mig": {Name: "MIG device", ChartEntry: func(_, profile string) ChartEntry {
				name := strings.ReplaceAll(profile, "+", ".")
				return ChartEntry{
					List: "nvidia.profiles", Item: profile,
					Class: name + ".mig.nvidia.com", Resource: "nvidia.com/mig-" + name,
				}
			}},
		},
	},
	{
		Driver:        "npu.huawei.com",
		Name:          "ascend",
		CoreCounter:   "ai-cores",
		Interconnect:  &Interconnect{Name: "HCCS", GroupAttribute: "hccsGroup"},
		NodeLabels:    []NodeLabel{{Key: v1alpha1.LabelSuperPod, Attribute: "npu.huawei.com/superPodID"}},
		HAMiResources: regexp.MustCompile(`^huawei\.com/Ascend.*-(memory|core)$`),
		DeviceTypes: map[string]DeviceType{
			"npu": {Name: "NPU", ChartEntry: func(model, _ string) ChartEntry {
				return ChartEntry{
					List: "ascend.models", Item: model,
					Class: strings.ToLower(model) + ".npu.huawei.com", Resource: "huawei.com/" + model,
				}
			}},
			"vnpu": {Name: "vNPU", OnePerContainer: true, ChartEntry: func(_, profile string) ChartEntry {
				return ChartEntry{List: "ascend.profiles", Item: profile, Class: strings.ReplaceAll(profile, "_", "-") + ".vnpu.huawei.com"}
			}},
		},
	},
}
