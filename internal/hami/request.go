package hami

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-dra/kerf/internal/util/input"
)

const (
	// fullPercent is the percentage of memory or cores that asks for a whole chip.
	fullPercent = 100
	// maxMiB is more memory than any chip has. It is small enough to catch an amount that was written in bytes.
	maxMiB = 1 << 20
)

// amounts are the amounts of NVIDIA's and Huawei's extended resources that a container asks for, by resource.
type amounts map[string]int64

func (a amounts) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { _, ok := a[key]; return ok })
}

// count returns how many chips a resource asks for. HAMi takes a missing count for 1.
func (a amounts) count(key string) int64 {
	if a.has(key) {
		return a[key]
	}
	return 1
}

func parseAmount(node *yaml.Node) (amount int64, ok bool) {
	written := input.JSON(node)
	var quantity resource.Quantity
	if input.IsNull(node) || input.CheckQuantities[resource.Quantity](written) != nil || quantity.UnmarshalJSON(written) != nil {
		return 0, false
	}
	if quantity.Sign() < 0 || quantity.CmpInt64(maxMiB) > 0 || quantity.MilliValue()%1000 != 0 {
		return 0, false
	}
	return quantity.Value(), true
}

// chipRequest is what a container asks of one kind of chip.
type chipRequest struct {
	template
	// countResource is the extended resource that counts the chips.
	countResource string
	// sizeResources are HAMi's extended resources for the memory and the cores of each chip.
	sizeResources []string
	// whole says that the container gets whole chips through countResource, and needs no template.
	whole    bool
	warnings []string
	// claim is the name of the pod's claim from the template, once the pod has that claim.
	claim string
}

// canReuse reports whether the claim of another request would serve this request too.
func (s chipRequest) canReuse(other chipRequest) bool {
	return other.claim != "" && s.device == other.device && s.model == other.model && s.count == other.count && s.mib <= other.mib
}

func (s *chipRequest) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func needsSharing(cause string) error {
	return fmt.Errorf("needs software sharing for %s; ask for memory alone, or keep it on HAMi", cause)
}

// gpuRequest returns what serves a container's request for GPUs, or nil if it
// makes none. It fails if nothing serves the container as HAMi would.
func (p *pod) gpuRequest(a amounts) (*chipRequest, error) {
	sizeResources := []string{gpuMemory, gpuCores, gpuPercent}
	if a.has(gpuPriority) {
		return nil, needsSharing(gpuPriority)
	}
	if !a.has(gpuCount) && !a.has(sizeResources...) {
		return nil, nil
	}
	s := &chipRequest{
		template:      template{device: mig, mib: a[gpuMemory], count: a.count(gpuCount)},
		countResource: gpuCount,
		sizeResources: sizeResources,
	}
	if s.count > 0 {
		if err := p.checkGPUs(a); err != nil {
			return nil, err
		}
	}
	switch {
	case s.count == 0 || s.mib == 0 && len(p.annotations.gpuKeys) == 0:
		s.whole = true
		return s, nil
	case s.count > resourceapi.AllocationResultsMaxSize:
		return nil, fmt.Errorf("asks for more than the %d devices that a claim can have", resourceapi.AllocationResultsMaxSize)
	case s.mib == 0 || a[gpuCores] >= fullPercent:
		s.device = wholeGPU
	default:
		if err := p.checkPartition(s); err != nil {
			return nil, err
		}
	}
	s.choice = p.annotations.selectors[s.device]
	if model, found := find(p.models.GPUs, func(m gpuModel) bool { return m.justMisses(s.mib) }); found {
		s.warn("asks for %d MiB, and %s offers at most %d; ask for that if it is to run there", s.mib, model.Models[0], model.Largest)
	}
	return s, nil
}

// checkGPUs refuses what neither whole GPUs nor partitions can give.
func (p *pod) checkGPUs(a amounts) error {
	for _, key := range []string{gpuCores, gpuPercent} {
		if a[key] > 0 && a[key] < fullPercent {
			return needsSharing(key)
		}
	}
	switch {
	case a[gpuPercent] > fullPercent:
		return fmt.Errorf("has %s: %d; HAMi takes up to 100", gpuPercent, a[gpuPercent])
	case len(p.modelRestrictions) == 0 && a[gpuMemory] > p.models.largestConfirmed():
		return fmt.Errorf("asks for %d MiB, which no partition has on most GPUs; ask for whole GPUs, or name the model with %s",
			a[gpuMemory], useType)
	case p.annotations.badChoice != "":
		return fmt.Errorf("has the annotation %s, which is not a list of up to %d names; correct it", p.annotations.badChoice, maxEntries)
	case p.annotations.oneNUMANode && a.count(gpuCount) > 1:
		return fmt.Errorf("has the annotation %s; write a claim with the constraint matchAttribute: resource.kubernetes.io/numaNode",
			numaBind)
	}
	return nil
}

