package hami

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// get follows keys through mappings, and returns nil where one is missing.
func get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := indexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

func indexOf(mapping *yaml.Node, key string) int {
	for i, k := range keysOf(mapping) {
		if k == key {
			return 2 * i
		}
	}
	return -1
}

func keysOf(mapping *yaml.Node) (keys []string) {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		keys = append(keys, mapping.Content[i].Value)
	}
	return keys
}

func text(node *yaml.Node, keys ...string) string {
	if node = get(node, keys...); node == nil {
		return ""
	}
	return node.Value
}

func items(node *yaml.Node, keys ...string) []*yaml.Node {
	if node = get(node, keys...); node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// walk visits a node and all below it.
func walk(node *yaml.Node, visit func(*yaml.Node)) {
	if node != nil {
		visit(node)
		for _, child := range node.Content {
			walk(child, visit)
		}
	}
}

// remove deletes a key, and returns the comments that were on it.
func remove(mapping *yaml.Node, key string) (comments []string) {
	i := indexOf(mapping, key)
	if i < 0 {
		return nil
	}
	for _, node := range mapping.Content[i : i+2] {
		comments = append(comments, node.HeadComment, node.LineComment, node.FootComment)
	}
	mapping.Content = slices.Delete(mapping.Content, i, i+2)
	return slices.DeleteFunc(comments, func(comment string) bool { return comment == "" })
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// appendTo adds a mapping of keys and values to the list under a key.
func appendTo(mapping *yaml.Node, key string, pairs ...string) *yaml.Node {
	if items(mapping, key) == nil {
		remove(mapping, key)
		mapping.Content = append(mapping.Content, scalar(key), &yaml.Node{Kind: yaml.SequenceNode})
	}
	item := &yaml.Node{Kind: yaml.MappingNode}
	for _, value := range pairs {
		item.Content = append(item.Content, scalar(value))
	}
	list := get(mapping, key)
	list.Content = append(list.Content, item)
	return item
}

// expand returns a copy without anchors, aliases and merges, in which one
// container can be changed without changing another.
func expand(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return expand(node.Alias)
	}
	copied := *node
	copied.Anchor, copied.Content = "", nil
	for _, child := range node.Content {
		copied.Content = append(copied.Content, expand(child))
	}
	if merged := get(&copied, "<<"); merged != nil {
		remove(&copied, "<<")
		for _, source := range append(items(merged), merged) {
			for i, key := range keysOf(source) {
				if indexOf(&copied, key) < 0 {
					copied.Content = append(copied.Content, source.Content[2*i:2*i+2]...)
				}
			}
		}
	}
	return &copied
}

// steady avoids the forms that the library would write with another meaning.
func steady(node *yaml.Node) {
	switch {
	case node.Style&yaml.FoldedStyle != 0:
		node.Style = yaml.LiteralStyle
	case node.Tag == "!!null" && node.Value == "":
		node.Value = "null"
	case node.Tag == "!!merge":
		node.Tag = ""
	}
}
