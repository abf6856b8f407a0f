package hami

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kerf-dra/kerf/internal/util/input"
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

func isMapping(node *yaml.Node) bool { return node != nil && node.Kind == yaml.MappingNode }

// indexOf returns the index of a key in a mapping's Content, or -1. The key's value follows the key.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; isMapping(mapping) && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// entries yields the keys and values of a mapping, and nothing for any other node.
func entries(mapping *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; isMapping(mapping) && i < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i].Value, mapping.Content[i+1]) {
				return
			}
		}
	}
}

// keysExcept returns a mapping's keys other than the given ones.
func keysExcept(mapping *yaml.Node, except ...string) (keys []string) {
	for key := range entries(mapping) {
		if !slices.Contains(except, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// text follows keys as get does, and returns the scalar there, or "" if it is missing or null.
func text(node *yaml.Node, keys ...string) string {
	node = get(node, keys...)
	if node == nil || input.IsNull(node) {
		return ""
	}
	return node.Value
}

// items follows keys as get does, and returns the items of the list there, or nil if there is no list.
func items(node *yaml.Node, keys ...string) []*yaml.Node {
	node = get(node, keys...)
	if node == nil || node.Kind != yaml.SequenceNode {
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

// set gives a key of a mapping a value. The key keeps its place if it has one.
func set(mapping *yaml.Node, key string, value *yaml.Node) {
	i := indexOf(mapping, key)
	if i < 0 {
		mapping.Content = append(mapping.Content, scalar(key), value)
		return
	}
	old := mapping.Content[i+1]
	value.HeadComment, value.LineComment, value.FootComment = old.HeadComment, old.LineComment, old.FootComment
	mapping.Content[i+1] = value
}

// child returns the list or the mapping under a key, and makes it if the key is missing or null.
func child(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	node := get(mapping, key)
	if node == nil || node.Kind != kind {
		node = &yaml.Node{Kind: kind}
		set(mapping, key, node)
	}
	return node
}

// appendTo adds a mapping of keys and values to the list under a key.
func appendTo(mapping *yaml.Node, key string, pairs ...string) *yaml.Node {
	item := &yaml.Node{Kind: yaml.MappingNode}
	for _, value := range pairs {
		item.Content = append(item.Content, scalar(value))
	}
	list := child(mapping, key, yaml.SequenceNode)
	list.Content = append(list.Content, item)
	return item
}
