package hami

import (
	"bytes"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kerf-dra/kerf/internal/util/input"
)

// maxOutput bounds what the templates and the indentation can make of a file.
const maxOutput = 128 * input.MiB

// write adds an expanded document to the output.
//
// The YAML library writes some strings and comments so that they read back as
// something else. So each document is read back, and written more plainly if need be.
func (r *rewriter) write(document *yaml.Node) error {
	expected := input.JSON(document.Content[0])
	encoded, ok := encode(document, expected)
	if !ok {
		walk(document, quoteLines)
		encoded, ok = encode(document, expected)
	}
	if !ok {
		walk(document, dropComments)
		encoded, ok = encode(document, expected)
		r.note("left out: the comments of the document at line %d, which could not be put back in their places", document.Line)
	}
	if !ok {
		return fmt.Errorf("the document at line %d cannot be written back with its meaning; give it as JSON", document.Line)
	}
	return r.appendDocument(encoded)
}

func (r *rewriter) appendDocument(encoded []byte) error {
	if r.out.Len()+len(encoded) > maxOutput {
		return fmt.Errorf("the result would be over %d MiB; split the file", maxOutput/input.MiB)
	}
	if r.out.Len() > 0 {
		r.out.WriteString("---\n")
	}
	r.out.Write(encoded)
	return nil
}

func marshal(document *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// encode returns a document's text, and whether that text reads back as the expected JSON.
func encode(document *yaml.Node, expected []byte) ([]byte, bool) {
	walk(document, avoidUnsafeStyle)
	encoded, err := marshal(document)
	if err != nil {
		return nil, false
	}
	var readBack []byte
	for document, err := range input.Documents(encoded) {
		if err != nil {
			return nil, false
		}
		readBack = append(readBack, input.JSON(document.Root())...)
	}
	return encoded, bytes.Equal(readBack, expected)
}

// avoidUnsafeStyle changes the common forms of a node that the library would write with another meaning.
func avoidUnsafeStyle(node *yaml.Node) {
	switch {
	case node.Style&yaml.FoldedStyle != 0:
		node.Style = yaml.LiteralStyle
	case node.Tag == "!!null" && node.Value == "":
		node.Value = "null"
	case node.Tag == "!!merge":
		node.Tag = ""
	}
}

func quoteLines(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
}

func dropComments(node *yaml.Node) { node.HeadComment, node.LineComment, node.FootComment = "", "", "" }

func hasComments(document *yaml.Node) (found bool) {
	walk(document, func(node *yaml.Node) { found = found || node.HeadComment+node.LineComment+node.FootComment != "" })
	return found
}

// blockDepth is how many levels of JSON are rewritten as indented YAML. It is
// enough for a pod, and keeps the indentation of deeper values from multiplying a file.
const blockDepth = 16

func useBlockStyle(node *yaml.Node, depth int) {
	if depth > 0 {
		node.Style &^= yaml.FlowStyle
		for _, child := range node.Content {
			useBlockStyle(child, depth-1)
		}
	}
}
