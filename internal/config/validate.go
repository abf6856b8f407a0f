package config

import (
	"path"
	"regexp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// templateName fits both a device's name and the 16 bytes in which the Ascend
// driver reports it.
var templateName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,14}$`)

func validate(config v1alpha1.Config) (errs field.ErrorList) {
	for i, rule := range config.Rules {
		at := field.NewPath("rules").Index(i)
		errs = append(errs, validatePatterns(at.Child("match", "models"), rule.Match.Models)...)
		errs = append(errs, validatePatterns(at.Child("match", "chips"), rule.Match.Chips)...)
		errs = append(errs, metavalidation.ValidateLabels(rule.Match.NodeLabels, at.Child("match", "nodeLabels"))...)
		if len(rule.Profiles) > 0 {
			errs = append(errs, validatePatterns(at.Child("profiles"), rule.Profiles)...)
		}
		errs = append(errs, validateChoice(at.Child("mode"), rule.Mode, v1alpha1.Dynamic, v1alpha1.Static)...)
		errs = append(errs, validateChoice(at.Child("migMode"), rule.MIGMode, v1alpha1.MIGAuto, v1alpha1.MIGOn, v1alpha1.MIGOff)...)
		errs = append(errs, validateChoice(at.Child("unhealthyEffect"), rule.UnhealthyEffect,
			resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintEffectNone)...)
		errs = append(errs, validateChoice(at.Child("order"), rule.Order, v1alpha1.Pack, v1alpha1.Spread, v1alpha1.Fixed)...)
		if rule.Order != "" && len(rule.Match.Models)+len(rule.Match.Chips) > 0 {
			errs = append(errs, field.Forbidden(at.Child("order"), "it is for the whole node; give it a rule of its own, with no models or chips"))
		}
		errs = append(errs, validateTemplates(at.Child("templates"), rule.Templates)...)
	}
	return errs
}

func validateChoice[T ~string](at *field.Path, value T, choices ...T) field.ErrorList {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(at, value, choices)}
}

func validatePatterns(at *field.Path, patterns []string) (errs field.ErrorList) {
	if patterns != nil && len(patterns) == 0 {
		errs = append(errs, field.Required(at, "give a pattern, or leave the key out to match every chip"))
	}
	for i, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			errs = append(errs, field.Invalid(at.Index(i), pattern, "write a name, with * for any text"))
		}
	}
	return errs
}

func validateTemplates(list *field.Path, templates []v1alpha1.Template) (errs field.ErrorList) {
	seen := map[string]bool{}
	for i, t := range templates {
		at := list.Index(i)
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
		if t.Memory.Value() < 1<<20 {
			errs = append(errs, field.Invalid(at.Child("memory"), t.Memory.String(), "give a size with its unit, like 7680Mi"))
		}
		if min(t.AICPUs, t.VPC, t.VENC, t.VDEC, t.JPEGD, t.JPEGE) < 0 {
			errs = append(errs, field.Invalid(at, t.Name, "no count may be negative"))
		}
	}
	return errs
}
