package usage

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// Dimension is something by which usage is grouped: one of the constants, or label:KEY.
type Dimension string

// The dimensions other than labels.
const (
	ByNamespace Dimension = "namespace"
	ByModel     Dimension = "model"
	BySize      Dimension = "size"
	ByDay       Dimension = "day"
)

// ParseDimensions checks the names of dimensions.
func ParseDimensions(names []string) (dimensions []Dimension, err error) {
	for _, name := range names {
		dimension := Dimension(strings.TrimSpace(name))
		key, isLabel := dimension.LabelKey()
		switch {
		case isLabel && len(validation.IsQualifiedName(key)) > 0:
			return nil, fmt.Errorf("%q is no label's key; write it like label:team or label:example.com/cost-center", key)
		case !isLabel && !slices.Contains([]Dimension{ByNamespace, ByModel, BySize, ByDay}, dimension):
			return nil, fmt.Errorf("cannot group by %q; use namespace, model, size, day or label:KEY", name)
		case !slices.Contains(dimensions, dimension):
			dimensions = append(dimensions, dimension)
		}
	}
	return dimensions, nil
}

// LabelKey returns the key of a dimension that is a label.
func (d Dimension) LabelKey() (key string, isLabel bool) {
	return strings.CutPrefix(string(d), "label:")
}

// Grouping says how to group the rows of a History.
type Grouping struct {
	By []Dimension
	// NamespaceLabels has the present labels of each namespace. They stand in on days that did not record a label.
	NamespaceLabels map[string]map[string]string
}

// UnrecordedLabels returns the keys among some dimensions that a day with usage did not record.
func (h *History) UnrecordedLabels(by []Dimension) (keys []string) {
	for _, dimension := range by {
		key, isLabel := dimension.LabelKey()
		lacksKey := func(day v1alpha1.UsageDay) bool {
			return len(day.Namespaces) > 0 && !slices.Contains(day.LabelKeys, key)
		}
		if isLabel && slices.ContainsFunc(h.Days, lacksKey) {
			keys = append(keys, key)
		}
	}
	return keys
}

// valueOf returns a row's value in one dimension. It is "" for a label that the row's pods did not have.
func (g Grouping) valueOf(dimension Dimension, day *v1alpha1.UsageDay, namespace string, row *v1alpha1.UsageRow) string {
	switch dimension {
	case ByNamespace:
		return namespace
	case ByModel:
		return row.Model
	case BySize:
		return row.Size
	case ByDay:
		return Date(day.From.Time)
	}
	key, _ := dimension.LabelKey()
	value, found := row.Labels[key]
	switch {
	case found:
		return value
	case !slices.Contains(day.LabelKeys, key):
		return g.NamespaceLabels[namespace][key]
	case row.Folded:
		return Other
	}
	return ""
}
