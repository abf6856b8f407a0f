package config

import (
	"fmt"
	"path"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// maxPatternLength is four times the longest name that a pattern can be matched with.
const maxPatternLength = 4 * resourceapi.DeviceAttributeMaxValueLength

// validate returns the mistakes for which a configuration is refused.
func (c checker) validate(config v1alpha1.Config) (errs field.ErrorList) {
	for i, rule := range config.Rules {
		at := field.NewPath("rules").Index(i)
		errs = append(errs, c.validateMatch(at.Child("match"), rule.Match)...)
		errs = append(errs, validatePatterns(at.Child("profiles"), rule.Profiles)...)
		errs = append(errs, validateShares(at.Child("shares"), rule.Shares)...)
		errs = append(errs, validateChoice(at.Child("mode"), rule.Mode, v1alpha1.Dynamic, v1alpha1.Static)...)
		errs = append(errs, validateChoice(at.Child("unhealthyEffect"), rule.UnhealthyEffect,
			resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintEffectNone)...)
		errs = append(errs, validateChoice(at.Child("order"), rule.Order, v1alpha1.Pack, v1alpha1.Spread, v1alpha1.Fixed)...)
		if rule.Order != "" && len(rule.Match.Models)+len(rule.Match.Chips) > 0 {
			errs = append(errs, field.Forbidden(at.Child("order"), "it is for the whole node; give it a rule of its own, with no models or chips"))
		}
		for _, vendor := range c.vendors {
			if vendor.ConfigSchema.Validate != nil {
				errs = append(errs, vendor.ConfigSchema.Validate(at, rule.Settings)...)
			}
		}
	}
	return errs
}

func validateChoice[T ~string](at *field.Path, value T, choices ...T) field.ErrorList {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(at, value, choices)}
}

// validateMatch refuses a match that no chip of any node can meet.
func (c checker) validateMatch(at *field.Path, match v1alpha1.Match) field.ErrorList {
	errs := slices.Concat(validatePatterns(at.Child("models"), match.Models), validatePatterns(at.Child("chips"), match.Chips))
	if len(errs) > 0 {
		return errs
	}
	for i, pattern := range match.Chips {
		if problem := c.chipPatternProblem(pattern); problem != "" {
			return field.ErrorList{field.Invalid(at.Child("chips").Index(i), pattern, problem)}
		}
	}
	if kinds := c.contradictingKinds(match); len(kinds) > 0 {
		problem := fmt.Sprintf("of models and chips, one names %s; write two rules", strings.Join(kinds, " and the other "))
		errs = append(errs, field.Forbidden(at, problem))
	}
	labelErrs := metavalidation.ValidateLabels(match.NodeLabels, at.Child("nodeLabels"))
	// The labels come in no fixed order, and a message that changes is reported again.
	slices.SortStableFunc(labelErrs, func(a, b *field.Error) int {
		return strings.Compare(fmt.Sprint(a.BadValue), fmt.Sprint(b.BadValue))
	})
	return append(errs, labelErrs...)
}

// chipPatternProblem says why no chip can match a pattern of match.chips, or returns "".
func (c checker) chipPatternProblem(pattern string) string {
	if len(c.vendorsMatching(v1alpha1.Match{Chips: []string{pattern}})) > 0 {
		return ""
	}
	qualifier, _ := v1alpha1.SplitChipName(pattern)
	var names, examples []string
	for _, vendor := range c.vendors {
		prefix := vendor.ConfigSchema.ChipPrefix
		if vendor.Name == qualifier {
			return fmt.Sprintf("no chip can have such a name; write one like %s/%s0", qualifier, prefix)
		}
		names = append(names, vendor.Name)
		if len(examples) == 0 {
			examples = append(examples, prefix+"0")
		} else {
			examples = append(examples, prefix+"*")
		}
	}
	if qualifier != "" {
		return "there is no such vendor; before the slash, write one of " + strings.Join(names, ", ")
	}
	return "no chip can have such a name; write one like " + strings.Join(examples, " or ")
}

// contradictingKinds returns two kinds of chip if match.models selects only the
// one and match.chips only the other. Otherwise it returns nil.
func (c checker) contradictingKinds(match v1alpha1.Match) (kinds []string) {
	if len(match.Models) == 0 || len(match.Chips) == 0 || len(c.vendorsMatching(match)) > 0 {
		return nil
	}
	byModel := slices.IndexFunc(c.vendors, func(vendor device.Vendor) bool { return c.canMatchModels(vendor, match.Models) })
	byChip := slices.IndexFunc(c.vendors, func(vendor device.Vendor) bool { return c.canMatchChips(vendor, match.Chips) })
	return []string{chipKind(c.vendors[min(byModel, byChip)]), chipKind(c.vendors[max(byModel, byChip)])}
}

func validatePatterns(at *field.Path, patterns []string) (errs field.ErrorList) {
	for i, pattern := range patterns {
		if len(pattern) > maxPatternLength {
			errs = append(errs, field.TooLong(at.Index(i), "", maxPatternLength))
		} else if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			errs = append(errs, field.Invalid(at.Index(i), pattern, "write a name, with * for any text"))
		}
	}
	return errs
}
