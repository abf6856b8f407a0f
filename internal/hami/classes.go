package hami

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-dra/kerf/internal/util/claimtemplate"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

// The chart's classes for any partition. The class of one profile has the profile's name in front.
const migClass, vnpuClass = "mig.nvidia.com", "vnpu.huawei.com"

// classesFor returns the classes through which a template asks for a partition, or nil if it asks for none.
//
// Kubernetes charges a claim to the quotas of the classes that it names, so it should name the classes of the profiles that it
// will get. But its pod waits if one of them does not exist. So unless Options.Models has the cluster's models, the claim names
// only the classes that every release of the chart has, and then the general class, which serves all other profiles.
func (t modelTable) classesFor(wanted template) []string {
	var profiles []string
	var general string
	var modelsKnown bool
	switch wanted.kind() {
	case "mig":
		profiles, general, modelsKnown = t.migProfilesFor(wanted), migClass, len(t.clusterGPUs) > 0
	case "vnpu":
		model, _ := find(t.NPUs, func(m npuModel) bool { return strings.EqualFold(m.Model, string(wanted.Device)) })
		profiles, general, modelsKnown = model.templatesFor(wanted.Request), vnpuClass, slices.Contains(t.clusterNPUs, model.Word)
	default:
		return nil
	}
	var classes []string
	for _, profile := range profiles {
		if modelsKnown || slices.Contains(t.ProfilesOfEveryChart, profile) {
			classes = append(classes, profile+"."+general)
		}
	}
	if !modelsKnown {
		classes = append(classes, general)
	}
	if len(classes) == 0 || len(classes) > claimtemplate.MaxClasses || len(classes) > 1 && wanted.queued {
		return []string{general}
	}
	return classes
}

// migProfilesFor returns the smallest profile that is enough on each model that the pod may run on, the smallest first.
func (t modelTable) migProfilesFor(wanted template) []string {
	models := t.GPUs
	if names := wanted.choice.Types(conversion.UseType); len(names) > 0 {
		models = t.gpusNamedBy(names)
	}
	sizes := map[string]int64{}
	for _, model := range models {
		if len(t.clusterGPUs) > 0 && !slices.Contains(t.clusterGPUs, model.Pattern) {
			continue
		}
		allSlices := leadingNumber(model.Profiles[len(model.Profiles)-1])
		for i, profile := range model.Profiles {
			if model.Sizes[i] >= wanted.MiB && leadingNumber(profile)*conversion.Full >= wanted.Compute*allSlices {
				sizes[profile] = cmp.Or(sizes[profile], model.Sizes[i])
				break
			}
		}
	}
	return slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) })
}

// templatesFor returns the smallest template that is enough, as the chart writes it in a class's name, or nil if none is.
func (m npuModel) templatesFor(request conversion.Request) []string {
	// Of templates of one size, the plain one has the shortest name.
	bySize := slices.SortedFunc(maps.Keys(m.Templates), func(a, b string) int {
		return cmp.Or(cmp.Compare(m.Templates[a], m.Templates[b]), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	name, found := find(bySize, func(name string) bool {
		return m.Templates[name] >= request.MiB && leadingNumber(strings.TrimPrefix(name, "vir")) >= request.AICores()
	})
	if !found {
		return nil
	}
	// Two series have these templates, and only the class for one series has an extended resource.
	if name == "vir02" || name == "vir04" {
		name += "." + strings.ToLower(strings.TrimSuffix(m.Word, "A"))
	}
	return []string{strings.ReplaceAll(name, "_", "-")}
}

// withClusterModels returns the table for a cluster that has some models, which are named as in Options.Models.
func (t modelTable) withClusterModels(names []string) (modelTable, error) {
	for _, name := range names {
		npu, isNPU := find(t.NPUs, func(m npuModel) bool { return strings.EqualFold(m.Word, name) || strings.EqualFold(m.Model, name) })
		gpus := t.gpusNamedBy([]string{name})
		if isNPU {
			t.clusterNPUs = append(t.clusterNPUs, npu.Word)
		} else if len(gpus) == 0 {
			return t, fmt.Errorf("--models has %.63q, which is no NPU and no GPU with MIG; give names such as H100-80GB or Ascend310P", name)
		}
		for _, gpu := range gpus {
			t.clusterGPUs = append(t.clusterGPUs, gpu.Pattern)
		}
	}
	return t, nil
}

// noteClasses says where the classes of a pod's claim fall short.
func (p *pod) noteClasses(t template) {
	classes := p.models.classesFor(t)
	if len(classes) > 1 {
		p.note("take care: claims with alternatives are charged to each class that they name, wait if the chart lacks one, " +
			"and are refused by Kueue; with --models and one model, a claim names one class")
	}
	if slices.Contains(classes, migClass) || slices.Contains(classes, vnpuClass) {
		p.note("take care: a quota on a profile does not count what a claim gets through %s; --models avoids that class",
			classes[len(classes)-1])
	}
}

// leadingNumber returns the compute slices of a MIG profile, or the AI cores of a vNPU template without its "vir".
func leadingNumber(name string) (number int64) {
	_, _ = fmt.Sscanf(name, "%d", &number) // every name in models.yaml has one
	return number
}
