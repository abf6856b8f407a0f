package hami

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/util/conversion"
)

// section reads the settings in one mapping of a device config. A setting that has HAMi's default reads as zero.
type section struct {
	node *yaml.Node
	// read are the keys that have been asked for.
	read []string
	errs []error
}

func (s *section) text(key string) string {
	s.read = append(s.read, key)
	return strings.TrimSpace(text(s.node, key))
}

func (s *section) refuse(key, remedy string) {
	s.errs = append(s.errs, fmt.Errorf("line %d: %s is %.100q; write %s", get(s.node, key).Line, key, text(s.node, key), remedy))
}

func (s *section) resourceName(key, byDefault string) string {
	name := s.text(key)
	if name == "" || name == byDefault {
		return ""
	}
	if !strings.Contains(name, "/") || len(validation.IsQualifiedName(name)) > 0 {
		s.refuse(key, "the name of an extended resource, such as "+byDefault)
	}
	return name
}

func (s *section) number(key string, byDefault, most uint64) uint32 {
	written := s.text(key)
	number, err := strconv.ParseUint(written, 10, 32)
	if written != "" && (err != nil || number > most) {
		s.refuse(key, fmt.Sprint("a whole number up to ", most))
	}
	if number == byDefault {
		return 0
	}
	return uint32(number)
}

func (s *section) scaling(key string) *float64 {
	written := s.text(key)
	factor, err := strconv.ParseFloat(written, 64)
	if written != "" && (err != nil || math.IsNaN(factor) || math.IsInf(factor, 0) || factor < 0) {
		s.refuse(key, "a number such as 1.5")
	}
	if factor == 0 || factor == 1 {
		return nil
	}
	return &factor
}

// unread returns the keys that have not been asked for, other than the given ones.
func (s *section) unread(except ...string) []string {
	return keysExcept(s.node, slices.Concat(s.read, except)...)
}

// shareRules returns a rule with how far HAMi divided and overcommitted each GPU, if the config says so.
func (s *section) shareRules() []v1alpha1.Rule {
	shares := v1alpha1.Shares{MemoryScaling: s.scaling("deviceMemoryScaling"), ComputeScaling: s.scaling("deviceCoreScaling")}
	if count := s.number("deviceSplitCount", 0, math.MaxInt32); count > 0 {
		shares.Max = new(min(int64(count), v1alpha1.MostShares))
	}
	if shares.Max == nil && shares.MemoryScaling == nil && shares.ComputeScaling == nil {
		return nil
	}
	return []v1alpha1.Rule{{Settings: v1alpha1.Settings{Shares: shares}}}
}

func (s *section) gpuConversion() v1alpha1.GPUConversion {
	return v1alpha1.GPUConversion{
		ResourceCountName:            s.resourceName("resourceCountName", gpuCount),
		ResourceMemoryName:           s.resourceName("resourceMemoryName", gpuMemory),
		ResourceMemoryPercentageName: s.resourceName("resourceMemoryPercentageName", gpuPercent),
		ResourceCoreName:             s.resourceName("resourceCoreName", gpuCores),
		ResourcePriorityName:         s.resourceName("resourcePriorityName", gpuPriority),
		DefaultGPUNum:                s.number("defaultGPUNum", 1, maxDevices),
		DefaultMemory:                s.number("defaultMemory", 0, maxMiB),
		DefaultCores:                 s.number("defaultCores", 0, conversion.Full),
		MemoryFactor:                 s.number("memoryFactor", 1, maxMiB),
	}
}

func (s *section) npuConversion(model npuModel) v1alpha1.NPUConversion {
	byDefault := npuDialect(model, v1alpha1.NPUConversion{})
	return v1alpha1.NPUConversion{
		ResourceName:       s.resourceName("resourceName", byDefault.count),
		ResourceMemoryName: s.resourceName("resourceMemoryName", byDefault.memory),
		ResourceCoreName:   s.resourceName("resourceCoreName", byDefault.cores),
		MemoryFactor:       s.number("memoryFactor", 1, maxMiB),
		MemoryCapacity:     s.number("memoryCapacity", uint64(model.Memory), maxMiB),
	}
}
