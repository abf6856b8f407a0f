package config

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/device"
)

// idleRules names the rules and settings that can have no effect on any node.
func idleRules(config v1alpha1.Config) (warnings []string) {
	patterns := chipPatterns{}
	for i, rule := range config.Rules {
		if rule.Order == "" && reflect.ValueOf(rule.Settings).IsZero() {
			warnings = append(warnings, fmt.Sprintf("rules[%d] has no settings, so it does nothing; check for a dash before its settings", i))
		}
		for _, setting := range settingsForOthers(rule.Settings, patterns.kindsMatching(rule.Match)) {
			warnings = append(warnings, fmt.Sprintf("rules[%d].%s, which the rule cannot match; move the setting to a rule for them", i, setting))
		}
		if conflict := modeConflict(rule.Settings); conflict != "" && patterns.kindsMatching(rule.Match)&gpus != 0 {
			warnings = append(warnings, fmt.Sprintf("rules[%d]%s", i, conflict))
		}
	}
	return warnings
}

// The warnings for profiles that are at odds with migMode. Each continues a rule's name.
const (
	nothingOffered = `.profiles is [] and migMode is "on", which leaves a GPU with MIG no devices; ` +
		`name some profiles, or write migMode: "off" for the whole GPU`
	profilesUnused = `.profiles has no effect on GPUs while migMode is "off"; leave one of the two out`
)

// modeConflict returns the warning for a GPU with these settings, or "".
func modeConflict(s v1alpha1.Settings) string {
	switch {
	case s.Profiles == nil || ptr.Deref(s.Ignore, false):
	case s.MIGMode == v1alpha1.MIGOff:
		return profilesUnused
	case s.MIGMode == v1alpha1.MIGOn && len(s.Profiles) == 0 && s.Mode != v1alpha1.Static:
		return nothingOffered
	}
	return ""
}

// conflictWithOthers returns the warning for a rule whose profiles are at odds with another rule's migMode, or "".
func conflictWithOthers(rule v1alpha1.Rule, matched []servedChip) string {
	if rule.Profiles == nil || modeConflict(rule.Settings) != "" {
		return ""
	}
	unused := 0
	for _, chip := range matched {
		if kindOfChip(chip.Name) != gpus || !slices.Equal(chip.settings.Profiles, rule.Profiles) {
			continue
		}
		switch conflict := modeConflict(chip.settings); {
		case conflict == nothingOffered && len(chip.card.Devices) == 0:
			return nothingOffered
		case conflict == profilesUnused:
			unused++
		}
	}
	if unused == len(matched) {
		return profilesUnused
	}
	return ""
}

// settingsForOthers describes the settings that apply to none of the matched kinds of chip.
func settingsForOthers(s v1alpha1.Settings, matched kinds) (descriptions []string) {
	for _, setting := range []struct {
		description string
		set         bool
		appliesTo   kinds
	}{
		{"migMode is only for GPUs", s.MIGMode != "", gpus},
		{"ignoredXIDs is only for GPUs", s.IgnoredXIDs != nil, gpus},
		{"templates is only for NPUs", s.Templates != nil, npus},
		{"mixTemplates is only for NPUs", s.MixTemplates != nil, npus},
	} {
		if setting.set && matched&setting.appliesTo == 0 {
			descriptions = append(descriptions, setting.description)
		}
	}
	return descriptions
}

// IdleOnNode names the rules and settings that have no effect on one node,
// though they may on others. cards are all that the node has, as the configuration shapes them.
func IdleOnNode(config v1alpha1.Config, labels map[string]string, cards []device.Card) (warnings []string) {
	onNode := config.OnNode(labels)
	var chips []servedChip
	for _, card := range cards {
		for _, chip := range card.Chips {
			chips = append(chips, servedChip{Chip: chip, card: card, settings: onNode.For(chip.Model, chip.Name)})
		}
	}
	patterns := chipPatterns{}
	for i, rule := range config.Rules {
		for _, warning := range idleParts(rule, labels, chips, patterns) {
			warnings = append(warnings, fmt.Sprintf("rules[%d]%s", i, warning))
		}
	}
	return warnings
}

// servedChip is a chip, with the settings that all rules together give it.
type servedChip struct {
	device.Chip
	card     device.Card
	settings v1alpha1.Settings
}

// idleParts returns warnings that each continue the rule's name.
func idleParts(rule v1alpha1.Rule, labels map[string]string, chips []servedChip, patterns chipPatterns) (warnings []string) {
	if !rule.Match.SelectsNode(labels) {
		return []string{" is left out, because its nodeLabels are not this node's"}
	}
	matched := slices.DeleteFunc(slices.Clone(chips), func(chip servedChip) bool { return !rule.Match.Selects(chip.Model, chip.Name) })
	if len(matched) == 0 {
		return []string{" matches no chip of this node; a pattern must match a whole name, such as NVIDIA H100* or gpu-0"}
	}
	var matchedKinds kinds
	var models, names, profiles []string
	decidesProfiles := false
	for _, chip := range matched {
		matchedKinds |= kindOfChip(chip.Name)
		models, names = append(models, chip.Model), append(names, chip.Name)
		if chip.offersAllowedProfiles() && slices.Equal(chip.settings.Profiles, rule.Profiles) {
			decidesProfiles = true
			profiles = append(profiles, chip.profiles()...)
		}
	}
	warnings = unmatched(".match.models", rule.Match.Models, models, "chip")
	warnings = append(warnings, unmatched(".match.chips", rule.Match.Chips, names, "chip")...)
	if decidesProfiles {
		slices.Sort(profiles)
		warnings = append(warnings, unmatched(".profiles", rule.Profiles, slices.Compact(profiles), "partition")...)
	}
	if conflict := conflictWithOthers(rule, matched); conflict != "" {
		warnings = append(warnings, conflict)
	}
	idleEverywhere := settingsForOthers(rule.Settings, patterns.kindsMatching(rule.Match))
	for _, setting := range settingsForOthers(rule.Settings, matchedKinds) {
		if !slices.Contains(idleEverywhere, setting) {
			warnings = append(warnings, fmt.Sprintf(".%s, and the rule matches none on this node", setting))
		}
	}
	return warnings
}

// offersAllowedProfiles reports whether nothing but the setting `profiles` narrows the chip's partitions.
func (c servedChip) offersAllowedProfiles() bool {
	migOff := c.settings.MIGMode == v1alpha1.MIGOff && kindOfChip(c.Name) == gpus
	return !ptr.Deref(c.settings.Ignore, false) && !c.card.Static && !migOff
}

func (c servedChip) profiles() (profiles []string) {
	for _, dev := range c.card.Devices {
		if !dev.Whole() && slices.Contains(dev.Chips, c.Name) {
			profiles = append(profiles, dev.Profile)
		}
	}
	return profiles
}

// unmatched warns of each pattern that matches none of the names.
func unmatched(key string, patterns, names []string, noun string) (warnings []string) {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return v1alpha1.MatchesAny([]string{pattern}, name) }) {
			warnings = append(warnings, fmt.Sprintf("%s has %q, which matches no %s that the rule covers on this node", key, pattern, noun))
		}
	}
	return warnings
}
