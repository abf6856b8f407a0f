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
// First come the classes of the profiles that the claim will get, so that Kubernetes charges it to their quotas and to those of
// their extended resources. The general class comes last. It serves a node that offers only larger profiles, and has a quota too.
func (t modelTable) classesFor(wanted template) []string {
	switch wanted.kind() {
	case "mig":
		return append(t.migClassesFor(wanted), migClass)
	case "vnpu":
		model, _ := find(t.NPUs, func(m npuModel) bool { return strings.EqualFold(m.Model, string(wanted.Device)) })
		return append(model.classesFor(wanted.Request), vnpuClass)
	}
	return nil
}

// migClassesFor returns the class of the smallest profile that is enough on each model that the pod may run on, the smallest first.
// Where those are too many for one request, the last models of the table are left to the general class.
func (t modelTable) migClassesFor(wanted template) []string {
	models := t.GPUs
	if names := wanted.choice.Types(conversion.UseType); len(names) > 0 {
		models = t.gpusNamedBy(names)
	}
	sizes := map[string]int64{}
	for _, model := range models {
		if !t.inCluster(model) {
			continue
		}
		allSlices := leadingNumber(model.Profiles[len(model.Profiles)-1])
		for i, profile := range model.Profiles {
			if model.Sizes[i] < wanted.MiB || leadingNumber(profile)*conversion.Full < wanted.Compute*allSlices {
				continue
			}
			if class := profile + "." + migClass; len(sizes) < claimtemplate.MaxClasses-1 && sizes[class] == 0 {
				sizes[class] = model.Sizes[i]
			}
			break
		}
	}
	return slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) })
}

// inCluster reports whether Options.Models allows a model.
func (t modelTable) inCluster(model gpuModel) bool {
	return len(t.clusterGPUs) == 0 || slices.ContainsFunc(t.clusterGPUs, func(m gpuModel) bool { return m.Pattern == model.Pattern })
}

// classesFor returns the class of the smallest template that is enough, or nil if none is.
func (m npuModel) classesFor(request conversion.Request) []string {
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
	class := strings.ReplaceAll(name, "_", "-")
	// Two series have these templates, and only the class for one series has an extended resource.
	if name == "vir02" || name == "vir04" {
		class += "." + strings.ToLower(strings.TrimSuffix(m.Word, "A"))
	}
	return []string{class + "." + vnpuClass}
}

// leadingNumber returns the compute slices of a MIG profile, or the AI cores of a vNPU template without its "vir".
func leadingNumber(name string) (number int64) {
	_, _ = fmt.Sscanf(name, "%d", &number) // every name in models.yaml has one
	return number
}