// checkPartition refuses a request for memory that a MIG partition would not meet as HAMi did.
func (p *pod) checkPartition(s *chipRequest) error {
	switch {
	case s.count > 1:
		return fmt.Errorf("asks for memory on %d GPUs, and a CUDA process can use only one partition; remove %s to get whole GPUs",
			s.count, gpuMemory)
	case p.annotations.softGPU:
		return needsSharing("the annotation " + gpuMode)
	case p.annotations.aloneOnGPU:
		return errors.New("wants its GPU to itself, by the policy mutex; remove " + gpuMemory + " to get a whole GPU")
	case len(p.annotations.gpus.uuids) > 0:
		s.warn("names its GPUs by UUID, and starts only if one of them has MIG")
	}
	for _, c := range p.modelRestrictions {
		if c.largest < s.mib {
			return fmt.Errorf("is kept to %s, where Kerf knows of no MIG partition with %d MiB; remove %s to get a whole GPU",
				c.description, s.mib, gpuMemory)
		}
	}
	return nil
}

// npuRequest is gpuRequest for one model of NPU.
func (p *pod) npuRequest(a amounts, model npuModel) (*chipRequest, error) {
	count, memory, cores := npuDomain+model.Word, npuDomain+model.Word+"-memory", npuDomain+model.Word+"-core"
	if !a.has(count, memory, cores) {
		return nil, nil
	}
	s := &chipRequest{
		template:      template{device: vnpu, model: model.Model, mib: a[memory], count: a.count(count)},
		countResource: count,
		sizeResources: []string{memory, cores},
	}
	sizes := slices.Sorted(maps.Values(model.Templates))
	// fit is the index of the smallest size that is large enough, or len(sizes) if there is none.
	fit, _ := slices.BinarySearch(sizes, s.mib)
	s.whole = s.count == 0 || s.mib == 0 || fit == len(sizes) || a[cores] >= fullPercent
	switch {
	case s.count == 0:
		return s, nil
	case p.annotations.npuChoice != "":
		return nil, fmt.Errorf("has the annotation %s; write a claim that selects by the uuid that `kerf inspect -o yaml` shows",
			p.annotations.npuChoice)
	case a[cores] > 0 && a[cores] < fullPercent:
		return nil, needsSharing(cores)
	case s.mib > model.Memory:
		return nil, fmt.Errorf("asks for %d MiB, and HAMi's %s has %d; remove %s to get whole chips",
			s.mib, model.Word, model.Memory, memory)
	case !s.whole && p.annotations.softNPU:
		return nil, needsSharing("the annotation " + npuMode)
	case !s.whole && s.count > 1:
		return nil, fmt.Errorf("asks for memory on %d NPUs, and a container can have only one vNPU; remove %s to get whole chips",
			s.count, memory)
	}
	// HAMi rounds by the templates' nominal sizes, which are up to an eighth more than a workload can use.
	if fit > 0 && s.mib <= sizes[fit-1]*8/7+1 {
		s.warn("asks for %d MiB and gets the next size; ask for %d if that is enough", s.mib, sizes[fit-1])
	}
	switch {
	case model.Paired && !s.whole:
		s.warn("asks for a vNPU of %s, which needs the host's die policy to be independent", model.Model)
	case model.Paired && s.count == 1:
		s.count = 2
		s.warn("now asks for 2 of %s, because HAMi gave a request for one die both dies of its module", count)
	case s.count > 1 && s.count <= model.Ring:
		s.warn("may get chips of two HCCS rings while any node has %s from HAMi, and then cannot train; "+
			"annotate the pod with kerf.dev/topology: always to run it on Kerf's nodes, in one ring", count)
	}
	return s, nil
}

// requestsOf returns a container's request for each kind of chip, and the reasons why it cannot be converted.
func (p *pod) requestsOf(c container) (requests []chipRequest, errs []error) {
	keep := func(s *chipRequest, err error) {
		if err != nil {
			errs = append(errs, err)
		} else if s != nil {
			requests = append(requests, *s)
		}
	}
	keep(p.gpuRequest(c.amounts))
	for _, model := range p.models.NPUs {
		keep(p.npuRequest(c.amounts, model))
	}
	for _, s := range requests {
		// HAMi's count can be renamed, and the share would then be converted as one chip.
		if len(c.unknown) > 0 && !c.amounts.has(s.countResource) {
			errs = append(errs, fmt.Errorf("has no %s but has %.253s, which may be HAMi's count under another name; write %[1]s",
				s.countResource, c.unknown[0]))
		}
		if !s.whole && s.device == mig && c.unlimitedBy != "" {
			errs = append(errs, fmt.Errorf("sets %s to use more memory than it asks for, which a partition does not allow; "+
				"ask for all that it needs, and remove the variable", c.unlimitedBy))
		}
	}
	return requests, errs
}
