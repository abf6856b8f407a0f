package config

import (
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-dra/kerf/internal/util/input"
)

// blanks are the places in a file where a value is missing, most often because
// the entries under a key were commented out. Decoding takes such a key for one
// that was never written, so only the YAML shows them.
//
// A blank is an error where it would widen a rule by accident, and otherwise a warning.
type blanks struct {
	errs     field.ErrorList
	warnings []string
}

// findBlanks takes the document of a configuration that could be decoded.
func findBlanks(root *yaml.Node) (field.ErrorList, []string) {
	var b blanks
	forEachKey(root, func(key string, rules *yaml.Node) {
		if key != "rules" {
			return
		}
		at := field.NewPath(key)
		b.inList(at, rules)
		for i, rule := range rules.Content {
			b.inRule(at.Index(i), rule)
		}
	})
	return b.errs, b.warnings
}

func (b *blanks) inRule(rule *field.Path, node *yaml.Node) {
	forEachKey(node, func(key string, value *yaml.Node) {
		at := rule.Child(key)
		switch {
		case key == "match":
			b.inMatch(at, value)
		case key == "profiles" && input.IsNull(value):
			b.refuse(at, "name some profiles, write [] to offer only the whole chip, or leave the key out")
		case key == "shares" && len(value.Content) > 0:
			b.inShares(at, value)
		default:
			b.inSetting(at, value)
		}
	})
}

func (b *blanks) inShares(shares *field.Path, node *yaml.Node) {
	forEachKey(node, func(key string, value *yaml.Node) {
		if key == "mechanisms" && input.IsNull(value) {
			b.refuse(shares.Child(key), mechanismsRemedy)
		} else {
			b.inSetting(shares.Child(key), value)
		}
	})
}

func (b *blanks) inSetting(at *field.Path, value *yaml.Node) {
	if value.Kind == yaml.SequenceNode {
		b.inList(at, value)
	} else if input.IsNull(value) || value.Value == "" {
		b.warnings = append(b.warnings, at.String()+" has no value, so it changes nothing; give it one, or leave the key out")
	}
}

func (b *blanks) inMatch(match *field.Path, node *yaml.Node) {
	const remedy = "give models, chips or nodeLabels, or leave the key out to match every chip"
	if input.IsNull(node) {
		b.refuse(match, remedy)
	} else if len(node.Content) == 0 {
		// Commenting out never leaves {}, which is how Kubernetes' own selectors say "all".
		b.warnings = append(b.warnings, match.String()+" is empty, so the rule covers every chip; "+remedy)
	}
	forEachKey(node, func(key string, value *yaml.Node) {
		at := match.Child(key)
		switch {
		case key == "nodeLabels":
			b.inLabels(at, value)
		case len(value.Content) == 0:
			b.refuse(at, "give a pattern, or leave the key out to match every chip")
		}
	})
}

func (b *blanks) inLabels(labels *field.Path, node *yaml.Node) {
	if len(node.Content) == 0 {
		b.refuse(labels, "give a label, or leave the key out to match every node")
	}
	forEachKey(node, func(key string, value *yaml.Node) {
		if input.IsNull(value) {
			b.warnings = append(b.warnings, labels.Key(key).String()+` has no value, so it matches only an empty label; give a value, or ""`)
		}
	})
}

func (b *blanks) inList(list *field.Path, node *yaml.Node) {
	for i, item := range node.Content {
		if input.IsNull(item) {
			b.refuse(list.Index(i), "the item is empty; fill it in, or remove its dash")
		}
	}
}

func (b *blanks) refuse(at *field.Path, remedy string) {
	b.errs = append(b.errs, field.Required(at, remedy))
}

func forEachKey(mapping *yaml.Node, do func(key string, value *yaml.Node)) {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		do(mapping.Content[i].Value, mapping.Content[i+1])
	}
}
