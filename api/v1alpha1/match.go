package v1alpha1

import (
	"path"
	"slices"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"
)

// Match selects the chips that meet all of its conditions. Patterns are those
// of path.Match.
type Match struct {
	// Models are patterns for the productName attribute.
	Models []string `json:"models,omitempty"`
	// Chips are patterns for names such as gpu-0 and npu-3. A pattern covers the
	// chips of all vendors, unless it starts with one, as nvidia/gpu-0 does.
	Chips []string `json:"chips,omitempty"`
	// NodeLabels must all be on the node, with these values.
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
}

// SelectsNode reports whether a node with these labels meets the condition on labels.
func (m Match) SelectsNode(labels map[string]string) bool {
	return k8slabels.SelectorFromValidatedSet(m.NodeLabels).Matches(k8slabels.Set(labels))
}

// ForVendor returns the match as it applies to one vendor, with no vendor left in its
// patterns for chips. It returns false if those patterns are all for other vendors.
func (m Match) ForVendor(vendor string) (Match, bool) {
	if len(m.Chips) == 0 {
		return m, true
	}
	var chips []string
	for _, pattern := range m.Chips {
		if qualifier, chip := SplitChipName(pattern); qualifier == "" || qualifier == vendor {
			chips = append(chips, chip)
		}
	}
	m.Chips = chips
	return m, len(chips) > 0
}

// SelectsChip reports whether a vendor's chip meets the conditions on models and chips.
func (m Match) SelectsChip(vendor, model, chip string) bool {
	match, concernsVendor := m.ForVendor(vendor)
	return concernsVendor && match.Selects(model, chip)
}

// Selects is SelectsChip for a match that names no vendor, such as the result of ForVendor.
func (m Match) Selects(model, chip string) bool {
	return matches(m.Models, model) && matches(m.Chips, chip)
}

func matches(patterns []string, name string) bool {
	return len(patterns) == 0 || MatchesAny(patterns, name)
}

// MatchesAny reports whether a name matches one of the patterns.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, err := path.Match(pattern, name)
		return matched && err == nil
	})
}

// QualifyChipName returns VENDOR/CHIP, which is unique on a node even where two
// vendors name their chips alike.
func QualifyChipName(vendor, chip string) string { return vendor + "/" + chip }

// SplitChipName splits VENDOR/CHIP. For a plain name, the vendor is "".
func SplitChipName(name string) (vendor, chip string) {
	vendor, chip, qualified := strings.Cut(name, "/")
	if !qualified || vendor == "" {
		return "", name
	}
	return vendor, chip
}
