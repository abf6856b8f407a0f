// Package hami converts what was written for HAMi: its device config, and
// workloads that ask it for a share of a chip.
package hami

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 16 << 20

// Result is a converted file.
type Result struct {
	Output []byte
	// Notes say what was corrected or left out.
	Notes []string
}

type importer struct {
	models modelTable
	notes  []string
}

func (im *importer) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(im.notes, note) {
		im.notes = append(im.notes, note)
	}
}

var helmAction = regexp.MustCompile(`(?m)^[^#\n]*\{\{([^}]*\.(Values|Release|Chart)\b|-?\s*include ")`)

// Import converts a device config into Kerf's configuration, or else rewrites workloads.
func Import(input io.Reader) (result Result, err error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxSize+1))
	switch {
	case err != nil:
		return result, err
	case len(data) > maxSize:
		return result, errors.New("the file is over 16 MiB; split it")
	case helmAction.Match(data):
		return result, errors.New("this is a Helm template; give what it renders, from `helm template`, or for HAMi's config from " + getConfig)
	}
	// The YAML library would keep a carriage return as part of a comment.
	documents, err := parse(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return result, err
	}
	im := &importer{}
	if im.models, err = loadModels(); err != nil {
		return result, err
	}
	config, err := findConfig(documents)
	if err != nil {
		return result, err
	}
	if config != nil {
		if len(documents) > 1 || len(items(documents[0].Content[0], "items")) > 1 {
			im.note("left out: all in the file but the device config; give workloads in a file of their own")
		}
		result.Output, err = im.convertConfig(config)
	} else {
		result.Output, err = im.convertWorkloads(documents)
	}
	result.Notes = im.notes
	return result, err
}

const getConfig = "`kubectl get configmap -n kube-system hami-scheduler-device -o yaml`"

func parse(data []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		document := &yaml.Node{}
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		// Decoding refuses repeated keys, and aliases that multiply or loop.
		var value any
		if err == nil {
			err = document.Decode(&value)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; correct the YAML", err)
		}
		if value != nil || document.HeadComment+document.FootComment+document.Content[0].HeadComment+document.Content[0].FootComment != "" {
			documents = append(documents, document)
		}
	}
}
