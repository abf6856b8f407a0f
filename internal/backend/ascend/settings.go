package ascend

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// chipPrefix and a chip's physical id make the chip's name.
const chipPrefix = "npu-"

var configSchema = device.ConfigSchema{
	ChipKind:      "NPUs",
	ChipPrefix:    chipPrefix,
	ModelPrefixes: []string{"Ascend"},
	ExampleModel:  "Ascend910B*",
	SizeKeys:      []string{"templates.memory"},
	OwnKeys:       ownKeys,
	Validate:      validateSettings,
}

// templateName fits both a device's name and the 16 bytes in which the Ascend
// driver reports it.
var templateName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,14}$`)

func ownKeys(settings v1alpha1.Settings) (keys []string) {
	if settings.Templates != nil {
		keys = append(keys, "templates")
	}
	if settings.MixTemplates != nil {
		keys = append(keys, "mixTemplates")
	}
	return keys
}

func validateSettings(rule *field.Path, settings v1alpha1.Settings) (errs field.ErrorList) {
	seen := map[string]bool{}
	for i, t := range settings.Templates {
		at := rule.Child("templates").Index(i)
		for _, name := range append([]string{t.Name}, t.Aliases...) {
			if !templateName.MatchString(name) {
				errs = append(errs, field.Invalid(at, name, "a name has up to 15 lower-case letters, digits and underscores, like vir05_1c_16g"))
			}
		}
		if seen[t.Name] {
			errs = append(errs, field.Duplicate(at.Child("name"), t.Name))
		}
		seen[t.Name] = true
		if t.AICores < 1 {
			errs = append(errs, field.Invalid(at.Child("aiCores"), t.AICores, "must be at least 1"))
		}
		if t.Memory.Value() < device.MiB {
			errs = append(errs, field.Invalid(at.Child("memory"), t.Memory.String(), "give a size with its unit, like 7680Mi"))
		}
		if min(t.AICPUs, t.VPC, t.VENC, t.VDEC, t.JPEGD, t.JPEGE) < 0 {
			errs = append(errs, field.Invalid(at, t.Name, "no count may be negative"))
		}
	}
	return errs
}
