package hami

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8syaml "sigs.k8s.io/yaml"
)

// HAMi's resources for NVIDIA GPUs, and the start of those for Ascend.
const (
	gpuCount, gpuMemory, gpuPercent = "nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpumem-percentage"
	gpuCores, gpuPriority           = "nvidia.com/gpucores", "nvidia.com/priority"
	npuDomain                       = "huawei.com/"
)

const (
	all = 100 // percent
	// maxMiB is more than any chip has, and less than an amount in bytes.
	maxMiB = 1 << 20
	// largestMIG is about a GB200's largest partition.
	largestMIG = 186 << 10
)

// template asks for the smallest partitions that have some memory.
type template struct {
	namespace string
	// class is mig or vnpu. model, if set, is the chip's.
	class, model string
	mib, count   int64
}

// share is what a container asks of one kind of chip.
type share struct {
	template
	// drop are the resources that it replaces.
	drop []string
	// whole, if set, is the resource for whole chips that serves in place of the template.
	whole   string
	warning string
	// claim is the pod's name for it, once it has one.
	claim string
}

func (s share) fitsIn(other share) bool {
	return other.claim != "" && s.class == other.class && s.model == other.model && s.count == other.count && s.mib <= other.mib
}

// sharesOf fails for a container that no partition can serve as HAMi would.
func (im *importer) sharesOf(resources *yaml.Node) (shares []share, err error) {
	amounts := map[string]int64{}
	for _, list := range []string{"requests", "limits"} {
		for _, key := range keysOf(get(resources, list)) {
			if !strings.HasPrefix(key, "nvidia.com/") && !strings.HasPrefix(key, npuDomain) {
				continue
			}
			value := text(resources, list, key)
			amount, err := resource.ParseQuantity(value)
			if amounts[key] = amount.Value(); err != nil || amounts[key] < 0 || amount.MilliValue()%1000 != 0 || amounts[key] > maxMiB {
				return nil, fmt.Errorf("has %s: %q; HAMi takes a whole number, and memory in MiB", key, value)
			}
		}
	}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { _, ok := amounts[key]; return ok })
	}
	for _, key := range slices.Sorted(maps.Keys(amounts)) {
		percent := key == gpuCores || key == gpuPercent || strings.HasPrefix(key, npuDomain) && strings.HasSuffix(key, "-core")
		if key == gpuPriority || percent && amounts[key] > 0 && amounts[key] < all {
			return nil, fmt.Errorf("needs software sharing for %s; ask for memory alone, or keep it on HAMi", key)
		}
	}
	countOf := func(key string) int64 {
		if has(key) {
			return amounts[key]
		}
		return 1
	}
	if has(gpuMemory, gpuCores, gpuPercent) {
		s := share{template: template{class: "mig", mib: amounts[gpuMemory], count: countOf(gpuCount)}, drop: []string{gpuMemory, gpuCores, gpuPercent}}
		if s.mib > largestMIG {
			return nil, fmt.Errorf("asks for %d MiB, which no partition has; ask for whole GPUs", s.mib)
		} else if s.count > 1 && s.mib > 0 {
			s.warning = "may get several partitions of one GPU, and a CUDA process can use only one"
		}
		shares = append(shares, s.as(gpuCount, s.mib == 0 || amounts[gpuCores] >= all))
	}
	for _, model := range im.models.NPUs {
		count, memory, cores := npuDomain+model.Word, npuDomain+model.Word+"-memory", npuDomain+model.Word+"-core"
		if !has(memory, cores) {
			continue
		}
		s := share{template: template{class: "vnpu", model: model.Model, mib: amounts[memory], count: countOf(count)}, drop: []string{memory, cores}}
		sizes := slices.Sorted(maps.Values(model.Templates))
		fit, _ := slices.BinarySearch(sizes, s.mib)
		// HAMi rounds by the templates' nominal sizes.
		if fit > 0 && s.mib <= sizes[fit-1]*8/7+1 {
			s.warning = fmt.Sprintf("asks for %d MiB and gets the next size; ask for %d if that is enough", s.mib, sizes[fit-1])
		}
		shares = append(shares, s.as(count, s.mib == 0 || fit == len(sizes) || s.count > 1 || amounts[cores] >= all))
		delete(amounts, memory)
	}
	for _, key := range slices.Sorted(maps.Keys(amounts)) {
		if strings.HasPrefix(key, npuDomain) && strings.HasSuffix(key, "-memory") {
			return nil, fmt.Errorf("has %s, of an unknown chip; write its claim with `kubectl kerf claim`", key)
		}
	}
	if slices.ContainsFunc(shares, func(s share) bool { return s.count > resourceapi.AllocationResultsMaxSize }) {
		return nil, fmt.Errorf("asks for more than the %d devices that a claim can have", resourceapi.AllocationResultsMaxSize)
	}
	return shares, nil
}

// as keeps the resource that counts chips if they are to be whole, and else drops it.
func (s share) as(countResource string, whole bool) share {
	if whole || s.count == 0 {
		s.whole = countResource
	} else {
		s.drop = append([]string{countResource}, s.drop...)
	}
	return s
}

func (t template) name() string {
	name := fmt.Sprintf("%s-%dmi", strings.ToLower(cmp.Or(t.model, t.class)), t.mib)
	if t.count > 1 {
		name += fmt.Sprint("-x", t.count)
	}
	return name
}

func (t template) document() (*yaml.Node, error) {
	class, driver := "mig.nvidia.com", "gpu.nvidia.com"
	if t.class == "vnpu" {
		class, driver = "vnpu.huawei.com", "npu.huawei.com"
	}
	conditions := []string{fmt.Sprintf("device.capacity['%s'].memory.compareTo(quantity('%dMi')) >= 0", driver, t.mib)}
	if t.model != "" {
		conditions = append(conditions, fmt.Sprintf("device.attributes['%s'].productName == '%s'", driver, t.model))
	}
	request := &resourceapi.ExactDeviceRequest{DeviceClassName: class, Count: t.count}
	for _, condition := range conditions {
		request.Selectors = append(request.Selectors, resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: condition}})
	}
	object := resourceapi.ResourceClaimTemplate{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
		ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: t.name()},
	}
	object.Spec.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "device", Exactly: request}}
	data, err := k8syaml.Marshal(object)
	if err != nil {
		return nil, err
	}
	document := &yaml.Node{}
	if err := yaml.Unmarshal(data, document); err != nil {
		return nil, err
	}
	remove(get(document.Content[0], "spec"), "metadata")
	return document, nil
}
