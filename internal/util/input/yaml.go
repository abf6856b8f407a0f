package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is several times the depth of the deepest Kubernetes objects.
	maxDepth = 100
	// maxAliasBytes is how much the aliases of a file may add to it.
	maxAliasBytes = 4 * MiB
	// nodeBytes is what an alias is charged for each node, besides the node's text.
	nodeBytes = 16
)

// Document is one document of a YAML file.
type Document struct {
	// Written is the document as the file has it.
	Written *yaml.Node
	// Expanded has no anchors, aliases, merge keys or repeated keys, and all its
	// keys are scalars. Its lists and mappings are its own, so a change to one of
	// them changes nothing else. It shares its scalars with Written.
	Expanded *yaml.Node
}

// Root returns the expanded document's content.
func (d Document) Root() *yaml.Node { return d.Expanded.Content[0] }

// IsNull reports whether a node is null, as a key with nothing after it is.
func IsNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// Documents yields the YAML documents of a text from Read, and ends after an error.
//
// The YAML library only parses here. Its own decoding compares every key of a
// mapping with every other, and does not limit the aliases of long scalars.
func Documents(text []byte) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		if err := checkLines(text); err != nil {
			yield(Document{}, withRemedy(err))
			return
		}
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		var e expander
		for {
			document := Document{Written: &yaml.Node{}}
			err := decoder.Decode(document.Written)
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil {
				document.Expanded, err = e.expand(document.Written, 0, nil)
			}
			if err != nil {
				yield(Document{}, withRemedy(err))
				return
			}
			if !yield(document, nil) {
				return
			}
		}
	}
}

func withRemedy(err error) error {
	// The parser does not say which character.
	if strings.Contains(err.Error(), "cannot start any token") {
		return fmt.Errorf("%w, such as a tab in the indentation or Markdown's ```; correct the YAML", err)
	}
	return fmt.Errorf("%w; correct the YAML", err)
}

// checkLines refuses the two things for which the parser itself takes more than linear time. The parser copies
// the prefix of a %TAG directive for each use of the directive, and scans a run of comments once for each block that ends there.
func checkLines(text []byte) error {
	// The parser's work on comments is about their number times the deepest indentation. A comment takes at least
	// two bytes, so this limit admits any file that is indented by at most 64 columns.
	const stepsPerByte = 32
	var deepest, comments int
	for line := range bytes.FieldsFuncSeq(text, startsLine) {
		if bytes.HasPrefix(line, []byte("%TAG")) {
			return errors.New("the file has a %TAG directive, which Kerf does not read")
		}
		deepest = max(deepest, len(line)-len(bytes.TrimLeft(line, " \t-?:")))
		if bytes.IndexByte(line, '#') >= 0 {
			comments++
		}
	}
	if deepest*comments > stepsPerByte*len(text) {
		return fmt.Errorf("the file has %d comments, and a line that is indented by %d columns", comments, deepest)
	}
	return nil
}

// startsLine reports whether the parser takes what follows a character for the start of a line.
func startsLine(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029' || r == '\ufeff'
}

// expander writes out the aliases of one file.
type expander struct {
	// aliasBytes is what the aliases have added so far.
	aliasBytes int
}

// expand returns a node with its aliases and merge keys written out. alias is
// the outermost alias through which the node was reached, if any.
func (e *expander) expand(node *yaml.Node, depth int, alias *yaml.Node) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("line %d: values are nested over %d deep, or an alias contains itself", node.Line, maxDepth)
	}
	if node.Kind == yaml.AliasNode {
		if alias == nil {
			alias = node
		}
		node = node.Alias
	}
	if alias != nil {
		e.aliasBytes += nodeBytes + len(node.Value) + len(node.Tag) + len(node.HeadComment) + len(node.LineComment) + len(node.FootComment)
		if e.aliasBytes > maxAliasBytes {
			return nil, fmt.Errorf("line %d: aliases add over %d MiB to the file", alias.Line, maxAliasBytes/MiB)
		}
	}
	if node.Kind == yaml.ScalarNode && node.Anchor == "" {
		return node, nil
	}
	expanded := *node
	expanded.Anchor = ""
	expanded.Content = make([]*yaml.Node, len(node.Content))
	var err error
	for i, child := range node.Content {
		expanded.Content[i], err = e.expand(child, depth+1, alias)
		if err != nil {
			return nil, err
		}
	}
	if node.Kind == yaml.MappingNode {
		expanded.Content, err = expandMapping(expanded.Content)
	}
	return &expanded, err
}

// expandMapping checks the keys of a mapping, and replaces its merge key (<<) with the entries that the merge key brings.
// pairs has each key followed by its value.
func expandMapping(pairs []*yaml.Node) ([]*yaml.Node, error) {
	// index has the position of each key in pairs.
	index := map[string]int{}
	mergeAt := -1
	for i := 0; i < len(pairs); i += 2 {
		key := pairs[i]
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key is a list or a mapping, not text", key.Line)
		}
		if first, repeated := index[key.Value]; repeated {
			return nil, fmt.Errorf("line %d: key %.100q already set in line %d", key.Line, key.Value, pairs[first].Line)
		}
		index[key.Value] = i
		if key.ShortTag() == "!!merge" && key.Value == "<<" {
			mergeAt = i
		}
	}
	if mergeAt < 0 {
		return pairs, nil
	}
	return applyMerge(pairs, mergeAt, index)
}

// applyMerge replaces the merge key at a position of pairs with those entries of its value that the mapping lacks.
func applyMerge(pairs []*yaml.Node, mergeAt int, index map[string]int) ([]*yaml.Node, error) {
	line, value := pairs[mergeAt].Line, pairs[mergeAt+1]
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	merged := slices.Delete(pairs, mergeAt, mergeAt+2)
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: << takes a mapping, or a list of mappings", line)
		}
		for i := 0; i < len(source.Content); i += 2 {
			key := source.Content[i]
			position, present := index[key.Value]
			switch {
			case !present:
				index[key.Value] = len(pairs) // A later source must not bring the key again.
				merged = append(merged, key, source.Content[i+1])
			case position < mergeAt:
				// By YAML's rules the mapping's own key wins. In kubectl it wins only if it follows the merge key.
				return nil, fmt.Errorf("line %d: << brings the key %.100q again, and tools differ on which counts unless << comes first",
					line, key.Value)
			}
		}
	}
	return merged, nil
}
