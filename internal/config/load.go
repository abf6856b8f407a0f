// Package config reads Kerf's configuration file.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	goyaml "go.yaml.in/yaml/v2"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/kerf-dra/kerf/api/v1alpha1"
)

// maxSize is also the most that a ConfigMap holds.
const maxSize = 1 << 20

// Load reads and checks the file at path. Without a path it returns the default.
func Load(path string) (v1alpha1.Config, error) {
	if path == "" {
		return v1alpha1.Config{}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return v1alpha1.Config{}, fmt.Errorf("read the configuration: %w; check --config", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return v1alpha1.Config{}, fmt.Errorf("read the configuration: %w; check --config", err)
	}
	config, err := Parse(data)
	if err != nil {
		return v1alpha1.Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse decodes and checks a configuration.
func Parse(data []byte) (config v1alpha1.Config, err error) {
	if len(data) > maxSize {
		return config, errors.New("the file is over 1 MiB, the most that a configuration may have; check that it is the right one")
	}
	document, err := onlyDocument(data)
	if err != nil {
		return config, err
	}
	unknown, err := strictjson.UnmarshalStrict(document, &config)
	if config.APIVersion != v1alpha1.APIVersion || config.Kind != v1alpha1.ConfigKind {
		err = errors.Join(err, fmt.Errorf("apiVersion is %q and kind is %q; write %s and %s", config.APIVersion, config.Kind, v1alpha1.APIVersion, v1alpha1.ConfigKind))
		return config, err
	}
	if err := errors.Join(append(unknown, err)...); err != nil {
		return config, fmt.Errorf("%w; docs/configuration.md lists the keys", err)
	}
	return config, validate(config).ToAggregate()
}

// onlyDocument returns the file's one YAML document as JSON. Reading the first
// of several would drop the others' rules without a word.
func onlyDocument(data []byte) ([]byte, error) {
	decoder := goyaml.NewDecoder(bytes.NewReader(data))
	decoder.SetStrict(true)
	var found []byte
	for {
		var document any
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return yaml.YAMLToJSON(found)
		case err != nil:
			return nil, fmt.Errorf("%w; correct the YAML", err)
		case document == nil:
			continue
		case found != nil:
			return nil, errors.New("the file has several YAML documents; put all rules in one")
		}
		var err error
		if found, err = goyaml.Marshal(document); err != nil {
			return nil, err
		}
	}
}
